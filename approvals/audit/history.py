"""Past runs and verdicts, as far as one user may read them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from django.db.models import QuerySet

from agent_runtime.fields import Change
from agent_runtime.hosts import Access
from agent_runtime.jobs import Reference, job_of
from agent_runtime.models import Run
from approvals.deletions import KEYS_PER_QUERY, subject_of
from approvals.models import Verdict
from approvals.visibility import visible_runs

Row = TypeVar("Row", Run, Verdict)

FIRST_WINDOW = 200
LONG_COLUMNS = ("transcript", "proposal", "explanation", "note")


def visible_rows(access: Access, rows: QuerySet[Row]) -> Iterator[int]:
    """The keys of the runs or verdicts that the user may see, newest first.

    Rights are asked for a window of rows at a time, so a page costs the same however long the
    history is.
    """
    run_key = "pk" if rows.model is Run else "run_id"
    rows = rows.order_by("-pk")
    rest, size = rows, FIRST_WINDOW
    while keys := list(rest.values_list("pk", flat=True)[:size]):
        window = rows.filter(pk__range=(keys[-1], keys[0]))
        runs = visible_runs(access, Run.objects.filter(pk__in=window.values(run_key)))
        yield from window.filter(**{f"{run_key}__in": runs}).values_list("pk", flat=True)
        if len(keys) < size:
            return
        rest, size = rows.filter(pk__lt=keys[-1]), KEYS_PER_QUERY


@dataclass(frozen=True, slots=True)
class FieldHistory:
    """One field as the card proposed it and as it was stored. Either may be missing."""

    change: Change
    proposed: Change | None
    stored: Change | None

    @property
    def label(self) -> str:
        return self.change.kind.label

    @property
    def is_blank(self) -> bool:
        """A new record is stored whole, also the fields that nobody filled in."""
        return self.change.created and not self.proposed and self.change.after in (None, "")

    @property
    def is_stored_as_proposed(self) -> bool:
        return bool(self.proposed and self.stored and self.proposed.after == self.stored.after)


def field_histories(
    proposed: Sequence[Change], stored: Sequence[Change] = ()
) -> list[FieldHistory]:
    # One call can write the same field of several records. A new record has no key on its card.
    def place(change: Change) -> tuple[str, Any]:
        return change.key, None if change.created else change.pk

    offered = {place(change): change for change in proposed}
    written = {place(change): change for change in stored}
    return [
        FieldHistory(change, offered.get(key), written.get(key))
        for key, change in (offered | written).items()
    ]


def verdict_fields(verdict: Verdict) -> list[FieldHistory]:
    is_undo = verdict.kind == Verdict.Kind.UNDONE
    return field_histories(() if is_undo else verdict.proposed_changes, verdict.stored_changes)


def verdict_outlines(runs: Iterable[Run]) -> dict[int, list[Verdict]]:
    """Each run's verdicts in order, without their values."""
    verdicts = Verdict.objects.filter(run__in=runs)
    by_run = defaultdict(list)
    for verdict in verdicts.only("run", "kind", "undoes", "names", "changed").order_by("pk"):
        by_run[verdict.run_id].append(verdict)
    return by_run


def records_at_stake(run: Run, verdicts: Iterable[Verdict]) -> set[Reference]:
    """The records whose values the run holds."""
    changed = ((label, key) for verdict in verdicts for label, key, _created in verdict.changed)
    return {subject_of(run), *job_of(run).quoted, *changed}
