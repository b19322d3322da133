"""Why a request failed. Each message is fit to show an editor and never holds a key."""

from agent_runtime.providers.messages import Usage


class ProviderError(Exception):
    # What the provider has billed for an answer that cannot be used.
    usage: Usage | None = None


class Rejected(ProviderError):
    """The provider refused this request, and would refuse it again."""


class Truncated(Rejected):
    """The server dropped part of the request without saying so, and answered the rest."""

    def __init__(self, message: str, usage: Usage) -> None:
        super().__init__(message)
        self.usage = usage


class AccountError(ProviderError):
    """A bad key, an exhausted quota or an unknown model: every other request fails too."""


class Unavailable(ProviderError):
    """An outage. Nothing was billed, and a later request may succeed."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimited(Unavailable):
    """Too many requests. Every run has to slow down, and none fails for it."""


class Unreachable(Unavailable):
    """No connection was made, so the request never left."""


class BrokenReply(ProviderError):
    """The request left but no usable answer came back, so it may have been billed."""


class TimedOut(BrokenReply):
    """The provider may have more requests than it can serve at once."""
