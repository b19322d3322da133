"""Sends queued runs to Celery, as many at a time as their provider takes.

Sending a whole batch at once would take seconds, and would put every later run behind it.
"""

import logging
from collections.abc import Sequence
from functools import cache
from typing import Any

from django.db import transaction
from django.db.models import Case, Func, QuerySet, Subquery, When

from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.providers.aliases import get_alias
from agent_runtime.runs.retries import LONGEST_WAIT
from agent_runtime.runs.states import WORKING, Status
from agent_runtime.runs.transitions import message_lost_at
from agent_runtime.statements import Select, update

logger = logging.getLogger("agent_runtime")

# A pooled connection may date from before the broker's restart.
RECONNECT_ONCE = {"max_retries": 1, "interval_start": 0, "interval_step": 0}


def dispatch(provider: str) -> None:
    if not settings.USE_CELERY:
        return
    # A run whose provider is gone must still reach a worker, which ends it with that reason.
    concurrency = get_alias(provider).concurrency if provider in settings.PROVIDERS else 100
    next_up = _next_up(provider, concurrency)(message_lost_at(2 * LONGEST_WAIT[True]))
    fitting = [pk for ahead, (pk, taken) in enumerate(next_up) if taken + ahead < concurrency]
    # Row by row: only the winner sends, and no lock is held that a cancel could deadlock with.
    unsent, sent = {"status": Status.QUEUED, "deadline": None}, {"deadline": message_lost_at()}
    publish([pk for pk in fitting if update(Run, {"id": pk, **unsent}, sent)])


@cache
def _next_up(provider: str, concurrency: int) -> Select[Any]:
    """The first unsent runs, each with the number of runs that are out."""

    def build(horizon: Any) -> QuerySet[Any]:
        # Both keep the planner off the whole batch: the horizon, which no lease or message lies
        # beyond, in place of "has a deadline", and the provider as a case rather than a filter.
        sent = Run.objects.filter(status__in=WORKING, deadline__lte=horizon).values(
            count=Func(Case(When(provider=provider, then="pk")), function="COUNT")
        )
        unsent = Run.objects.filter(provider=provider, status=Status.QUEUED, deadline=None)
        # One statement, so one snapshot: workers that finish together pick the same runs.
        return (
            unsent.annotate(sent=Subquery(sent))
            # By place in its own batch, so that a new batch overtakes the rest of a long one.
            .order_by("position")
            .values_list("pk", "sent")[:concurrency]
        )

    return Select(Run, build, "deadline")


def dispatch_on_commit(provider: str) -> None:
    # The runs are stored by then, so a failure here is the sweep's to mend and not the caller's.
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
