"""Where Celery discovers our tasks."""

from agent_runtime.runners.celery import execute, sweep, work

__all__ = ["execute", "sweep", "work"]
