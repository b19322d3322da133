"""Working through one provider's queue. Every runner does it this way."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from django.db import connection
from django.db.models import Count, Min, Q
from django.utils import timezone

from agent_runtime.database import despite_outage, primary
from agent_runtime.engine import pacing, transitions
from agent_runtime.engine.driver import Driver
from agent_runtime.engine.job import Job, job_for
from agent_runtime.engine.runner import wake
from agent_runtime.engine.scheduling import resume
from agent_runtime.models import Pace, Run
from agent_runtime.models.states import Status

# Seconds between looks at the queue.
POLL = 0.25
LONGEST_POLL = 5
# Runs are claimed only if they can be sent within this many seconds, and else given back.
LOOK_AHEAD = 2
LONGEST_HOLD = 5
# A little more than a burst, so that a full one is always prepared.
CLAIMED_AT_ONCE = pacing.BURST + 5


class Worker:
    def __init__(self, provider: str) -> None:
        self.provider = provider
        self.driver = Driver()
        self._claim_at = 0.0

    @primary()
    def work(self, goes_on: Callable[[], bool] = lambda: True) -> None:
        """Until it has nothing in hand, or is told to stop. Then call `land()`."""
        try:
            self._work(goes_on)
        except Exception:
            # The answers on their way are paid for, whatever has gone wrong here.
            if self.driver.is_busy and not connection.in_atomic_block:
                self.land()
            raise

    def _work(self, goes_on: Callable[[], bool]) -> None:
        driver = self.driver
        while goes_on():
            # Those that are prepared leave first, so that no slot is empty while we claim.
            driver.send_due()
            has_claimed = self._claim()
            driver.send_due()
            self._release_held()
            self._report()
            if driver.is_busy:
                self._take_answers()
            elif not has_claimed:
                return

    @primary()
    def land(self, until_left: int = 0) -> None:
        """Send nothing more, and take the answers that are on their way."""
        despite_outage(partial(self._land, until_left))

    def _land(self, until_left: int) -> None:
        while True:
            self.driver.release(self.driver.pending)
            self._report()
            if len(self.driver.in_flight) <= until_left:
                return
            self._take_answers()

    def _take_answers(self) -> None:
        in_flight = len(self.driver.in_flight)
        self.driver.take_answers(POLL)
        if len(self.driver.in_flight) < in_flight:
            self._claim_at = 0

    def _claim(self) -> bool:
        if time.monotonic() < self._claim_at and self.driver.is_busy:
            return False
        with pacing.locked_pace(self.provider) as pace:
            wanted = self._wanted(pace)
            runs = transitions.claim_next(self.provider, wanted) if wanted > 0 else []
        self._claim_at = time.monotonic() + (0 if len(runs) == CLAIMED_AT_ONCE else POLL)
        jobs = list(map(job_for, runs))
        for alike in _grouped(jobs, lambda run: run.payer):
            # Whatever fails here fails again for its own run, which is then ended.
            with suppress(Exception):
                alike[0].load_together(alike)
        self.driver.add(jobs)
        # Their configuration has changed provider since they were queued.
        self.driver.release([s for s in self.driver.pending if s.run.provider != self.provider])
        return bool(jobs)

    def _wanted(self, pace: Pace) -> int:
        """How many runs to claim now."""
        if pace.wait > LOOK_AHEAD:
            return 0
        # Runs that wait for a retry keep their slot, so that an outage draws no others in.
        takes_a_slot = Q(status=Status.RUNNING) | Q(not_before__gt=timezone.now())
        # With the provider in the WHERE clause, PostgreSQL would read its whole queue.
        ours = Q(provider=self.provider)
        taken = Run.objects.filter(takes_a_slot).aggregate(
            total=Count("pk", filter=ours),
            by_callers=Count("pk", filter=ours & Q(background=False)),
        )
        # A few are prepared ahead, to leave as soon as a slot falls free. They would always beat
        # a synchronous caller to it.
        ahead = 0 if taken["by_callers"] else len(self.driver.in_flight) // 4
        wanted: int = min(pace.slots + ahead - taken["total"], CLAIMED_AT_ONCE)
        if pace.interval:
            return min(wanted, 1 + int(LOOK_AHEAD / pace.interval) - len(self.driver.pending))
        return wanted

    def _release_held(self) -> None:
        """Runs that cannot be sent soon wait in the queue, where they hold no slot."""
        driver, now = self.driver, time.monotonic()
        is_paused = driver.pace and driver.pace.wait > LOOK_AHEAD
        driver.release(
            [s for s in driver.pending if is_paused or now - s.not_before > LONGEST_HOLD]
        )

    def _report(self) -> None:
        done, self.driver.done = self.driver.done, []
        for job in done:
            if not job.run.is_live:
                resume(job)
            elif job.run.provider != self.provider:
                wake(job.run.provider)
        for alike in _grouped(done, lambda run: None):
            with self.driver.keeping_leases():
                alike[0].report_progress(alike)


def next_look(provider: str) -> float | None:
    """Seconds until the queue is worth another look. None if it is empty."""
    queued = Run.objects.filter(status=Status.QUEUED, provider=provider, background=True)
    if not queued.exists():
        return None
    if (pause := pacing.pace_of(provider).wait) > LOOK_AHEAD:
        return pause - LOOK_AHEAD / 2
    now = timezone.now()
    retry = queued.filter(not_before__gt=now).aggregate(at=Min("not_before"))["at"]
    return min((retry - now).total_seconds(), LONGEST_POLL) if retry else 1


def _grouped(jobs: Iterable[Job[Any]], key: Callable[[Run], Any]) -> Iterable[list[Job[Any]]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[type(job), key(job.run)].append(job)
    return groups.values()
