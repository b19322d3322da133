"""The inbox's public names."""

from approvals.approval import approve
from approvals.inbox import pending
from approvals.refusals import Refused, Why
from approvals.rejection import ask_for_changes, deny, withdraw
from approvals.undoing import undo

__all__ = ["Refused", "Why", "approve", "ask_for_changes", "deny", "pending", "undo", "withdraw"]
