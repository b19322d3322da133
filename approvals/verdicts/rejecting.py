"""The ways to leave a proposal unwritten: deny, ask for changes, withdraw."""

from django.utils.translation import gettext

from agent_runtime.database import primary
from agent_runtime.engine import transitions
from agent_runtime.hosts import Access
from agent_runtime.jobs import begin_rework
from agent_runtime.models import Run, Termination
from agent_runtime.records import Refused, Why
from agent_runtime.users import User
from approvals.models import Verdict
from approvals.verdicts.cases import Case, clean_comment, decide, unseen_proposal


def deny(approver: User | Access, run_id: int, digest: str, reason: str = "") -> Verdict:
    reason = clean_comment(reason)

    def rule(case: Case) -> Verdict:
        case.job.deny(reason)
        return case.record(Verdict.Kind.DENIED, reason, proposed=case.card.changes)

    return decide(approver, run_id, digest, rule)


def ask_for_changes(
    approver: User | Access, run_id: int, digest: str, comment: str, *, background: bool = False
) -> Verdict:
    """Continue the same run with the comment. Its answer is a new card with a new digest."""
    if not (comment := clean_comment(comment)):
        raise Refused(Why.INVALID, gettext("Say what should change."))

    def rule(case: Case) -> Verdict:
        begin_rework(case.job, comment)
        return case.record(Verdict.Kind.CHANGES_ASKED, comment, proposed=case.card.changes)

    return decide(approver, run_id, digest, rule, background=background)


@primary()
def withdraw(requester: User | Access, run_id: int) -> None:
    user = Access.for_user(requester).user
    if not (user.is_active and Run.objects.filter(pk=run_id, requester=user.pk).exists()):
        raise unseen_proposal()
    if not transitions.cancel(run_id, user, Termination.WITHDRAWN):
        raise Refused(Why.GONE, gettext("The run has already ended."))
