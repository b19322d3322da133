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


def claim(run_id: int) -> Run | None:
    """Take one queued run, for the process that has queued it."""
    return _claim(run_id, status=Status.QUEUED, background=False)


def claim_next(provider: str, count: int) -> list[Run]:
    """Take runs off the provider's queue. The caller has a transaction open."""
    is_due = Q(not_before=None) | Q(not_before__lte=timezone.now())
    due = Run.objects.filter(is_due, status=Status.QUEUED, provider=provider, background=True)
    # By their positions in their own batches, so that a new batch overtakes the rest of a long one.
    due = due.select_for_update(skip_locked=True).order_by("position", "pk")
    # Cards that are to be reworked come first, since their approvers are waiting.
    cards = Run.objects.filter(status=Status.QUEUED, expires_at__gt=timezone.now())
    first = list(cards.values_list("pk", flat=True)[:count])
    runs = list(due.filter(pk__in=first)) or list(due[:count])
    claimed: dict[str, Any] = {"status": Status.RUNNING, "lease_ends_at": lease_end()}
    Run.objects.filter(pk__in=[run.pk for run in runs]).update(version=F("version") + 1, **claimed)
    for run in runs:
        _remember(run, {**claimed, "version": run.version + 1})
    return runs


def claim_card(run_id: int, digest: str) -> Run | None:
    """Take a waiting run for a verdict. Rolling the transaction back returns the card."""
    return _claim(run_id, status=Status.WAITING, digest=digest, expires_at__gt=timezone.now())


def claim_abandoned(run_id: int) -> Run | None:
    """Take a run from the process that has let its lease end."""
    return _claim(run_id, lease_ends_at__lt=timezone.now())


def renew(runs: Sequence[Run], **expected: Any) -> bool:
    """Extend the leases. False if some run is no longer ours, or not as expected."""
    return len(runs) == _update_ours(runs, expected, {"lease_ends_at": lease_end()})


def release(runs: Sequence[Run]) -> None:
    """Put runs that have no request out into the queue, as they were last stored."""
    queued = {"status": Status.QUEUED, "background": True, "lease_ends_at": None}
    # A run belongs in another queue if its configuration has changed provider.
    for provider in {run.provider for run in runs}:
        own = [run for run in runs if run.provider == provider]
        _update_ours(own, {}, {**queued, "provider": provider, "version": F("version") + 1})
    for run in runs:
        run.background = True
    cancelled = Run.objects.filter(pk__in=[run.pk for run in runs], cancel_requested=True)
    finish_all(cancelled, Termination.CANCELLED)


def carry_on(run: Run) -> None:
    _move(run, Status.RUNNING, lease_ends_at=lease_end())


def requeue(run: Run, delay: float = 0) -> None:
    card = {"digest": ""} if run.is_being_reworked else _NO_CARD
    not_before = timezone.now() + timedelta(seconds=delay) if delay else None
    lease = None if run.background else lease_end()
    _move(run, Status.QUEUED, lease_ends_at=lease, not_before=not_before, **card)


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


def _claim(run_id: int, **expected: Any) -> Run | None:
    run, lease = Run.objects.filter(pk=run_id), lease_end()
    claimed = {"status": Status.RUNNING, "lease_ends_at": lease, "version": F("version") + 1}
    # Writing first takes SQLite's lock at once. A transaction that reads first cannot wait for it.
    if not run.filter(**expected).update(**claimed):
        return None
    # Another lease means that this process has stalled, and another has claimed the run since.
    return next((each for each in run if each.lease_ends_at == lease), None)


def _update_ours(runs: Sequence[Run], expected: dict[str, Any], values: dict[str, Any]) -> int:
    by_version = defaultdict(list)
    for run in runs:
        by_version[run.version].append(run.pk)
    running = Run.objects.filter(status=Status.RUNNING, **expected)
    return sum(
        running.filter(pk__in=keys, version=v).update(**values) for v, keys in by_version.items()
    )


def _remember(run: Run, stored: dict[str, Any]) -> None:
    vars(run).update(stored)
    run.as_stored.update(stored)


def _ending(reason: Termination, explanation: str) -> dict[str, Any]:
    return {
        "termination_reason": reason,
        "explanation": explanation,
        "ended_at": timezone.now(),
        "lease_ends_at": None,
        "not_before": None,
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
    ours = {"pk": run.pk, "version": run.version}
    unless_cancelled = {"cancel_requested": False} if status in LIVE else {}
    with together() as events:
        if moved := Run.objects.filter(**ours, **unless_cancelled).update(**changed):
            events += filter(None, [*run.unsaved_events, event])
    if not moved:
        raise Ended(Termination.CANCELLED) if Run.objects.filter(**ours).exists() else Lost()
    _remember(run, changed | values)
    run.unsaved_events.clear()
