"""The words for where a run stands and how it ended."""

from django.db import models
from django.utils.translation import gettext_lazy as _


class Status(models.TextChoices):
    QUEUED = "queued", _("Queued")
    RUNNING = "running", _("Running")
    WAITING = "waiting", _("Waiting for approval")
    COMPLETED = "completed", _("Completed")
    FAILED = "failed", _("Failed")
    CANCELLED = "cancelled", _("Cancelled")


class Termination(models.TextChoices):
    FINISHED = "finished", _("Finished")
    NOTHING_PROPOSED = "nothing-proposed", _("Nothing proposed")
    NOTHING_TO_CHANGE = "nothing-to-change", _("Nothing to change")
    BUDGET_EXHAUSTED = "budget-exhausted", _("Stopped by the budget")
    ROUND_LIMIT = "round-limit", _("Round limit reached")
    BLOCKED = "blocked", _("Blocked by a guardrail")
    DENIED = "denied", _("Denied")
    NOT_AVAILABLE = "not-available", _("No longer available")
    FAILED = "failed", _("Failed")
    INTERRUPTED = "interrupted", _("Interrupted")
    CANCELLED = "cancelled", _("Cancelled")
    WITHDRAWN = "withdrawn", _("Withdrawn")
    EXPIRED = "expired", _("Expired")
    NEVER_STARTED = "never-started", _("Never started")

    @property
    def status(self) -> Status:
        return _ENDS_AS.get(self, Status.COMPLETED)


class Written(models.TextChoices):
    APPLIED = "applied", _("Applied")
    EDITED = "edited", _("Edited and applied")
    UNDONE = "undone", _("Undone")


Outcome = Status | Termination | Written

WORKING = (Status.QUEUED, Status.RUNNING)
LIVE = (*WORKING, Status.WAITING)

_ENDS_AS = {
    Termination.FAILED: Status.FAILED,
    Termination.INTERRUPTED: Status.FAILED,
    Termination.CANCELLED: Status.CANCELLED,
    Termination.WITHDRAWN: Status.CANCELLED,
    Termination.EXPIRED: Status.CANCELLED,
    Termination.NEVER_STARTED: Status.CANCELLED,
}


def outcome_of(status: str, termination_reason: str, written: str) -> Outcome:
    """What an editor is told. A write that stands outweighs whatever happened after it."""
    if written and status != Status.WAITING:
        return Written(written)
    return Termination(termination_reason) if termination_reason else Status(status)


class Ended(Exception):
    """Raised anywhere in a step to end the run, with words that an editor can read."""

    def __init__(self, reason: Termination, explanation: str = "") -> None:
        super().__init__(explanation)
        self.reason = reason
        self.explanation = explanation


class Declined(Exception):
    """The job cannot be done on this record. The message goes to the editor."""
