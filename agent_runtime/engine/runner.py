"""What a runner is: where queued runs execute."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache

from django.db import transaction
from django.utils.module_loading import import_string

from agent_runtime.conf import settings

logger = logging.getLogger("agent_runtime")


class Runner(ABC):
    @abstractmethod
    def wake(self, provider: str) -> None:
        """See to it that the provider's queue is worked through. It is called often."""

    def once_stored(self, work: Callable[[], None]) -> None:
        """Do it as soon as this runner can see the runs that the caller has queued."""
        transaction.on_commit(work)


def get_runner() -> Runner:
    default = (
        "agent_runtime.runners.Celery" if settings.USE_CELERY else "agent_runtime.runners.Thread"
    )
    return _runner(settings.RUNNER or default)


def wake(provider: str) -> None:
    runner = get_runner()

    def try_to_wake() -> None:
        try:
            runner.wake(provider)
        except Exception:
            # The runs are stored by then, so they can be left to the sweep.
            logger.exception("The runner for %r could not be woken.", provider)

    runner.once_stored(try_to_wake)


@cache
def _runner(path: str) -> Runner:
    runner: Runner = import_string(path)()
    return runner
