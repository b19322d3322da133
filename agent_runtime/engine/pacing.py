"""Finding the pace that a provider accepts, from its answers alone.

Slots rise with each quick answer and are halved by a slow one. A rate limit pauses all runs.
After it, requests are spaced at the rate that the provider has accepted, and slowly sped up.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from math import exp

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from agent_runtime.conf import settings
from agent_runtime.models import Pace
from agent_runtime.providers.aliases import get_alias

# Requests that leave at once. If they meet a rate limit, no more than these are refused.
BURST = 20
# A process that is late by up to this much may catch up.
CATCH_UP = timedelta(seconds=0.25)
# Seconds. The pause is our own where the provider names none. One that it names is cut short too,
# so that a wrong header or a replaced key does not stop every run for hours.
LONGEST_OWN_PAUSE, LONGEST_ASKED_PAUSE = 60, 600
# Fewer requests than this before a first refusal say nothing about the rate.
ENOUGH_TO_MEASURE = 10
# Seconds after which an accepted request counts only about a third in that measure.
MEMORY = 120
# A pace that has lasted that many requests may be nearly right, and is slowed at least that much.
LONG_STRETCH, SLOWDOWN = 15, 1.03
_ADJUSTED = [
    field.name for field in Pace._meta.fields if field.name not in ("provider", "message_due_at")
]


def pace_of(provider: str) -> Pace:
    """For reading. It is not stored until the provider is used."""
    return Pace.objects.filter(pk=provider).first() or _first_pace(provider)


def ensure_pace(provider: str) -> None:
    Pace.objects.bulk_create([_first_pace(provider)], ignore_conflicts=True)


@contextmanager
def locked_pace(provider: str) -> Iterator[Pace]:
    """Changes to it are stored at the end."""
    row = Pace.objects.filter(pk=provider)
    with transaction.atomic(savepoint=False):
        # Writing first takes the lock on every database.
        while not row.update(slots=F("slots")):
            ensure_pace(provider)
        pace = row.get()
        before = dict(vars(pace))
        pace.slots = min(pace.slots, _most_slots(provider))
        yield pace
        if changed := {n: vars(pace)[n] for n in _ADJUSTED if vars(pace)[n] != before[n]}:
            row.update(**changed)


def sendable(pace: Pace, in_flight: int) -> int:
    """How many requests may leave now."""
    if pace.wait:
        return 0
    late = min(timezone.now() - pace.next_send_at, CATCH_UP).total_seconds()
    due = 1 + int(late / pace.interval) if pace.interval else BURST
    return max(min(due, BURST, pace.slots - in_flight), 0)


def note_sent(pace: Pace, requests: int) -> None:
    now, interval = timezone.now(), pace.interval
    if pace.is_idle:
        pace.paused_until, pace.pauses, pace.pauses_in_a_row = None, 0, 0
    # What was accepted longer ago says less about the rate.
    kept = exp(-(now - pace.next_send_at).total_seconds() / MEMORY) if not interval else 1
    is_first_after_pause = pace.next_send_at == pace.paused_until
    if is_first_after_pause:
        # Most providers allow one large burst at first, which would make the rate look higher.
        kept = 0 if pace.pauses == 1 or pace.accepted_since_pause >= LONG_STRETCH else 0.8
        if pace.accepted_since_pause > 0:
            pace.pauses_in_a_row = 0
        pace.accepted_since_pause = 0
    # A request counts as accepted until it is refused.
    pace.accepted = pace.accepted * kept + requests
    pace.accepted_seconds = pace.accepted_seconds * kept + requests * interval
    pace.accepted_since_pause += requests
    start = max(pace.next_send_at, now - CATCH_UP) if interval else now
    # A microsecond early, so that it never equals the end of the pause again.
    pace.next_send_at = start + timedelta(seconds=requests * interval, microseconds=-1)


def note_served(pace: Pace, seconds: float) -> None:
    timeout = get_alias(pace.provider).timeout
    if seconds > timeout:
        note_overload(pace)
    elif seconds < timeout / 2:
        pace.slots = min(pace.slots + 1, _most_slots(pace.provider))


def note_overload(pace: Pace) -> None:
    pace.slots = max(pace.slots // 2, 1)


def note_refused(pace: Pace, sent_at: datetime, asked: float | None) -> None:
    """`asked` is the provider's Retry-After, in seconds."""
    now = timezone.now()
    # Requests that were out together lead to one pause.
    is_new = pace.paused_until is None or sent_at >= pace.paused_until
    if is_new:
        pace.refused_interval = pace.interval
        pace.pauses, pace.pauses_in_a_row = pace.pauses + 1, pace.pauses_in_a_row + 1
        note_overload(pace)
    # It doubles while refusals follow each other, even if the provider keeps asking for 0 seconds.
    own = (0.5 if asked is None else 0.025) * 2 ** min(pace.pauses_in_a_row, 12)
    pause = max(min(asked or 0, LONGEST_ASKED_PAUSE), min(own, LONGEST_OWN_PAUSE))
    until, so_far = now + timedelta(seconds=pause), max(pace.next_send_at, now)
    pace.accepted, pace.accepted_since_pause = pace.accepted - 1, pace.accepted_since_pause - 1
    pace.accepted_seconds += max((until - so_far).total_seconds(), 0)
    # The jitter keeps sites that share a key from all coming back at once.
    jitter = timedelta(seconds=random.uniform(0, min(pause / 20, 1)) * is_new)
    pace.paused_until = pace.next_send_at = max(until + jitter, so_far)
    pace.resumed_interval = _interval_after_refusal(pace)


def _interval_after_refusal(pace: Pace) -> float:
    if pace.accepted_since_pause < (1 if pace.pauses > 1 else ENOUGH_TO_MEASURE):
        return pace.refused_interval
    measured = pace.accepted_seconds / max(pace.accepted, 1)
    if pace.pauses == 1 or pace.accepted_since_pause < LONG_STRETCH:
        return measured
    # Providers round a pause up to whole seconds, so the real rate may be higher than measured.
    without_rounding = (pace.accepted_seconds - 1) / max(pace.accepted, 1)
    return max(pace.refused_interval * SLOWDOWN, without_rounding)


def _first_pace(provider: str) -> Pace:
    initial = get_alias(provider).initial_concurrency if provider in settings.PROVIDERS else BURST
    return Pace(provider=provider, slots=min(initial, _most_slots(provider)))


def _most_slots(provider: str) -> int:
    # A run whose provider is gone must still be claimed, to be ended with that reason.
    return get_alias(provider).concurrency if provider in settings.PROVIDERS else BURST
