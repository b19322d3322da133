"""Executing runs in the process that has started them, or leaving them to the queue."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.utils.translation import gettext

from agent_runtime.database import outside_transaction
from agent_runtime.engine import transitions
from agent_runtime.engine.driver import Driver
from agent_runtime.engine.job import Job
from agent_runtime.engine.retries import LONGEST_WAIT
from agent_runtime.engine.runner import wake
from agent_runtime.models.states import Ended, Status, Termination

# A caller sits out a rate limit of a minute or two. Beyond these bounds, the queue takes over.
LONGEST_PAUSE = 120
MOST_PAUSES_IN_A_ROW = 5
LONGEST_STANDSTILL = 300


def execute_here(jobs: Sequence[Job[Any]]) -> None:
    """Execute runs that this process has stored as running."""
    outside_transaction(partial(_drive, jobs))


def resume(job: Job[Any]) -> None:
    """Start whatever is due after a run's transition: the run itself, or its successor."""
    due = job if job.run.is_live else job.successor()
    if due is None or due.run.status != Status.QUEUED:
        return
    if due.run.background:
        wake(due.run.provider)
    else:
        outside_transaction(partial(_claim_and_drive, due))


def _claim_and_drive(earlier: Job[Any]) -> None:
    if run := transitions.claim(earlier.run.pk):
        _drive([job := earlier.afresh(run)])
        if not run.is_live:
            resume(job.afresh(run))


def _drive(jobs: Sequence[Job[Any]]) -> None:
    driver = Driver()
    driver.add(jobs)
    while driver.is_busy:
        driver.send_due()
        _stop_waiting(driver)
        if driver.is_busy:
            driver.take_answers(longest_wait=60)


def _stop_waiting(driver: Driver) -> None:
    if not (driver.pending and (pace := driver.pace)):
        return
    is_stuck = time.monotonic() - driver.moved_at > LONGEST_STANDSTILL
    for step in [step for step in driver.pending if not step.job.is_patient]:
        if is_stuck or pace.wait > LONGEST_WAIT[False]:
            message = gettext("The provider is busy with other runs. Try again later.")
            driver.end(step, Ended(Termination.FAILED, message))
    if (
        is_stuck
        or pace.wait > LONGEST_PAUSE
        or (pace.wait and pace.pauses_in_a_row >= MOST_PAUSES_IN_A_ROW)
    ):
        driver.release([step for step in driver.pending if step.job.is_patient])
        wake(pace.provider)
