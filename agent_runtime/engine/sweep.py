"""Gives every overdue run its next state. It is safe to call at any time, from any process."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from agent_runtime.database import primary
from agent_runtime.engine import transitions
from agent_runtime.engine.recovery import recover_abandoned
from agent_runtime.engine.runner import wake
from agent_runtime.fields.changes import installed_model
from agent_runtime.models import Pace, Run
from agent_runtime.models.states import Status, Termination
from agent_runtime.models.subjects import has_plain_key, is_subject, unseen_record

ORPHANS_PER_SWEEP = 5000


@primary()
def sweep() -> int:
    """Return how many runs were moved on."""
    return sweep_queue() + end_orphans(Run.objects.all())


def sweep_queue() -> int:
    """As `sweep_overdue()`, and wake the runner even if nothing is overdue."""
    count = sweep_overdue()
    if not count:
        _wake_for_queued()
    return count


def sweep_overdue() -> int:
    """One indexed query when nothing is overdue, so pages can afford it too."""
    now = timezone.now()
    lapsed, expired = Q(lease_ends_at__lt=now), Q(status=Status.WAITING, expires_at__lt=now)
    overdue = Run.objects.filter(lapsed | expired).values("pk")
    unwoken = Pace.objects.filter(Pace.has_lost_message())
    forgotten = Run.objects.filter(status=Status.QUEUED, provider__in=unwoken).values("pk")
    if not overdue.union(forgotten, all=True).exists():
        return 0
    count = recover_abandoned()
    count += transitions.finish_all(Run.objects.filter(expired), Termination.EXPIRED)
    _wake_for_queued()
    return count


def end_orphans(runs: QuerySet[Run]) -> int:
    """End those that wait for a deleted record. A host's rules could hide their cards."""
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


def _wake_for_queued() -> None:
    queued = Run.objects.filter(status=Status.QUEUED, background=True)
    for provider in queued.values_list("provider", flat=True).distinct():
        wake(provider)
