"""The runner that leaves the queue to Celery workers, with one message for many runs."""

import logging
import time
from datetime import timedelta

from celery import shared_task
from django.db.models import Q
from django.utils import timezone
from kombu.exceptions import OperationalError as BrokerError

from agent_runtime.conf import settings
from agent_runtime.database import OUTAGE_ERRORS
from agent_runtime.engine.pacing import ensure_pace
from agent_runtime.engine.runner import Runner
from agent_runtime.engine.sweep import sweep as sweep_runs
from agent_runtime.engine.sweep import sweep_overdue, sweep_queue
from agent_runtime.engine.worker import Worker, next_look
from agent_runtime.models import Pace

logger = logging.getLogger("agent_runtime")

# Seconds for which a task sends requests. It then takes their answers and makes way for others.
SHIFT = 3
# A task ends by itself, one answer after its shift. A project's general limit would cut that off.
TIME_LIMIT = 2 * 24 * 60 * 60
# A pooled connection may date from before the broker's restart.
RECONNECT_ONCE = {"max_retries": 1, "interval_start": 0, "interval_step": 0}


class Celery(Runner):
    def wake(self, provider: str) -> None:
        ensure_pace(provider)
        _send_message(provider, 0)


@shared_task(
    name="agent_runtime.work",
    ignore_result=True,
    soft_time_limit=TIME_LIMIT,
    time_limit=TIME_LIMIT + 60,
    # Quicker than waiting for the sweep, if the database was away.
    autoretry_for=OUTAGE_ERRORS,
    retry_backoff=True,
)
def work(provider: str, due_at: str) -> None:
    """One shift. `due_at` tells this message from any that has been sent in its place."""
    # The slots may be held by the runs of a worker that has died.
    sweep_overdue()
    worker, shift_end = Worker(provider), time.monotonic() + SHIFT
    worker.work(lambda: time.monotonic() < shift_end)
    Pace.objects.filter(pk=provider, message_due_at=due_at).update(message_due_at=None)
    if in_flight := len(worker.driver.in_flight):
        # Another worker may fill the slots that fall free, while this one waits for the rest.
        worker.land(until_left=in_flight // 2)
        if next_look(provider) is not None:
            _send_message(provider, 0)
    worker.land()
    if (wait := next_look(provider)) is not None:
        _send_message(provider, 0 if time.monotonic() >= shift_end else wait)


@shared_task(name="agent_runtime.sweep", ignore_result=True)
def sweep() -> None:
    sweep_runs()


@shared_task(name="agent_runtime.execute", ignore_result=True)
def execute(run_id: int) -> None:
    """Version 0.1 sent one of these for each run, and a broker may still hold some."""
    sweep_queue()


def _send_message(provider: str, delay: float) -> None:
    """Unless one is due by then anyway. A message that is long overdue counts as lost."""
    now, pace = timezone.now(), Pace.objects.filter(pk=provider)
    is_missing = Q(message_due_at=None) | Pace.has_lost_message()
    due_at = now + timedelta(seconds=delay)
    # While the provider is paused, an earlier message could do nothing either.
    is_late = Q(message_due_at__gt=due_at + timedelta(seconds=1), next_send_at__lte=due_at)
    if not pace.filter(is_missing | is_late).update(message_due_at=due_at):
        return
    try:
        with work.app.producer_or_acquire() as producer:
            # By default a first connection is tried for six seconds, while an editor waits.
            producer.connection.ensure_connection(max_retries=0)
            work.apply_async(
                (provider, due_at.isoformat()),
                countdown=delay,
                queue=settings.CELERY_QUEUE,  # type: ignore[arg-type]
                producer=producer,
                retry_policy=RECONNECT_ONCE,
            )
    except BrokerError as error:
        # Marked as lost, so that the next sweep sends it.
        pace.update(message_due_at=now - 2 * settings.LEASE)
        logger.warning("The broker is not reachable (%s). The sweep will send again.", error)
