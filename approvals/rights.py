"""Who may decide a proposal."""

from typing import Any

from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.models import Run
from agent_runtime.models.subjects import installed_model
from agent_runtime.records.access import Access
from agent_runtime.records.rights import field_refusal
from agent_runtime.runs.active import run_refusal
from agent_runtime.runs.states import Written
from agent_runtime.tools.gate import Gate, Policy
from agent_runtime.users import User, is_superuser
from approvals.models import APPROVE_PERMISSION


def is_approver(user: User) -> bool:
    return bool(user.has_perm(APPROVE_PERMISSION))


def may_read_replies(user: User, requester_id: Any) -> bool:
    """A task's replies may quote any record that its tools read with the requester's rights."""
    return bool(user.pk == requester_id or is_superuser(user))


def may_undo(access: Access, run: Run) -> bool:
    return run.written in (Written.APPLIED, Written.EDITED) and is_approver(access.user)


def decision_refusal(gate: Gate, run: Run, subject: Model) -> str:
    """Why an approver may give no verdict at all on a run whose subject they see, or ""."""
    own = (run.subject_type, run.subject_id)
    fields = [change.field for change in run.changes if (change.model, change.pk) == own]
    return run_refusal(run, gate) or field_refusal(gate.access, subject, fields)


def removed_code_refusal(run: Run) -> str:
    """Why a proposal that has outlived one of its models or fields cannot be written, or ""."""
    for change in run.changes:
        model = installed_model(change.model)
        fields = model._meta.concrete_fields if model else ()
        if change.model and not any(field.name == change.field for field in fields):
            return gettext("A field of this proposal no longer exists.")
    return ""


def approval_refusal(access: Access, run: Run, policy: Policy) -> str:
    """Why someone who may deny the run still may not approve it, or ""."""
    configuration = policy.configurations.get(run.configuration_id)
    # A planner may have a configuration of its own. The task's is the one that counts.
    executor = run.options.get("executor") or {}
    configuration = policy.configurations.get(executor.get("configuration_id"), configuration)
    if configuration and configuration.second_approver and run.requester_id == access.user.pk:
        return gettext("You started this run, so someone else has to approve it.")
    return ""
