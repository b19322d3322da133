"""The proposals that wait for a user."""

from collections.abc import Collection, Iterator
from itertools import islice

from django.db.models import Q, QuerySet

from agent_runtime.database import primary
from agent_runtime.engine import sweep_overdue
from agent_runtime.hosts import Access
from agent_runtime.models import HAS_CARD, WORKING, Status
from agent_runtime.tools import Gate, Policy
from agent_runtime.users import User
from approvals.models import Proposal
from approvals.rights import is_approver, verdict_refusal
from approvals.visibility import NamedRecords, R, visible_runs

PROPOSALS_PER_QUERY = 500


def waiting(access: Access) -> QuerySet[Proposal]:
    """The cards that a user may see, oldest first. Those who cannot approve see their own."""
    sweep_overdue()
    return _readable(access, Proposal.objects.filter(HAS_CARD))


def readable_run(access: Access, run_id: int) -> Proposal | None:
    """A run in any state, if its card would be in the user's inbox."""
    return _readable(access, Proposal.objects.filter(pk=run_id)).first()


def digests(access: Access, run_ids: Collection[int]) -> dict[int, str]:
    """The digest of each run's waiting card, or "" while a model works towards the next one."""
    sweep_overdue()
    asked = Proposal.objects.filter(pk__in=run_ids)
    working = Q(status__in=WORKING) | Q(executor__status__in=WORKING)
    live = _readable(access, asked).filter(working | Q(status=Status.WAITING))
    return dict(live.values_list("pk", "digest"))


def _readable(access: Access, proposals: QuerySet[Proposal]) -> QuerySet[Proposal]:
    if not is_approver(access.user):
        proposals = proposals.filter(requester=access.user.pk)
    return visible_runs(access, proposals).defer("transcript").order_by("pk")


@primary()
def pending(approver: User | Access) -> list[Proposal]:
    """The proposals that the user may read in full and give a verdict on."""
    access = Access.for_user(approver)
    if not is_approver(access.user):
        return []
    return list(decidable(access, waiting(access).filter(status=Status.WAITING), Policy()))


def decidable(access: Access, runs: QuerySet[R], policy: Policy) -> Iterator[R]:
    gates: dict[str, Gate] = {}
    proposals = runs.iterator(PROPOSALS_PER_QUERY)
    while chunk := list(islice(proposals, PROPOSALS_PER_QUERY)):
        records = NamedRecords(access, chunk)
        for run in chunk:
            gate = gates.setdefault(run.host, Gate(access.at(run), policy))
            subject = records.subject(run)
            if subject and records.shows_card(run) and not verdict_refusal(gate, run, subject):
                yield run
