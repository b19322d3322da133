"""The Celery tasks. A message carries a run's id and nothing else."""

from celery import shared_task
from django.db import InterfaceError, OperationalError

from agent_runtime.engine.scheduling import execute_queued
from agent_runtime.engine.sweep import sweep as sweep_runs


@shared_task(
    name="agent_runtime.execute",
    ignore_result=True,
    # Quicker than waiting for the sweep, if the database was away before the run was claimed.
    autoretry_for=(InterfaceError, OperationalError),
    retry_backoff=True,
)
def execute(run_id: int) -> None:
    execute_queued(run_id)


@shared_task(name="agent_runtime.sweep", ignore_result=True)
def sweep() -> None:
    sweep_runs()
