"""Where a run executes: in this process, or on a worker."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from django.utils import translation

from agent_runtime.database import outside_transaction, primary
from agent_runtime.engine import transitions
from agent_runtime.engine.dispatch import dispatch, dispatch_on_commit
from agent_runtime.engine.driver import drive
from agent_runtime.engine.job import Job, job_for
from agent_runtime.models import Run
from agent_runtime.models.states import LIVE, Status


def execute_here(jobs: Sequence[Job[Any]]) -> None:
    """Execute runs that this process has stored as running."""

    def execute() -> None:
        drive(jobs)
        # Queued runs have held back while these took the provider's places.
        dispatch(jobs[0].run.provider)

    outside_transaction(execute)


def resume(job: Job[Any]) -> None:
    """Start whatever is due after a run's transition: the run itself, or its successor."""
    due = job if job.run.is_live else job.successor()
    if due is None or due.run.status != Status.QUEUED:
        return
    if due.run.background:
        dispatch_on_commit(due.run.provider)
    else:
        outside_transaction(partial(execute_queued, due.run.pk, due))


@primary()
def execute_queued(run_id: int, earlier: Job[Any] | None = None) -> None:
    """`earlier` is the run's job so far, if this process has it."""
    run = transitions.claim(run_id)
    if run is None:
        # A run that was cancelled while its message travelled has left a place free.
        ended = Run.objects.filter(pk=run_id).exclude(status__in=LIVE)
        if provider := ended.values_list("provider", flat=True).first():
            dispatch(provider)
        return
    job, provider = earlier.afresh(run) if earlier else job_for(run), run.provider
    with translation.override(run.language):
        drive([job])
    dispatch(provider)
    if not run.is_live:
        resume(job.afresh(run))
    job.report_progress()
