"""What every verdict has in common: one transaction that claims the card and checks rights."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext

from agent_runtime.conf import settings
from agent_runtime.database import primary
from agent_runtime.engine import resume, transitions
from agent_runtime.fields import Change
from agent_runtime.hosts import Access
from agent_runtime.jobs import ToolJob, job_of
from agent_runtime.models import Declined, Proposed, Run, Status, Termination
from agent_runtime.records import Refused, Why
from agent_runtime.text import as_typed
from agent_runtime.tools import Gate
from agent_runtime.users import User
from approvals.models import Verdict
from approvals.rights import is_approver, removed_code_refusal, verdict_refusal
from approvals.verdicts.recording import record_verdict
from approvals.visibility import visible_runs

logger = logging.getLogger("approvals")

MAX_COMMENT_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class Case:
    """A claimed card. `job` has the requester's rights, and `gate` the approver's."""

    job: ToolJob[Any]
    gate: Gate
    # Copies, since the run's next transition clears them.
    card: Proposed
    digest: str
    claimed_at: datetime = field(default_factory=timezone.now)

    def record(self, kind: Verdict.Kind, comment: str, **changes: Sequence[Change]) -> Verdict:
        fields: dict[str, Any] = {"digest": self.digest, "plan": self.card.plan, "comment": comment}
        fields["created_at"] = self.claimed_at
        user, subject = self.gate.access.user, self.job.subject
        return record_verdict(self.job.run, user, kind, fields, subject=subject, **changes)


def unseen_proposal() -> Refused:
    return Refused(Why.NOT_PERMITTED, gettext("The proposal does not exist or is not available."))


def approver_access(who: User | Access) -> Access:
    access = Access.for_user(who)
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
    if job_of(run).proposes_repeatedly:
        verdicts = verdicts.filter(Q(digest=digest) | Q(undoes__digest=digest))
    verdict = verdicts.last()
    was_asked = verdict and verdict.kind == Verdict.Kind.CHANGES_ASKED
    return None if was_asked and not run.is_being_reworked else verdict


def state_of(run: Run) -> Termination | Status:
    """The run's status or termination reason, whatever its earlier cards have written."""
    return Termination(run.termination_reason) if run.termination_reason else Status(run.status)


@primary()
def decide(
    who: User | Access,
    run_id: int,
    digest: str,
    rule: Callable[[Case], Verdict | Refused],
    *,
    background: bool = False,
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
        # Where whatever follows the verdict is executed.
        run.background = background or settings.USE_CELERY
        gate = Gate(access.at(run))
        is_own = access.user.pk == run.requester_id
        job = job_of(run, gate if is_own else Gate(Access(run.requester, run.host), gate.policy))
        result = _judge(Case(job, gate, run.proposed, digest), rule)
    resume(job)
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


def _judge(case: Case, rule: Callable[[Case], Verdict | Refused]) -> Verdict | Refused:
    job, run, access = case.job, case.job.run, case.gate.access
    try:
        if refusal := removed_code_refusal(run) or job.refusal(job.gate):
            raise Declined(refusal)
        job.lock_subject()
    except Declined as declined:
        if not visible_runs(access, Run.objects.filter(pk=run.pk)).exists():
            raise unseen_proposal() from None
        return _close(run, declined)
    if (subject := access.as_listed(job.subject)) is None:
        raise unseen_proposal()
    if refusal := verdict_refusal(case.gate, run, subject):
        raise Refused(Why.NOT_PERMITTED, refusal)
    try:
        return rule(case)
    except Declined as declined:
        return _close(run, declined)


def _close(run: Run, reason: Declined) -> Refused:
    transitions.finish(run, Termination.NOT_AVAILABLE, str(reason))
    message = gettext("The proposal is closed and nothing was written. %(reason)s")
    return Refused(Why.ENDED, message % {"reason": reason})


def _not_claimed(access: Access, run_id: int, digest: str) -> Refused:
    run = visible_runs(access, Run.objects.filter(pk=run_id)).defer("transcript").first()
    if run is None:
        return unseen_proposal()
    if run.status == Status.WAITING and run.is_expired:
        return Refused(Why.GONE, gettext("The proposal has expired."))
    if run.status == Status.WAITING:
        return Refused(Why.OUTDATED, gettext("The card has changed. Read the new one."))
    if verdict := verdict_on(run, digest):
        message = gettext("Already decided by %(approver)s: %(verdict)s.")
        names = {"approver": verdict.approver_name, "verdict": verdict.get_kind_display()}
        return Refused(Why.GONE, message % names)
    message = gettext("The proposal no longer waits: %(outcome)s.")
    return Refused(Why.GONE, message % {"outcome": state_of(run).label})
