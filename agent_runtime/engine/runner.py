"""What a runner is: where queued runs execute."""

from abc import ABC, abstractmethod
from functools import cache

from django.db import transaction
from django.utils.module_loading import import_string

from agent_runtime.conf import settings


class Runner(ABC):
    @abstractmethod
    def wake(self, provider: str) -> None:
        """See to it that the provider's queue is worked through. It is called often."""


def get_runner() -> Runner:
    default = (
        "agent_runtime.runners.Celery" if settings.USE_CELERY else "agent_runtime.runners.Thread"
    )
    return _runner(settings.RUNNER or default)


def wake(provider: str) -> None:
    # The runs are stored by then, so a failure here is left to the sweep.
    transaction.on_commit(lambda: get_runner().wake(provider), robust=True)


@cache
def _runner(path: str) -> Runner:
    runner: Runner = import_string(path)()
    return runner
