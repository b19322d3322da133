"""Gives every overdue run its next state. It is safe to call at any time, from any process."""

from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from agent_runtime import signals
from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.runs import transitions
from agent_runtime.runs.dispatch import dispatch_on_commit
from agent_runtime.runs.recovery import interruption, recover_abandoned
from agent_runtime.runs.states import LIVE, Status, Termination
from agent_runtime.statements import Select


def _overdue(now: Any) -> QuerySet[Run]:
    return Run.objects.filter(status__in=LIVE, deadline__lt=now)


_first_overdue = Select(Run, lambda now: _overdue(now).values_list("pk")[:1], "deadline")


def sweep() -> int:
    """Return how many runs were overdue."""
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
    queued = overdue.filter(status=Status.QUEUED)
    has_worker = Q(background=True)
    count += transitions.finish_all(
        queued.exclude(has_worker), Termination.INTERRUPTED, interruption()
    )
    # Its message is lost, or late. Sending it twice does no harm.
    count += queued.filter(has_worker).update(deadline=None)
    for batch_id in {run.batch_id for run in recovered} - {None}:
        signals.batch_progressed.send_robust(sender=Run, batch_id=batch_id)
    _send_unsent()
    return count


def _send_unsent() -> None:
    if settings.USE_CELERY:
        unsent = Run.objects.filter(status=Status.QUEUED, deadline=None)
        for provider in unsent.values_list("provider", flat=True).distinct():
            dispatch_on_commit(provider)
