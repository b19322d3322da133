"""Gives every overdue run its next state. It is safe to call at any time, from any process."""

from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from agent_runtime import signals
from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.models.subjects import has_plain_key, installed_model, is_subject
from agent_runtime.records.rights import unseen_record
from agent_runtime.runs import transitions
from agent_runtime.runs.dispatch import dispatch_on_commit
from agent_runtime.runs.recovery import recover_abandoned
from agent_runtime.runs.states import LIVE, Status, Termination
from agent_runtime.statements import Select

ORPHANS_PER_SWEEP = 5000


def _overdue(now: Any) -> QuerySet[Run]:
    return Run.objects.filter(status__in=LIVE, deadline__lt=now)


_first_overdue = Select(Run, lambda now: _overdue(now).values_list("pk")[:1], "deadline")


def sweep() -> int:
    """Return how many runs were moved on."""
    return sweep_queue() + end_orphans(Run.objects.all())


def sweep_queue() -> int:
    """As `sweep_overdue()`, and fill the free places on the workers even if nothing is overdue."""
    count = sweep_overdue()
    if not count:
        _send_unsent()
    return count


def sweep_overdue() -> int:
    """One indexed query when nothing is overdue, so pages can afford it too."""
    now = timezone.now()
    if not _first_overdue(now):
        return 0
    overdue = _overdue(now)
    recovered = recover_abandoned()
    count = len(recovered)
    count += transitions.finish_all(overdue.filter(status=Status.WAITING), Termination.EXPIRED)
    # Its message is lost, or late. Sending it twice does no harm.
    count += overdue.filter(status=Status.QUEUED, background=True).update(deadline=None)
    for batch_id in {run.batch_id for run in recovered} - {None}:
        signals.batch_progressed.send_robust(sender=Run, batch_id=batch_id)
    _send_unsent()
    return count


def end_orphans(runs: QuerySet[Run]) -> int:
    """End those that wait for a deleted record. An admin's rules could hide their cards."""
    waiting, count = runs.filter(status=Status.WAITING).order_by(), 0
    for label in list(waiting.values_list("subject_type", flat=True).distinct()):
        if (model := installed_model(label)) and has_plain_key(model):
            is_stored = is_subject(label, model._base_manager.all())
            orphans = list(
                waiting.filter(~is_stored, subject_type=label).values_list("pk", flat=True)[
                    :ORPHANS_PER_SWEEP
                ]
            )
            found = waiting.filter(pk__in=orphans)
            count += transitions.finish_all(found, Termination.NOT_AVAILABLE, unseen_record())
    return count


def _send_unsent() -> None:
    if settings.USE_CELERY:
        unsent = Run.objects.filter(status=Status.QUEUED, deadline=None)
        for provider in unsent.values_list("provider", flat=True).distinct():
            dispatch_on_commit(provider)
