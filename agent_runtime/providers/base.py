from abc import ABC, abstractmethod
from typing import ClassVar

from agent_runtime.providers.messages import Reply, Request


class Provider(ABC):
    """One way to reach language models. An instance is shared between threads."""

    is_language_model: ClassVar[bool] = True

    @abstractmethod
    def send(self, request: Request) -> Reply:
        """Make one attempt, or raise `ProviderError`.

        The runtime retries, because each attempt needs its own reservation.
        """

    @abstractmethod
    def countable_text(self, request: Request) -> str:
        """The body that `send` would transmit, without image data, for counting tokens."""
