from enum import StrEnum

from django.utils.translation import gettext


class Why(StrEnum):
    NOT_PERMITTED = "not-permitted"
    # Someone else has decided it, or it has ended.
    GONE = "gone"
    # The card has been replaced, and the new one waits.
    OUTDATED = "outdated"
    # The run could not go on, and this attempt has ended it.
    ENDED = "ended"
    INVALID = "invalid"
    FAILED = "failed"


class Refused(Exception):
    """Nothing was written. The message is fit to show the user."""

    def __init__(self, why: Why, message: str) -> None:
        super().__init__(message)
        self.why = why


def unseen_proposal() -> Refused:
    return Refused(Why.NOT_PERMITTED, gettext("The proposal does not exist or is not available."))
