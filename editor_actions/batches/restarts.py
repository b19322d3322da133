"""Starting records again whose runs ended without a verdict. Each such run is picked up once."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import QuerySet
from django.utils.translation import ngettext_lazy

from agent_runtime.models import Run, Termination
from editor_actions.batches.ids import KEYS_PER_QUERY
from editor_actions.models import Batch, Restart

FAILURES = (Termination.FAILED, Termination.INTERRUPTED)
LEFT_OUT = (Termination.BUDGET_EXHAUSTED, Termination.NEVER_STARTED)


class Leftover(NamedTuple):
    reasons: tuple[Termination, ...]
    # Formatted with `count` and `records`, which is the count as it is shown.
    button: Any


LEFTOVERS = {
    "failed": Leftover(
        FAILURES,
        ngettext_lazy(
            "Retry %(records)s failed record", "Retry %(records)s failed records", "count"
        ),
    ),
    "left-out": Leftover(
        LEFT_OUT,
        ngettext_lazy(
            "Start %(records)s record that was left out",
            "Start %(records)s records that were left out",
            "count",
        ),
    ),
    "cancelled": Leftover(
        (Termination.CANCELLED, Termination.WITHDRAWN, Termination.EXPIRED),
        ngettext_lazy(
            "Start %(records)s cancelled record again",
            "Start %(records)s cancelled records again",
            "count",
        ),
    ),
    "empty": Leftover(
        (Termination.NOTHING_PROPOSED,),
        ngettext_lazy(
            "Retry %(records)s record that got no proposal",
            "Retry %(records)s records that got no proposal",
            "count",
        ),
    ),
}
RESTARTABLE = [reason for each in LEFTOVERS.values() for reason in each.reasons]


def left_over(runs: QuerySet[Run], reasons: Iterable[Termination] = RESTARTABLE) -> QuerySet[Run]:
    """Those that ended for one of these reasons, and that no later batch has picked up."""
    return runs.filter(termination_reason__in=reasons, written="", restart=None)


def restarted_keys(batch_id: UUID) -> set[str]:
    restarts = Restart.objects.filter(run__batch_id=batch_id)
    return set(restarts.values_list("run__subject_id", flat=True))


def note_restarts(batch: Batch, keys: Iterable[str], source_id: UUID | None) -> None:
    """Mark the earlier runs whose job this batch does, however its records were selected.

    Raises `IntegrityError` if another batch has picked up one of the source batch's runs.
    """
    ended = Run.objects.filter(
        action=batch.action,
        subject_type=batch.subject_type,
        termination_reason__in=RESTARTABLE,
        written="",
    ).values_list("pk", "batch_id", "state__choices", "restart")
    remaining = iter(keys)
    while chunk := list(islice(remaining, KEYS_PER_QUERY)):
        Restart.objects.bulk_create(
            Restart(run_id=run_id, batch=batch)
            for run_id, batch_id, choices, restart in ended.filter(subject_id__in=chunk)
            if batch_id
            and (batch_id == source_id or ((choices or {}) == batch.choices and not restart))
        )
