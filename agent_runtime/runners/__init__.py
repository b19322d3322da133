"""The values for `AGENT_RUNNER`."""

from typing import TYPE_CHECKING, Any

from agent_runtime.runners.local import Caller, Command, Thread

if TYPE_CHECKING:
    from agent_runtime.runners.celery import Celery

__all__ = ["Caller", "Celery", "Command", "Thread"]


def __getattr__(name: str) -> Any:
    if name != "Celery":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Celery is slow to import, and most sites do without.
    from agent_runtime.runners.celery import Celery

    return Celery
