"""Takes claimed runs through their steps until each waits or ends.

Provider calls overlap on threads. All database work stays on the calling thread, so the runs
need one connection between them, share their queries, and work on a stock SQLite.
"""

import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from django.db import connection

from agent_runtime.conf import settings
from agent_runtime.database import OUTAGE_ERRORS
from agent_runtime.engine import pacing, steps, transitions
from agent_runtime.engine.admission import admit
from agent_runtime.engine.job import Job
from agent_runtime.engine.sending import InFlight
from agent_runtime.engine.steps import Answer, Step
from agent_runtime.engine.sweep import sweep_overdue
from agent_runtime.models import Pace
from agent_runtime.models.states import Ended, Termination
from agent_runtime.providers.errors import AccountError, RateLimited, TimedOut
from agent_runtime.providers.messages import Reply

# Seconds between attempts to send, while other processes hold the slots or the budget.
POLL = 0.1
# Seconds after a full burst, in which a refusal can still stop the next one.
BETWEEN_BURSTS = 0.02


class Driver:
    def __init__(self) -> None:
        # Prepared, and waiting to be sent.
        self.pending: list[Step] = []
        self.in_flight = InFlight()
        # The jobs that it has let go of. The caller empties this.
        self.done: list[Job[Any]] = []
        # The provider's pace, as last seen.
        self.pace: Pace | None = None
        # When a request last left, or an answer came.
        self.moved_at = time.monotonic()
        self._renewed_at = self._admit_at = self.moved_at

    @property
    def is_busy(self) -> bool:
        return bool(self.pending or self.in_flight)

    def add(self, jobs: Iterable[Job[Any]], delay: float = 0) -> None:
        unprepared = deque(jobs)
        while unprepared:
            # Reading many large records can take longer than a lease.
            self._renew_if_due(unprepared)
            job = unprepared.popleft()
            if step := steps.prepare(job):
                step.not_before += delay
                self.pending.append(step)
            else:
                self.done.append(job)
        # Records that have been paid for come first.
        self.pending.sort(key=lambda step: (not step.run.requests, step.run.position))
        self._admit_at = min(self._admit_at, time.monotonic() + max(delay, BETWEEN_BURSTS))

    def send_due(self) -> None:
        # A refusal must pause the provider before anything else leaves.
        if (now := time.monotonic()) < self._admit_at or self.in_flight.refused:
            return
        groups = defaultdict(list)
        for step in self.pending:
            if step.not_before <= now:
                groups[step.run.payer].append(step)
        is_full = self.pace and len(self.in_flight) >= self.pace.slots
        sent = 0 if is_full else sum(map(self._send, groups.values()))
        pause = BETWEEN_BURSTS if sent >= pacing.BURST else POLL * random.uniform(0.5, 1.5)
        if self.pace and (self.pace.wait or (sent and self.pace.interval)):
            pause = min(self.pace.wait, 1)
        self._admit_at = time.monotonic() + (pause if self.pending else 0)

    def take_answers(self, longest_wait: float) -> None:
        """Wait until there is something to do, and conclude the steps that have their answers."""
        timeout = min(longest_wait, _renewal_interval())
        if self.pending:
            timeout = min(timeout, max(self._admit_at - time.monotonic(), 0))
        if connection.settings_dict["OPTIONS"].get("pool") and not connection.in_atomic_block:
            # Back to the pool, since an answer can take minutes.
            connection.close()
        if answers := self.in_flight.answers(timeout):
            self._conclude(answers)
        if self._renew_if_due() and self.pending:
            # The reservations that we wait for may belong to a process that has died.
            sweep_overdue()

    def end(self, step: Step, ended: Ended) -> None:
        self.pending.remove(step)
        steps.end(step.job, ended)
        self.done.append(step.job)

    def release(self, unsent: list[Step]) -> None:
        """Leave these to the queue."""
        if unsent:
            transitions.release([step.run for step in unsent])
            self.pending = [step for step in self.pending if step not in unsent]
            self.done += [step.job for step in unsent]

    @contextmanager
    def keeping_leases(self) -> Iterator[None]:
        """For work that may stall, such as sending mail, while answers are on their way."""
        runs, has_ended = [step.run for step in self.in_flight.steps], threading.Event()

        def renew() -> None:
            with closing(connection):
                while not has_ended.wait(_renewal_interval()):
                    transitions.renew(runs)

        if runs:
            threading.Thread(target=renew, name="agent-leases", daemon=True).start()
        try:
            yield
        finally:
            has_ended.set()

    def _renew_if_due(self, unprepared: Iterable[Job[Any]] = ()) -> bool:
        if time.monotonic() - self._renewed_at < _renewal_interval():
            return False
        self._renewed_at = time.monotonic()
        jobs = [*unprepared, *(step.job for step in (*self.pending, *self.in_flight.steps))]
        transitions.renew([job.run for job in jobs])
        return True

    def _send(self, group: list[Step]) -> int:
        admission = admit(group)
        self.pace = admission.pace
        for step in admission.admitted:
            self.pending.remove(step)
            self.in_flight.send(step)
            self.moved_at = time.monotonic()
        for step, ended in admission.ended:
            self.end(step, ended)
        if admission.over_budget:
            step, ended = admission.over_budget
            self._stop_unstarted(step, ended.explanation)
        return len(admission.admitted)

    def _stop_unstarted(self, cause: Step, explanation: str) -> None:
        cause.job.stop_related(explanation)
        for step in list(self.pending):
            run = step.run
            is_started = run.requests or run.failed_attempts
            if run.payer == cause.run.payer and not is_started:
                run.transcript = []
                self.end(step, Ended(Termination.NEVER_STARTED, explanation))

    def _conclude(self, answers: list[Answer]) -> None:
        savepoints = [answer.step.job.savepoint() for answer in answers]
        try:
            # First, so that other processes pause as early as possible.
            self._adjust_pace(answers)
            going_on = dict(steps.conclude(answers))
        except OUTAGE_ERRORS:
            # They are paid for, so they are kept until the database is back.
            for roll_back in savepoints:
                roll_back()
            self.in_flight.put_back(answers)
            raise
        self.moved_at = self._admit_at = time.monotonic()
        for answer in answers:
            step = answer.step
            if step in going_on:
                self.add([step.job.afresh(step.run)], going_on[step])
            else:
                self.done.append(step.job)
            if isinstance(answer.result, AccountError):
                self._stop_unstarted(step, str(answer.result))

    def _adjust_pace(self, answers: list[Answer]) -> None:
        by_provider = defaultdict(list)
        for answer in answers:
            by_provider[answer.step.run.provider].append(answer)
        for provider, own in by_provider.items():
            with pacing.locked_pace(provider) as self.pace:
                for answer in own:
                    if isinstance(answer.result, Reply):
                        pacing.note_served(self.pace, answer.seconds)
                    elif isinstance(answer.result, RateLimited):
                        pacing.note_refused(self.pace, answer.sent_at, answer.result.retry_after)
                    elif isinstance(answer.result, TimedOut):
                        pacing.note_overload(self.pace)


def _renewal_interval() -> float:
    return settings.LEASE.total_seconds() / 3
