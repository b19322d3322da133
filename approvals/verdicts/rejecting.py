"""The ways to leave a proposal unwritten: deny, ask for changes, withdraw."""

from django.utils.translation import gettext

from agent_runtime.guardrails.checks import guard_input
from agent_runtime.models import Run
from agent_runtime.records.access import Access
from agent_runtime.runs import transitions
from agent_runtime.runs.rework import begin_rework
from agent_runtime.runs.states import Ended, Role, Termination
from agent_runtime.users import User
from approvals.models import Verdict
from approvals.verdicts.cases import Case, access_of, clean_comment, decide
from approvals.verdicts.recording import record_verdict
from approvals.verdicts.refusals import Refused, Why, unseen_proposal


def deny(approver: User | Access, run_id: int, digest: str, reason: str = "") -> Verdict:
    reason = clean_comment(reason)

    def rule(case: Case) -> Verdict:
        verdict = _record(case, Verdict.Kind.DENIED, reason)
        if case.run.role == Role.PLANNER:
            case.run.options = {**case.run.options, "denied_plan": case.run.changes[0].after}
        transitions.finish(case.run, Termination.DENIED, reason)
        return verdict

    return decide(approver, run_id, digest, rule)


def ask_for_changes(approver: User | Access, run_id: int, digest: str, comment: str) -> Verdict:
    """Continue the same run with the comment. Its answer is a new card with a new digest."""
    if not (comment := clean_comment(comment)):
        raise Refused(Why.INVALID, gettext("Say what should change."))

    def rule(case: Case) -> Verdict:
        try:
            guard_input([comment], case.active.configuration)
        except Ended as blocked:
            raise Refused(Why.INVALID, blocked.explanation) from blocked
        verdict = _record(case, Verdict.Kind.CHANGES_ASKED, comment)
        begin_rework(case.run, comment)
        case.send_back_to_model()
        return verdict

    return decide(approver, run_id, digest, rule)


def withdraw(requester: User | Access, run_id: int) -> None:
    user = access_of(requester).user
    if not (user.is_active and Run.objects.filter(pk=run_id, requester=user.pk).exists()):
        raise unseen_proposal()
    if not transitions.cancel(run_id, user, Termination.WITHDRAWN):
        raise Refused(Why.GONE, gettext("The run has already ended."))


def _record(case: Case, kind: Verdict.Kind, comment: str) -> Verdict:
    run, user = case.run, case.access.user
    return record_verdict(run, user, kind, digest=run.digest, proposed=run.changes, comment=comment)
