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

    def hidden_tokens(self, request: Request) -> int:
        """The most input tokens that the vendor adds to the request, and bills."""
        return 0

    @property
    def address(self) -> str:
        """Where requests go, without credentials. It tells whose prices apply."""
        return ""

    def served_context(self, model: str) -> int | None:
        """The context size that a self-hosted server gives the model, if it tells."""
        return None
