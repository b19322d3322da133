"""Why a request failed. Each message is fit to show an editor and never holds a key."""


class ProviderError(Exception):
    pass


class Rejected(ProviderError):
    """The provider refused this request, and would refuse it again."""


class AccountError(ProviderError):
    """A bad key, an exhausted quota or an unknown model: every other request fails too."""


class Unavailable(ProviderError):
    """A rate limit or an outage. Nothing was billed, and a later request may succeed."""

    def __init__(self, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Unreachable(Unavailable):
    """No connection was made, so the request never left."""


class BrokenReply(ProviderError):
    """The request left but no usable answer came back, so it may have been billed."""
