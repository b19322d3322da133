"""Takes claimed runs through their steps until each waits or ends.

Provider calls overlap on threads. All database work stays on the calling thread, so a batch
needs one connection and works on a stock SQLite.
"""

import os
import random
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache

from django.db import connection
from django.utils.translation import gettext

from agent_runtime.budgets.reservations import Reservations, reservations
from agent_runtime.budgets.room import OverBudget, OverRootLimit
from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.providers.errors import AccountError
from agent_runtime.records.access import Access
from agent_runtime.runs import dispatch, steps, transitions
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.rework import end_or_restore
from agent_runtime.runs.states import Ended, Role, Status, Termination
from agent_runtime.runs.steps import Answer, Step
from agent_runtime.runs.sweep import sweep_overdue
from agent_runtime.runs.transitions import Lost

# Seconds between looks at other runs' reservations, in a request and on a worker.
POLL = 0.05
WORKER_POLL = 1.0
LONGEST_WAIT_FOR_ROOM = 300
# Far above what the providers' concurrency limits let through.
MOST_THREADS = 2000


def drive(runs: Sequence[Run | ActiveRun], access: Access | None = None) -> None:
    """The runs must share a requester and a configuration. They are admitted in order."""
    _Driver(_threads(os.getpid())).drive(runs, access)


@cache
def _threads(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork. It grows on demand."""
    return ThreadPoolExecutor(MOST_THREADS, thread_name_prefix="agent-send")


class _Driver:
    def __init__(self, threads: ThreadPoolExecutor) -> None:
        self.threads = threads
        self.pending: list[Step] = []
        self.in_flight: dict[Future[Answer], Step] = {}
        self.beat = settings.LEASE.total_seconds() / 3
        self.renewed_at = self.moved_at = time.monotonic()

    def drive(self, runs: Sequence[Run | ActiveRun], access: Access | None) -> None:
        for each in runs:
            run, active = (each, None) if isinstance(each, Run) else (each.run, each)
            with suppress(Lost):
                self._queue(steps.prepare(run, active, access))
        while self.pending or self.in_flight:
            self._admit()
            for future in self._wait():
                with suppress(Lost):
                    self._conclude(self.in_flight.pop(future), future.result())
            self._keep_leases()

    def _queue(self, step: Step | None, delay: float = 0) -> None:
        if step:
            step.not_before = time.monotonic() + delay
            self.pending.append(step)
            # Records that have been paid for come first.
            self.pending.sort(key=lambda each: (not each.run.requests, each.run.position))

    def _admit(self) -> None:
        due = [step for step in self.pending if step.not_before <= time.monotonic()]
        if not due:
            return
        admitted = []
        with reservations(due[0].run, due[0].active.configuration) as room:
            for step in due:
                # A refusal earlier in this loop may have ended it.
                if step.run.status != Status.RUNNING:
                    continue
                with suppress(Lost):
                    try:
                        if (reserved := self._reserve(room, step)) is None:
                            break
                        admitted.append(reserved)
                    except Ended as ended:
                        self._end(step.run, ended)
                self._drop(step.run)
        for step in admitted:
            self.in_flight[self.threads.submit(steps.send, step)] = step
            self.moved_at = time.monotonic()
        for step in [step for step in self.pending if step.run.background]:
            self._hand_back(step.run, WORKER_POLL * random.uniform(0.5, 1.5))

    def _reserve(self, room: Reservations, step: Step) -> Step | None:
        try:
            request = room.reserve(step.run, step.request, step.input_tokens)
        except OverBudget as refusal:
            # Dropping the tools' schemas may leave room for a last word.
            may_wrap_up = step.run.role in (Role.AGENT, Role.EXECUTOR) and step.request.tools
            if isinstance(refusal, OverRootLimit) and may_wrap_up:
                return self._reserve(room, step.as_wrap_up())
            raise Ended(Termination.BUDGET_EXHAUSTED, str(refusal)) from refusal
        if request is not None:
            step.request = request
            return step
        if time.monotonic() - self.moved_at > LONGEST_WAIT_FOR_ROOM:
            raise Ended(Termination.FAILED, gettext("Other runs kept the provider busy too long."))
        return None

    def _end(self, run: Run, ended: Ended) -> None:
        end_or_restore(run, ended)
        # A root limit is this run's own. A budget would refuse the rest as well.
        if type(ended.__cause__) is OverBudget:
            self._stop_batch(run, ended.explanation)

    def _stop_batch(self, cause: Run, explanation: str) -> None:
        if cause.batch_id and cause.background and not cause.proposal:
            transitions.stop_batch(cause, explanation)
        for run in [step.run for step in self.pending]:
            if run is not cause and not (run.requests or run.failed_attempts):
                self._drop(run)
                with suppress(Lost):
                    run.transcript = []
                    transitions.finish(run, Termination.NEVER_STARTED, explanation)

    def _drop(self, run: Run) -> None:
        self.pending = [step for step in self.pending if step.run is not run]

    def _hand_back(self, run: Run, delay: float) -> None:
        """A worker does not sleep: the broker holds the run meanwhile."""
        self._drop(run)
        with suppress(Lost):
            try:
                transitions.requeue(run, delay=delay)
            except Ended as ended:
                transitions.finish(run, ended.reason)
            else:
                dispatch.publish([run.pk], delay)

    def _wait(self) -> set[Future[Answer]]:
        timeout = min(self.beat, POLL * random.uniform(0.5, 1.5)) if self.pending else self.beat
        if not self.in_flight:
            if self.pending:
                time.sleep(timeout)
            return set()
        if connection.settings_dict["OPTIONS"].get("pool") and not connection.in_atomic_block:
            # Back to the pool, so that 100 requests in flight do not hold 100 connections.
            connection.close()
        return wait(self.in_flight, timeout, FIRST_COMPLETED).done

    def _conclude(self, step: Step, answer: Answer) -> None:
        run = step.run
        delay = steps.conclude(step, answer)
        self.moved_at = time.monotonic()
        if isinstance(answer.result, AccountError):
            self._stop_batch(run, str(answer.result))
        if delay and run.background:
            self._hand_back(run, delay)
        elif delay is not None:
            self._queue(steps.prepare(run, access=step.active.gate.access), delay)

    def _keep_leases(self) -> None:
        if time.monotonic() - self.renewed_at < self.beat:
            return
        self.renewed_at = time.monotonic()
        transitions.renew(step.run for step in (*self.pending, *self.in_flight.values()))
        if self.pending:
            # The reservations that we wait for may belong to a process that has died.
            sweep_overdue()
