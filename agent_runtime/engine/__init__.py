"""Runs, leases and steps. What to ask and what an answer means is up to each run's job."""

from agent_runtime.engine import transitions
from agent_runtime.engine.creation import store, store_copies
from agent_runtime.engine.job import Job, job_classes, register_job
from agent_runtime.engine.pacing import pace_of
from agent_runtime.engine.runner import Runner, wake
from agent_runtime.engine.scheduling import execute_here, resume
from agent_runtime.engine.steps import ending_on_errors
from agent_runtime.engine.sweep import end_orphans, sweep_overdue, sweep_queue
from agent_runtime.engine.worker import Worker

__all__ = [
    "Job",
    "Runner",
    "Worker",
    "end_orphans",
    "ending_on_errors",
    "execute_here",
    "job_classes",
    "pace_of",
    "register_job",
    "resume",
    "store",
    "store_copies",
    "sweep_overdue",
    "sweep_queue",
    "transitions",
    "wake",
]
