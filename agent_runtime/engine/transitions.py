"""Every change of a stored run's status.

Each is one conditional UPDATE that names the state it starts from. No row updated means that
someone else got there first.

    queued -> running -> waiting -> running -> ...
    any of those -> completed | failed | cancelled
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from agent_runtime import signals
from agent_runtime.conf import settings
from agent_runtime.models import Event, Run
from agent_runtime.models.proposals import Proposed
from agent_runtime.models.states import LIVE, Ended, Status, Termination, Written
from agent_runtime.serialization import to_json
from agent_runtime.users import User, display_name

# By this much a worker's clock may be behind that of the process which delayed a run.
CLOCK_SKEW = timedelta(seconds=1)
_COLUMNS = [field.attname for field in Run._meta.concrete_fields]
_NO_CARD: dict[str, Any] = {"digest": "", "proposal": {}, "expires_at": None}
_events: ContextVar[list[Event] | None] = ContextVar("events", default=None)


class Lost(Exception):
    """The run has moved on since it was read."""


@contextmanager
def together() -> Iterator[list[Event]]:
    """One transaction for several transitions, whose events then take one query."""
    if (events := _events.get()) is not None:
        yield events
        return
    token = _events.set(events := [])
    try:
        with transaction.atomic(savepoint=False):
            yield events
            Event.objects.bulk_create(events)
    finally:
        _events.reset(token)


def lease_end() -> datetime:
    return timezone.now() + settings.LEASE


def message_lease_end(delay: float = 0) -> datetime:
    """A message has twice as long as a process, since it may wait for a free worker."""
    return lease_end() + settings.LEASE + timedelta(seconds=delay)


def claim(run_id: int) -> Run | None:
    """Take a queued run. A second delivery gets None, also while the run is backing off."""
    is_due = Q(not_before=None) | Q(not_before__lte=timezone.now() + CLOCK_SKEW)
    return _claim(run_id, is_due, status=Status.QUEUED)


def claim_card(run_id: int, digest: str) -> Run | None:
    """Take a waiting run for a verdict. Rolling the transaction back returns the card."""
    return _claim(run_id, status=Status.WAITING, digest=digest, expires_at__gt=timezone.now())


def claim_abandoned(run_id: int) -> Run | None:
    """Take a run from the process that has let its lease end."""
    return _claim(run_id, lease_ends_at__lt=timezone.now())


def renew(runs: Sequence[Run], **expected: Any) -> bool:
    """Extend the leases. False if some run is no longer ours, or not as expected."""
    by_version = defaultdict(list)
    for run in runs:
        by_version[run.version].append(run.pk)
    ours = Run.objects.filter(status=Status.RUNNING, **expected)
    return len(runs) == sum(
        ours.filter(pk__in=keys, version=version).update(lease_ends_at=lease_end())
        for version, keys in by_version.items()
    )


def carry_on(run: Run) -> None:
    _move(run, Status.RUNNING, lease_ends_at=lease_end())


def requeue(run: Run, *, delay: float | None = None) -> None:
    """Hand the run back. With `delay`, the caller sends its message, so it keeps its place."""
    values = {"digest": ""} if run.is_being_reworked else dict[str, Any](_NO_CARD)
    if delay is None:
        values |= {"lease_ends_at": None if run.background else lease_end(), "not_before": None}
    else:
        not_before = timezone.now() + timedelta(seconds=delay)
        values |= {"lease_ends_at": message_lease_end(delay), "not_before": not_before}
    _move(run, Status.QUEUED, **values)


def suspend(
    run: Run, proposed: Proposed, kind: Event.Kind = Event.Kind.SUSPENDED, **details: str
) -> None:
    proposal = to_json(proposed)
    # The version makes each card's digest its own, even if it repeats an earlier card.
    signed = [run.pk, run.version, run.transcript[-1], proposal]
    _move(
        run,
        Status.WAITING,
        event=Event(run_id=run.pk, kind=kind, details=details),
        proposal=proposal,
        digest=hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).hexdigest(),
        expires_at=timezone.now() + settings.PROPOSAL_LIFETIME,
        lease_ends_at=None,
    )
    transaction.on_commit(partial(signals.suspended.send_robust, sender=Run, run=run))


def finish(run: Run, reason: Termination, explanation: str = "") -> None:
    _move(run, reason.status, **_ending(reason, explanation))


def finish_all(runs: QuerySet[Run], reason: Termination, explanation: str = "") -> int:
    """End those of `runs` that nobody is working on."""
    return runs.filter(status__in=(Status.QUEUED, Status.WAITING)).update(
        status=reason.status, version=F("version") + 1, **_ending(reason, explanation)
    )


def cancel(run_id: int, actor: User, reason: Termination = Termination.CANCELLED) -> bool:
    """End the run, or have it end after its current step. False if it had already ended."""
    run = Run.objects.filter(pk=run_id)
    while True:
        with transaction.atomic():
            running = run.filter(status=Status.RUNNING)
            if finish_all(run, reason) or running.update(cancel_requested=True):
                who = {"actor_name": display_name(actor), "details": {"reason": reason}}
                Event.objects.create(run_id=run_id, kind=Event.Kind.STOPPED, **who)
                return True
        # It may have stopped running between the two updates.
        if not run.filter(status__in=LIVE).exists():
            return False


def claim_undo(run_id: int) -> Run | None:
    """Mark the run's writes as undone. Only one of two racing calls gets the run."""
    run = Run.objects.filter(pk=run_id)
    standing = run.filter(written__in=(Written.APPLIED, Written.EDITED))
    return run.get() if standing.update(written=Written.UNDONE) else None


def _claim(run_id: int, *conditions: Q, **expected: Any) -> Run | None:
    run, lease = Run.objects.filter(pk=run_id), lease_end()
    claimed = {"status": Status.RUNNING, "lease_ends_at": lease, "version": F("version") + 1}
    # Writing first takes SQLite's lock at once. A transaction that reads first cannot wait for it.
    if not run.filter(*conditions, **expected).update(**claimed):
        return None
    # Had this process stalled just now, another could have claimed the run, with a later lease.
    return next((each for each in run if each.lease_ends_at == lease), None)


def _ending(reason: Termination, explanation: str) -> dict[str, Any]:
    return {
        "termination_reason": reason,
        "explanation": explanation,
        "ended_at": timezone.now(),
        "lease_ends_at": None,
        "open_key": None,
        **_NO_CARD,
    }


def _move(run: Run, status: Status, event: Event | None = None, **values: Any) -> None:
    """Store the new status with all that has changed on `run`, and its noted events."""
    values.update(status=status, version=run.version + 1)
    columns = {name: vars(run)[name] for name in _COLUMNS if name in vars(run)}
    changed = {
        name: value
        for name, value in (columns | values).items()
        if name not in run.as_stored or run.as_stored[name] != value
    }
    # Every change of status raises the version, so that alone tells whether the run is still ours.
    ours = Run.objects.filter(pk=run.pk, version=run.version)
    with together() as events:
        if moved := (ours.filter(cancel_requested=False) if status in LIVE else ours).update(
            **changed
        ):
            events += filter(None, [*run.unsaved_events, event])
    if not moved:
        raise Ended(Termination.CANCELLED) if ours.exists() else Lost()
    vars(run).update(values)
    run.as_stored.update(changed)
    run.unsaved_events.clear()
