"""Who may decide a proposal. The inbox, the verdict and mail all ask here."""

from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.jobs import job_of
from agent_runtime.models import Run, Written
from agent_runtime.records import field_refusal
from agent_runtime.tools import Gate
from agent_runtime.users import User, is_superuser
from approvals.models import APPROVE_PERMISSION


def is_approver(user: User) -> bool:
    return bool(user.has_perm(APPROVE_PERMISSION))


def verdict_refusal(gate: Gate, run: Run, subject: Model) -> str:
    """Why the gate's user may give no verdict on a card whose subject they see, or ""."""
    if not is_approver(gate.access.user):
        return gettext("Waiting for an approver.")
    own = (run.subject_type, run.subject_id)
    fields = [change.field for change in run.changes if (change.model, change.pk) == own]
    return job_of(run).refusal(gate) or field_refusal(gate.access, subject, fields)


def approval_refusal(gate: Gate, run: Run, *, reads_all: bool) -> str:
    """Why a user who may give other verdicts may not approve, or ""."""
    if not reads_all:
        return gettext("You cannot approve values that you may not read.")
    configuration = gate.policy.configurations.get(job_of(run).ruling_configuration_id)
    if configuration and configuration.second_approver and run.requester_id == gate.access.user.pk:
        return gettext("You started this run, so someone else has to approve it.")
    return ""


def may_approve(gate: Gate, run: Run, subject: Model) -> bool:
    """For a requester, who has been able to read all that their card holds."""
    return not (verdict_refusal(gate, run, subject) or approval_refusal(gate, run, reads_all=True))


def may_undo(user: User, run: Run) -> bool:
    return run.written in (Written.APPLIED, Written.EDITED) and is_approver(user)


def may_read_replies(user: User, run: Run) -> bool:
    return not job_of(run).has_private_replies or is_own_or_superuser(user, run.requester_id)


def is_own_or_superuser(user: User, requester_id: object) -> bool:
    return bool(user.pk == requester_id or is_superuser(user))


def removed_code_refusal(run: Run) -> str:
    """Why a proposal that has outlived one of its models or fields cannot be written, or ""."""
    is_whole = all(change.has_field for change in run.changes)
    return "" if is_whole else gettext("A field of this proposal no longer exists.")
