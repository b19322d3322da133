"""Gives every overdue run its next state. It is safe to call at any time, from any process."""

from django.db.models import Q, QuerySet
from django.utils import timezone

from agent_runtime.conf import settings
from agent_runtime.database import primary
from agent_runtime.engine import transitions
from agent_runtime.engine.dispatch import dispatch_on_commit
from agent_runtime.engine.recovery import recover_abandoned
from agent_runtime.fields.changes import installed_model
from agent_runtime.models import Run
from agent_runtime.models.states import Status, Termination
from agent_runtime.models.subjects import has_plain_key, is_subject, unseen_record

ORPHANS_PER_SWEEP = 5000


@primary()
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
    lapsed, expired = Q(lease_ends_at__lt=now), Q(status=Status.WAITING, expires_at__lt=now)
    if not Run.objects.filter(lapsed | expired).exists():
        return 0
    count = recover_abandoned()
    count += transitions.finish_all(Run.objects.filter(expired), Termination.EXPIRED)
    # Their messages are lost, or late. Sending one twice does no harm.
    unanswered = Run.objects.filter(lapsed, status=Status.QUEUED, background=True)
    count += unanswered.update(lease_ends_at=None, not_before=None)
    _send_unsent()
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


def _send_unsent() -> None:
    if settings.USE_CELERY:
        unsent = Run.objects.filter(status=Status.QUEUED, lease_ends_at=None)
        for provider in unsent.values_list("provider", flat=True).distinct():
            dispatch_on_commit(provider)
