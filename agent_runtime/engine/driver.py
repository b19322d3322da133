"""Takes claimed runs through their steps until each waits or ends.

Provider calls overlap on threads. All database work stays on the calling thread, so the runs
need one connection between them, share their queries, and work on a stock SQLite.
"""

import os
import random
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from typing import Any

from django.db import connection
from django.utils.translation import gettext

from agent_runtime.budgets.reservations import Reservations, reservations
from agent_runtime.budgets.room import OverBudget, OverRootLimit
from agent_runtime.conf import settings
from agent_runtime.engine import dispatch, steps, transitions
from agent_runtime.engine.job import Job
from agent_runtime.engine.steps import Answer, Step
from agent_runtime.engine.sweep import sweep_overdue
from agent_runtime.engine.transitions import Lost
from agent_runtime.models import Reservation
from agent_runtime.models.states import Ended, Status, Termination
from agent_runtime.providers.errors import AccountError

# Seconds between attempts to reserve, in a request and on a worker.
POLL = 0.05
WORKER_POLL = 1.0
LONGEST_WAIT_FOR_ROOM = 300
# Seconds to wait after one answer for others, which then share its queries.
GATHER = 0.005
# Far above what the providers' concurrency limits let through.
MOST_THREADS = 2000


def drive(jobs: Sequence[Job[Any]]) -> None:
    """The runs must share a requester and a configuration. They start in order."""
    _Driver(_threads(os.getpid())).drive(jobs)


@cache
def _threads(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork. It grows on demand."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="agent-send")


class _Driver:
    def __init__(self, threads: ThreadPoolExecutor) -> None:
        self.threads = threads
        self.pending: list[Step] = []
        self.in_flight: dict[Future[Answer], Step] = {}
        self.renewal_interval = settings.LEASE.total_seconds() / 3
        self.renewed_at = self.moved_at = time.monotonic()

    def drive(self, jobs: Sequence[Job[Any]]) -> None:
        for job in jobs:
            self._prepare(job)
        while self.pending or self.in_flight:
            self._admit()
            if answers := self._wait():
                self._conclude(answers)
            self._keep_leases()

    def _prepare(self, job: Job[Any], delay: float = 0) -> None:
        with suppress(Lost):
            if step := steps.prepare(job):
                step.not_before = time.monotonic() + delay
                self.pending.append(step)
                # Records that have been paid for come first.
                self.pending.sort(key=lambda each: (not each.run.requests, each.run.position))

    def _admit(self) -> None:
        if not (due := [step for step in self.pending if step.not_before <= time.monotonic()]):
            return
        with reservations(due[0].run, due[0].job.configuration) as room:
            admitted = self._still_ours(self._fitting(room, due))
            Reservation.objects.bulk_create(filter(None, (s.reservation for s in admitted)))
        for step in admitted:
            self.in_flight[self.threads.submit(steps.send, step)] = step
            self.moved_at = time.monotonic()
        for step in [step for step in self.pending if step.run.background]:
            self.pending.remove(step)
            self._hand_back(step.job, WORKER_POLL * random.uniform(0.5, 1.5))

    def _fitting(self, room: Reservations, due: list[Step]) -> list[Step]:
        """Takes off `pending` the steps that can be sent now, and ends those that never can."""
        fitting = []
        # A refusal on the way ends the runs that have not started.
        for step in (step for step in due if step.run.status == Status.RUNNING):
            try:
                if not self._reserve(room, step):
                    break
                fitting.append(step)
                self.pending.remove(step)
            except Ended as ended:
                self.pending.remove(step)
                self._end(step.job, ended)
                # A root limit is this run's own. A budget would refuse the rest as well.
                if type(ended.__cause__) is OverBudget:
                    self._stop_rest(step.job, ended.explanation)
        return fitting

    def _reserve(self, room: Reservations, step: Step) -> bool:
        try:
            reserved = room.reserve(step.run, step.request, step.input_tokens)
        except OverBudget as refusal:
            if isinstance(refusal, OverRootLimit) and (last := step.job.wrap_up(step.request)):
                (step.request, step.input_tokens), step.is_wrap_up = last, True
                return self._reserve(room, step)
            raise Ended(Termination.BUDGET_EXHAUSTED, str(refusal)) from refusal
        if reserved:
            step.request, step.reservation = reserved
        elif time.monotonic() - self.moved_at > LONGEST_WAIT_FOR_ROOM:
            raise Ended(Termination.FAILED, gettext("Other runs kept the provider busy too long."))
        return bool(reserved)

    def _still_ours(self, fitting: list[Step]) -> list[Step]:
        """Nothing is sent for a run that has been cancelled or taken over meanwhile."""
        if transitions.renew([step.run for step in fitting], cancel_requested=False):
            return fitting
        ours = [step for step in fitting if transitions.renew([step.run], cancel_requested=False)]
        for step in fitting:
            if step not in ours:
                self._end(step.job, Ended(Termination.CANCELLED))
        return ours

    def _end(self, job: Job[Any], ended: Ended) -> None:
        with suppress(Lost):
            job.end(ended)

    def _stop_rest(self, cause: Job[Any], explanation: str) -> None:
        cause.stop_related(explanation)
        for step in [s for s in self.pending if not (s.run.requests or s.run.failed_attempts)]:
            self.pending.remove(step)
            step.run.transcript = []
            self._end(step.job, Ended(Termination.NEVER_STARTED, explanation))

    def _hand_back(self, job: Job[Any], delay: float) -> None:
        """A worker does not sleep: the broker holds the run meanwhile."""
        with suppress(Lost):
            try:
                transitions.requeue(job.run, delay=delay)
            except Ended as ended:
                job.end(ended)
            else:
                dispatch.publish([job.run.pk], delay)

    def _wait(self) -> list[Answer]:
        timeout = self.renewal_interval
        if self.pending:
            timeout = min(timeout, POLL * random.uniform(0.5, 1.5))
        if not self.in_flight:
            time.sleep(timeout if self.pending else 0)
            return []
        if connection.settings_dict["OPTIONS"].get("pool") and not connection.in_atomic_block:
            # Back to the pool, so that 100 requests in flight do not hold 100 connections.
            connection.close()
        if wait(self.in_flight, timeout, FIRST_COMPLETED).done:
            wait(self.in_flight, GATHER)
        done = [future for future in self.in_flight if future.done()]
        for future in done:
            del self.in_flight[future]
        return [future.result() for future in done]

    def _conclude(self, answers: list[Answer]) -> None:
        going_on = steps.conclude(answers)
        self.moved_at = time.monotonic()
        for answer in answers:
            if isinstance(answer.result, AccountError):
                self._stop_rest(answer.step.job, str(answer.result))
        for step, delay in going_on:
            if delay and step.run.background:
                self._hand_back(step.job, delay)
            else:
                self._prepare(step.job.afresh(step.run), delay)

    def _keep_leases(self) -> None:
        if time.monotonic() - self.renewed_at < self.renewal_interval:
            return
        self.renewed_at = time.monotonic()
        transitions.renew([step.run for step in (*self.pending, *self.in_flight.values())])
        if self.pending:
            # The reservations that we wait for may belong to a process that has died.
            sweep_overdue()
