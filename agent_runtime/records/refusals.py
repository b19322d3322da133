"""The ways to say no."""

from enum import StrEnum


class Invalid(Exception):
    """The model's call is wrong. The message goes to the model, which may try once more."""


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
    """A verdict wrote nothing. The message is fit to show the user."""

    def __init__(self, why: Why, message: str) -> None:
        super().__init__(message)
        self.why = why
