"""Sends queued runs to Celery, as many at a time as their provider takes.

Sending a whole batch at once would take seconds, and would put every later run behind it.
"""

import logging
from collections.abc import Sequence

from django.db import transaction
from django.db.models import Func, Subquery

from agent_runtime.conf import settings
from agent_runtime.engine.transitions import message_lease_end
from agent_runtime.models import Run
from agent_runtime.models.states import Status
from agent_runtime.providers.aliases import get_alias

logger = logging.getLogger("agent_runtime")

# A pooled connection may date from before the broker's restart.
RECONNECT_ONCE = {"max_retries": 1, "interval_start": 0, "interval_step": 0}


def dispatch(provider: str) -> None:
    if not settings.USE_CELERY:
        return
    # A run whose provider is gone must still reach a worker, which ends it with that reason.
    concurrency = get_alias(provider).concurrency if provider in settings.PROVIDERS else 100
    unsent = Run.objects.filter(provider=provider, status=Status.QUEUED, lease_ends_at=None)
    leased = Run.objects.filter(provider=provider, lease_ends_at__isnull=False)
    # In one statement, so that workers which finish together pick the same runs.
    counted = unsent.annotate(taken=Subquery(leased.values(n=Func("pk", function="COUNT"))))
    # By its place in its own batch, so that a new batch overtakes the rest of a long one.
    next_up = counted.order_by("position").values_list("pk", "taken")[:concurrency]
    fitting = [pk for ahead, (pk, taken) in enumerate(next_up) if taken + ahead < concurrency]
    # Row by row: only the winner sends, and no lock is held that a cancel could deadlock with.
    publish(
        [pk for pk in fitting if unsent.filter(pk=pk).update(lease_ends_at=message_lease_end())]
    )


def dispatch_on_commit(provider: str) -> None:
    # The runs are stored by then, so a failure here is left to the sweep.
    transaction.on_commit(lambda: dispatch(provider), robust=True)


def publish(run_ids: Sequence[int], delay: float = 0) -> None:
    if not run_ids:
        return
    from kombu.exceptions import OperationalError

    from agent_runtime.tasks import execute

    try:
        with execute.app.producer_or_acquire() as producer:
            # Left to itself, a first connection is tried for six seconds, while an editor waits.
            producer.connection.ensure_connection(max_retries=0)
            for run_id in run_ids:
                execute.apply_async(
                    (run_id,), countdown=delay, producer=producer, retry_policy=RECONNECT_ONCE
                )
    except OperationalError as error:
        logger.warning("The broker is not reachable (%s). The sweep will send again.", error)
