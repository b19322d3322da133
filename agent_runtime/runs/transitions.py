"""Every change of a stored run's status.

Each is one conditional UPDATE that names the state it starts from. No row updated means that
someone else got there first.

    queued -> running -> waiting -> running -> ...
    any of those -> completed | failed | cancelled
"""

import hashlib
import json
from collections.abc import Iterable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial, reduce
from operator import or_
from typing import Any

from django.contrib.auth import get_user_model
from django.db import transaction
from django.db.models import BigIntegerField, F, Q, QuerySet
from django.utils import timezone

from agent_runtime import signals
from agent_runtime.conf import settings
from agent_runtime.models import Event, Run
from agent_runtime.runs.states import LIVE, Ended, Status, Termination, Written
from agent_runtime.statements import fetch, insert, update
from agent_runtime.users import User

# Seconds by which a delayed message may arrive early.
CLOCK_SKEW = 1

_COLUMNS = [field.attname for field in Run._meta.concrete_fields]
_NO_CARD: dict[str, Any] = {"digest": "", "proposal": {}}


class Lost(Exception):
    """The run has moved on since it was read."""


def lease_end() -> datetime:
    return timezone.now() + settings.LEASE


def claim(run_id: int) -> Run | None:
    """Take a queued run. A second delivery gets None, also while the run is backing off."""
    due = message_lost_at(CLOCK_SKEW)
    claim_queued = partial(_claim, run_id, status=Status.QUEUED)
    return claim_queued(deadline__lte=due) or claim_queued(deadline=None)


def claim_card(run_id: int, digest: str) -> Run | None:
    """Take a waiting run for a verdict. Rolling the transaction back returns the card."""
    return _claim(run_id, status=Status.WAITING, digest=digest, deadline__gt=timezone.now())


def renew(runs: Iterable[Run]) -> None:
    """By version, or a late worker would keep its dead successor's lease alive."""
    if ours := [Q(pk=run.pk, version=run.version) for run in runs]:
        Run.objects.filter(reduce(or_, ours), status=Status.RUNNING).update(deadline=lease_end())


def reserve(run: Run, tokens: int, cost: Decimal | None) -> None:
    _move(run, Status.RUNNING, reserved_tokens=tokens, reserved_cost=cost, deadline=lease_end())


def carry_on(run: Run) -> None:
    _move(run, Status.RUNNING, deadline=lease_end())


def requeue(run: Run, *, delay: float | None = None) -> None:
    """Hand the run back. With `delay`, it keeps its place among those sent to the workers."""
    deadline = None if run.background else lease_end()
    if delay is not None:
        deadline = message_lost_at(delay)
    proposal = run.proposal if run.is_being_reworked else {}
    _move(run, Status.QUEUED, deadline=deadline, digest="", proposal=proposal)


def message_lost_at(delay: float = 0) -> datetime:
    return lease_end() + settings.LEASE + timedelta(seconds=delay)


def suspend(run: Run, proposal: dict[str, Any], kind: Event.Kind = Event.Kind.SUSPENDED) -> None:
    # The version makes each card's digest its own, even if it repeats an earlier card.
    signed = [run.pk, run.version, run.transcript[-1], proposal]
    digest = hashlib.sha256(json.dumps(signed, sort_keys=True).encode()).hexdigest()
    expiry = timezone.now() + settings.PROPOSAL_LIFETIME
    _move(run, Status.WAITING, event=kind, proposal=proposal, digest=digest, deadline=expiry)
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
            stopped = finish_all(run, reason) or run.filter(status=Status.RUNNING).update(
                cancel_requested=True
            )
            if stopped:
                stub = Run(pk=run_id)
                stub.log(Event.Kind.STOPPED, actor, reason=reason)
                insert(stub.unsaved_events)
                return True
        # It may have stopped running between the two updates.
        if not run.filter(status__in=LIVE).exists():
            return False


def stop_batch(run: Run, explanation: str) -> None:
    """Keep the queued rest of the run's batch from starting."""
    rest = Run.objects.filter(batch_id=run.batch_id, status=Status.QUEUED, rounds=0)
    finish_all(rest, Termination.NEVER_STARTED, explanation)


def claim_undo(run_id: int) -> Run | None:
    """Mark the run's writes as undone. Only one of two racing calls gets the run."""
    run = Run.objects.filter(pk=run_id)
    standing = run.filter(written__in=(Written.APPLIED, Written.EDITED))
    return run.get() if standing.update(written=Written.UNDONE) else None


def _claim(run_id: int, **expected: Any) -> Run | None:
    if not 0 < int(run_id) <= BigIntegerField.MAX_BIGINT:
        return None
    claimed = {"status": Status.RUNNING, "deadline": lease_end()}
    # Writing first takes SQLite's lock at once. A transaction that reads first cannot wait for it.
    if not update(Run, {"id": run_id, **expected}, claimed, add={"version": 1}):
        return None
    run = fetch(Run, run_id)
    # By its lease, or a process that stalled just now would read its successor's claim.
    if run is None or run.deadline != claimed["deadline"]:
        return None
    if run.requester_id is not None:
        run.requester = fetch(get_user_model(), run.requester_id)
    return run


def _ending(reason: Termination, explanation: str) -> dict[str, Any]:
    return {
        "termination_reason": reason,
        "explanation": explanation,
        "ended_at": timezone.now(),
        "deadline": None,
        "open_key": None,
        **_NO_CARD,
    }


def _move(run: Run, status: Status, event: Event.Kind | None = None, **values: Any) -> None:
    """Store the new status with all that has changed on `run`, and its noted events."""
    values.update(status=status, version=run.version + 1)
    state = {name: vars(run)[name] for name in _COLUMNS if name in vars(run)}
    changed = {
        name: value
        for name, value in (state | values).items()
        if name not in run.as_stored or run.as_stored[name] != value
    }
    ours = {"id": run.pk, "version": run.version, "status": run.status}
    with transaction.atomic(savepoint=False):
        moved = update(
            Run, {**ours, "cancel_requested": False} if status in LIVE else ours, changed
        )
        if moved and event:
            run.log(event)
        if moved:
            insert(run.unsaved_events)
    if not moved:
        raise Ended(Termination.CANCELLED) if Run.objects.filter(**ours).exists() else Lost()
    vars(run).update(values)
    run.as_stored.update(changed)
    run.unsaved_events.clear()
