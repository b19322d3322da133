"""Where a batch stands, as one user may see it."""

from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

from django.core.paginator import Page, Paginator
from django.db.models import Count, Q, QuerySet, Sum
from django.utils.translation import gettext

from agent_runtime.engine import pace_of
from agent_runtime.fields import installed_model
from agent_runtime.hosts import Access
from agent_runtime.models import (
    LIVE,
    WORKING,
    Event,
    Outcome,
    Pace,
    Run,
    Status,
    Termination,
    Written,
)
from agent_runtime.text import count as as_count
from agent_runtime.users import is_superuser
from approvals.visibility import visible_runs
from editor_actions.admin.forecast import roughly, seconds_left
from editor_actions.admin.links import Link, record_links
from editor_actions.admin.skipped import Kind, skipped_by_kind
from editor_actions.batches.restarts import FAILURES, LEFT_OUT, LEFTOVERS, left_over
from editor_actions.batches.skips import Skip, Skipped
from editor_actions.models import Batch, Restart, count_outcomes

RUNS_PER_PAGE = 50
MAX_NOTICES = 5

OUTCOMES: dict[str, Outcome] = {each.value: each for each in (*LIVE, *Written, *Termination)}
TONES: dict[Outcome, str] = {
    **dict.fromkeys((Written.APPLIED, Written.EDITED), "ea-good"),
    **dict.fromkeys(LEFT_OUT, "ea-warn"),
    **dict.fromkeys((*FAILURES, Termination.BLOCKED), "ea-bad"),
}


class Tally(NamedTuple):
    outcome: Outcome
    total: int
    tone: str


class Row(NamedTuple):
    run: Run
    link: Link | None
    label: str
    explanation: str
    tone: str
    is_restarted: bool
    # The batch that has picked the record up, if the user may open it.
    later_batch: UUID | None


def tallies(counts: Counter[Outcome]) -> list[Tally]:
    return [Tally(o, counts[o], TONES.get(o, "")) for o in OUTCOMES.values() if counts[o]]


class Progress:
    def __init__(self, access: Access, batch: Batch, query: Mapping[str, Any] = {}) -> None:
        self.access, self.batch, self.query = access, batch, query
        self.model = installed_model(batch.subject_type)
        self.is_own = batch.requester_id == access.user.pk
        self.may_cancel = self.is_own or is_superuser(access.user)
        self.outcome = OUTCOMES.get(query.get("outcome", ""))

    @cached_property
    def _runs(self) -> Any:
        """The requester is owed an outcome for each record, even one that is gone since."""
        runs = self.batch.all_runs
        return runs if self.is_own else visible_runs(self.access, runs)

    @cached_property
    def _counts(self) -> Counter[Outcome]:
        return count_outcomes(self._runs)[self.batch.pk]

    @property
    def tallies(self) -> list[Tally]:
        return tallies(self._counts)

    @property
    def total(self) -> int:
        return self._counts.total()

    @property
    def working(self) -> int:
        return sum(self._counts[status] for status in WORKING)

    @cached_property
    def _reworked(self) -> set[int]:
        """Runs that have proposed, and work again because an approver has asked for changes."""
        if not self.working:
            return set()
        return set(self._working.exclude(proposal={}).values_list("pk", flat=True))

    @property
    def _working(self) -> QuerySet[Run]:
        runs: QuerySet[Run] = self._runs.filter(status__in=WORKING, written="")
        return runs

    @property
    def remaining(self) -> int:
        return max(self.working - len(self._reworked), 0)

    @property
    def done(self) -> int:
        return self.total - self.remaining

    @cached_property
    def retrying(self) -> int:
        return self._working.filter(failed_attempts__gt=0).count() if self.working else 0

    @property
    def latest_problem(self) -> str:
        runs = self._working.filter(failed_attempts__gt=0).order_by()
        event = Event.objects.filter(run__in=runs, kind=Event.Kind.RETRY).last()
        return str(event.details["problem"]) if event else ""

    @property
    def waiting(self) -> int:
        return self._counts[Status.WAITING]

    @cached_property
    def restart_buttons(self) -> dict[str, str]:
        """The label for each kind of record that can be started again."""
        if not self.is_own:
            return {}
        counts = count_outcomes(left_over(self._runs))[self.batch.pk]
        return {
            which: leftover.button % {"count": count, "records": as_count(count)}
            for which, leftover in LEFTOVERS.items()
            if (count := sum(counts[reason] for reason in leftover.reasons))
        }

    @cached_property
    def pace(self) -> Pace | None:
        """The provider's, while records wait for it."""
        providers = self._working.values_list("provider", flat=True)
        return pace_of(providers.first() or "") if self.remaining else None

    @property
    def time_left(self) -> str:
        # Nobody knows when an outage ends.
        seconds = (
            seconds_left(self._working, self.pace) if self.pace and not self.retrying else None
        )
        return roughly(seconds) if seconds else ""

    @cached_property
    def spend(self) -> dict[str, int | Decimal | None]:
        sums = self._runs.aggregate(
            sent=Sum("requests", default=0),
            tokens=Sum("input_tokens", default=0) + Sum("output_tokens", default=0),
            price=Sum("cost", default=Decimal(0)),
            unpriced=Count("pk", filter=Q(cost=None)),
            guessed=Count("pk", filter=Q(estimated=True)),
        )
        return {**sums, "price": None if sums["unpriced"] else sums["price"]}

    @cached_property
    def budget_stop(self) -> Run | None:
        if not self._counts[Termination.BUDGET_EXHAUSTED]:
            return None
        stopped: Run | None = self._runs.filter(_having(Termination.BUDGET_EXHAUSTED)).first()
        return stopped

    @cached_property
    def _errors(self) -> dict[str, int]:
        """The commonest reasons why runs failed or were left out, with how many have each."""
        stops = [reason for reason in (*FAILURES, *LEFT_OUT) if self._counts[reason]]
        runs = self._runs.filter(termination_reason__in=stops, written="").exclude(explanation="")
        alike = runs.values_list("explanation").annotate(total=Count("pk"))
        return dict(alike.order_by("-total")[:MAX_NOTICES])

    @property
    def shared_errors(self) -> dict[str, int]:
        """What several runs have to say alike, such as a bad key."""
        said = self._budget_explanation
        return {text: total for text, total in self._errors.items() if total > 1 and text != said}

    @cached_property
    def paged(self) -> "Page[Run]":
        runs = self._runs.filter(_having(self.outcome)) if self.outcome else self._runs
        shown = runs.only(
            "subject_id",
            "status",
            "termination_reason",
            "written",
            "explanation",
            "failed_attempts",
        )
        return Paginator(shown, RUNS_PER_PAGE).get_page(self.query.get("page"))

    @cached_property
    def rows(self) -> list[Row]:
        links = record_links(self.access, self.model, [run.subject_id for run in self.paged])
        # Rows leave a reason to the notice above them only if there is no other to mistake it for.
        said = {*self.shared_errors, self._budget_explanation} if len(self._errors) == 1 else ()
        retried = [run.pk for run in self.paged if run.status in WORKING and run.failed_attempts]
        retries = Event.objects.filter(run__in=retried, kind=Event.Kind.RETRY)
        problems = {event.run_id: event.details["problem"] for event in retries}
        restarts = Restart.objects.filter(run__in=[run.pk for run in self.paged])
        later = {
            run_id: batch_id if requester == self.access.user.pk else None
            for run_id, batch_id, requester in restarts.values_list(
                "run", "batch", "batch__requester"
            )
        }
        rows = []
        for run in self.paged:
            label, tone = str(run.outcome.label), TONES.get(run.outcome, "")
            explanation = "" if run.explanation in said else run.explanation
            if run.pk in retried and not run.written:
                label, tone = gettext("Being retried"), "ea-warn"
                explanation = problems.get(run.pk, "")
            elif run.pk in self._reworked:
                label = gettext("Being reworked")
            link = links.get(run.subject_id)
            # An explanation can quote the record.
            explanation = explanation if link else ""
            rows.append(
                Row(run, link, label, explanation, tone, run.pk in later, later.get(run.pk))
            )
        return rows

    @property
    def shows_selection(self) -> bool:
        """Skipped entries count records too, so they are not for someone who sees only some."""
        return self.is_own or bool(self.model and self.access.sees_all(self.model))

    @cached_property
    def skipped(self) -> list[Kind]:
        listed = [Skipped(key, Skip(kind), detail) for key, kind, detail in self.batch.skipped]
        return skipped_by_kind(self.access, self.model, listed, self.batch.skipped_counts)

    @property
    def _budget_explanation(self) -> str:
        return self.budget_stop.explanation if self.budget_stop else ""


def _having(outcome: Outcome) -> Q:
    """The inverse of `outcome_of()`."""
    if isinstance(outcome, Written):
        return Q(written=outcome) & ~Q(status=Status.WAITING)
    if isinstance(outcome, Termination):
        return Q(termination_reason=outcome, written="")
    return Q(status=outcome) if outcome == Status.WAITING else Q(status=outcome, written="")
