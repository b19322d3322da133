"""Where a run executes: in this process, or on a worker."""

from collections.abc import Callable, Sequence
from functools import partial

from django.db import connection, transaction
from django.utils import translation

from agent_runtime import signals
from agent_runtime.coordinator.handover import hand_over
from agent_runtime.models import Run
from agent_runtime.records.access import Access
from agent_runtime.runs import transitions
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.dispatch import dispatch, dispatch_on_commit
from agent_runtime.runs.driver import drive
from agent_runtime.runs.states import LIVE, Role, Status


def execute_here(runs: Sequence[ActiveRun]) -> None:
    """Execute runs that this process has stored as running."""

    def execute() -> None:
        drive(runs)
        # Queued runs held back for these.
        dispatch(runs[0].run.provider)

    outside_transaction(execute)


def resume(run: Run, access: Access | None = None) -> None:
    """Start whatever is due after a run's transition. `access` is the requester's, if at hand."""
    due = hand_over(run) if run.role == Role.PLANNER and not run.is_live else run
    if due is None or due.status != Status.QUEUED:
        return
    if due.background:
        dispatch_on_commit(due.provider)
    else:
        outside_transaction(partial(execute_queued, due.pk, access))


def execute_queued(run_id: int, access: Access | None = None) -> None:
    run = transitions.claim(run_id)
    if run is None:
        # A run that was cancelled while its message travelled has left a place free.
        ended = Run.objects.filter(pk=run_id).exclude(status__in=LIVE)
        if provider := ended.values_list("provider", flat=True).first():
            dispatch(provider)
        return
    provider = run.provider
    with translation.override(run.language):
        drive([run], access)
    dispatch(provider)
    if run.role == Role.PLANNER and not run.is_live:
        resume(run, access)
    if run.background and run.batch_id:
        signals.batch_progressed.send_robust(sender=Run, batch_id=run.batch_id)


def outside_transaction(work: Callable[[], object]) -> None:
    """Do it now, or after the caller's commit: a rollback must not erase what was spent."""
    if connection.in_atomic_block:
        try:
            # Unlike `on_commit`, this sees through the transaction that wraps a TestCase.
            with transaction.atomic(durable=True):
                pass
        except RuntimeError:
            transaction.on_commit(work)
            return
    work()
