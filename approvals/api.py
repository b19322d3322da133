"""The inbox's public names."""

from agent_runtime.records import Refused, Why
from approvals.inbox.waiting import pending
from approvals.verdicts.approving import approve
from approvals.verdicts.rejecting import ask_for_changes, deny, withdraw
from approvals.verdicts.undoing import undo

__all__ = ["Refused", "Why", "approve", "ask_for_changes", "deny", "pending", "undo", "withdraw"]
