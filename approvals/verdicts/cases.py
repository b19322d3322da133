"""What every verdict has in common: one transaction that claims the card and checks rights."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from django.db import transaction
from django.db.models import Q
from django.utils.translation import gettext

from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.records.access import Access
from agent_runtime.records.fields import as_typed
from agent_runtime.records.sites import site_name_for
from agent_runtime.runs import transitions
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.scheduling import resume
from agent_runtime.runs.states import Ended, Role, Status, Termination
from agent_runtime.tools.contract import Declined
from agent_runtime.tools.gate import Gate, Policy
from agent_runtime.users import User
from approvals.models import Verdict
from approvals.rights import decision_refusal, is_approver, removed_code_refusal
from approvals.verdicts.refusals import Refused, Why, unseen_proposal
from approvals.visibility import visible_runs

logger = logging.getLogger("approvals")

MAX_COMMENT_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class Case:
    """A claimed card. `active` has the requester's rights, `access` the approver's."""

    active: ActiveRun
    access: Access

    @property
    def run(self) -> Run:
        return self.active.run

    def send_back_to_model(self) -> None:
        self.run.background = settings.USE_CELERY
        transitions.requeue(self.run)


def access_of(who: User | Access) -> Access:
    """Pages pass an `Access`, which carries the real request to the host's admin."""
    return who if isinstance(who, Access) else Access(who, site_name_for(None))


def approver_access(who: User | Access) -> Access:
    access = access_of(who)
    if not is_approver(access.user):
        raise Refused(Why.NOT_PERMITTED, gettext("No permission to decide proposals."))
    return access


def clean_comment(comment: str) -> str:
    comment = as_typed(comment.replace("\x00", ""))
    if len(comment) > MAX_COMMENT_LENGTH:
        message = gettext("A comment can have up to %(length)d characters.")
        raise Refused(Why.INVALID, message % {"length": MAX_COMMENT_LENGTH})
    return comment


def verdict_on(run: Run, digest: str) -> Verdict | None:
    """The verdict that stands on the card with this digest."""
    verdicts = run.verdicts.defer("proposed").order_by("pk")
    # A task's cards are separate proposals. Those of any other run are versions of one.
    if run.role not in (Role.ACTION, Role.PLANNER):
        verdicts = verdicts.filter(Q(digest=digest) | Q(undoes__digest=digest))
    verdict = verdicts.last()
    was_asked = verdict and verdict.kind == Verdict.Kind.CHANGES_ASKED
    return None if was_asked and not run.is_being_reworked else verdict


def state_of(run: Run) -> Termination | Status:
    """Unlike its outcome, this says nothing of what the run's earlier cards have written."""
    return Termination(run.termination_reason) if run.termination_reason else Status(run.status)


def decide(
    who: User | Access, run_id: int, digest: str, rule: Callable[[Case], Verdict | Refused]
) -> Verdict:
    """Claim the card and let `rule` decide it.

    A `Refused` that is raised leaves everything as it was. One that is returned comes with a
    change that must be kept: a renewed card, or the run's end.
    """
    access, digest = approver_access(who), digest.replace("\x00", "")
    with all_or_nothing(run_id):
        run = transitions.claim_card(run_id, digest)
        if run is None:
            raise _not_claimed(access, run_id, digest)
        access = access.on(run.admin_site)
        is_own = access.user.pk == run.requester_id
        requester = access if is_own else Access(run.requester, run.admin_site)
        result = _judge(run, access, requester, rule)
    resume(run, requester)
    if isinstance(result, Refused):
        raise result
    return result


@contextmanager
def all_or_nothing(run_id: int) -> Iterator[None]:
    """One transaction. The host's code runs inside it, and may raise anything."""
    try:
        with transaction.atomic():
            yield
    except Refused:
        raise
    except Exception as error:
        logger.exception("The verdict on run %s failed.", run_id)
        message = gettext("The verdict could not be stored. The site's log has the details.")
        raise Refused(Why.FAILED, message) from error


def _judge(
    run: Run, access: Access, requester: Access, rule: Callable[[Case], Verdict | Refused]
) -> Verdict | Refused:
    policy = Policy()
    try:
        if refusal := removed_code_refusal(run):
            raise Ended(Termination.NOT_AVAILABLE, refusal)
        active = ActiveRun.load(run, policy, access=requester, lock=True)
    except Ended as ended:
        if not visible_runs(access, Run.objects.filter(pk=run.pk)).exists():
            raise unseen_proposal() from None
        return _end(run, ended)
    subject = access.as_listed(active.context.subject)
    if subject is None:
        raise unseen_proposal()
    if refusal := decision_refusal(Gate(access, policy), run, subject):
        raise Refused(Why.NOT_PERMITTED, refusal)
    try:
        return rule(Case(active, access))
    except Declined as declined:
        return _end(run, Ended(Termination.NOT_AVAILABLE, str(declined)))


def _end(run: Run, ended: Ended) -> Refused:
    transitions.finish(run, ended.reason, ended.explanation)
    message = gettext("The proposal is closed and nothing was written. %(reason)s")
    return Refused(Why.ENDED, message % {"reason": ended.explanation})


def _not_claimed(access: Access, run_id: int, digest: str) -> Refused:
    run = visible_runs(access, Run.objects.filter(pk=run_id)).defer("transcript").first()
    if run is None:
        return unseen_proposal()
    if run.status == Status.WAITING and run.is_overdue:
        return Refused(Why.GONE, gettext("The proposal has expired."))
    if run.status == Status.WAITING:
        return Refused(Why.OUTDATED, gettext("The card has changed. Read the new one."))
    if verdict := verdict_on(run, digest):
        message = gettext("Already decided by %(approver)s: %(verdict)s.")
        names = {"approver": verdict.approver_name, "verdict": verdict.get_kind_display()}
        return Refused(Why.GONE, message % names)
    message = gettext("The proposal no longer waits: %(outcome)s.")
    return Refused(Why.GONE, message % {"outcome": state_of(run).label})
