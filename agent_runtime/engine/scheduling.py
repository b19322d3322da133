"""Executing runs in the process that has started them, or leaving them to the queue."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.utils import translation
from django.utils.translation import gettext

from agent_runtime.database import despite_outage, outside_transaction
from agent_runtime.engine import pacing, steps, transitions
from agent_runtime.engine.driver import Driver
from agent_runtime.engine.job import Job
from agent_runtime.engine.retries import LONGEST_WAIT
from agent_runtime.engine.runner import wake
from agent_runtime.models.states import Ended, Status, Termination

# A caller sits out a rate limit of a minute or two. Beyond these bounds, the queue takes over.
LONGEST_PAUSE = 120
MOST_PAUSES_IN_A_ROW = 5
LONGEST_STANDSTILL = 300
# Seconds for which a job that is not patient waits to be sent.
LONGEST_IMPATIENT_WAIT = LONGEST_WAIT[False]


def execute_here(jobs: Sequence[Job[Any]]) -> None:
    """Execute runs that this process has stored as running."""
    outside_transaction(partial(_drive, jobs))


def resume(job: Job[Any]) -> None:
    """Start whatever is due after a run's transition: the run itself, or its successor."""
    due = job if job.run.is_live else job.successor()
    if due is None or due.run.status != Status.QUEUED:
        return
    if not due.run.background:
        outside_transaction(partial(_claim_and_drive, due))
    elif due.is_patient or pacing.pace_of(due.run.provider).wait <= LONGEST_IMPATIENT_WAIT:
        wake(due.run.provider)
    else:
        with translation.override(due.run.language):
            steps.end(due, _provider_is_busy())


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
            despite_outage(partial(driver.take_answers, longest_wait=60))


def _stop_waiting(driver: Driver) -> None:
    if not (driver.pending and (pace := driver.pace)):
        return
    now = time.monotonic()
    for step in [step for step in driver.pending if not step.job.is_patient]:
        if max(now - step.not_before, pace.wait) > LONGEST_IMPATIENT_WAIT:
            driver.end(step, _provider_is_busy())
    patient = [step for step in driver.pending if step.job.is_patient]
    if patient and (
        now - driver.moved_at > LONGEST_STANDSTILL
        or pace.wait > LONGEST_PAUSE
        or (pace.wait and pace.pauses_in_a_row >= MOST_PAUSES_IN_A_ROW)
    ):
        driver.release(patient)
        wake(pace.provider)


def _provider_is_busy() -> Ended:
    message = gettext("The provider is busy with other runs. Try again later.")
    return Ended(Termination.FAILED, message)
