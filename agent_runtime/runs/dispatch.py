"""Sends queued runs to Celery, as many at a time as their provider takes.

Sending a whole batch at once would take seconds, and would put every later run behind it.
"""

import logging
from collections.abc import Sequence

from django.db import transaction

from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.providers.aliases import get_alias
from agent_runtime.runs.states import WORKING, Status
from agent_runtime.runs.transitions import message_lost_at

logger = logging.getLogger("agent_runtime")


def dispatch(provider: str) -> None:
    if not settings.USE_CELERY:
        return
    runs = Run.objects.filter(provider=provider)
    # A run whose provider is gone must still reach a worker, which ends it with that reason.
    concurrency = get_alias(provider).concurrency if provider in settings.PROVIDERS else 100
    free = concurrency - runs.filter(status__in=WORKING, deadline__isnull=False).count()
    if free <= 0:
        return
    # By place in its own batch, so that a new batch overtakes the rest of a long one.
    unsent = runs.filter(status=Status.QUEUED, deadline=None)
    run_ids = list(unsent.order_by("position").values_list("pk", flat=True)[:free])
    if run_ids and unsent.filter(pk__in=run_ids).update(deadline=message_lost_at()):
        publish(run_ids)


def dispatch_on_commit(provider: str) -> None:
    transaction.on_commit(lambda: dispatch(provider))


def publish(run_ids: Sequence[int], delay: float = 0) -> None:
    from kombu.exceptions import OperationalError

    from agent_runtime.tasks import execute

    try:
        for run_id in run_ids:
            execute.apply_async((run_id,), countdown=delay, retry=False)
    except OperationalError as error:
        logger.warning("The broker is not reachable (%s). The sweep will send again.", error)
