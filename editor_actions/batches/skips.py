"""The entries of a selection that get no run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from django.db import models
from django.utils.translation import gettext_lazy as _

# Further entries are only counted.
LISTED_PER_KIND = 100


class Skip(models.TextChoices):
    DUPLICATE = "duplicate", _("Named twice")
    NOT_AVAILABLE = "not-available", _("Not available")
    OPEN_PROPOSAL = "open-proposal", _("Already has an open proposal")
    RESTARTED = "restarted", _("Already started again")
    FILLED = "filled", _("Already filled")
    UNSUITABLE = "unsuitable", _("Not suitable")
    OVER_CAP = "over-cap", _("Over the cap")
    LATER = "later", _("Left for after the trial")


@dataclass(frozen=True, slots=True)
class Skipped:
    key: str
    kind: Skip
    detail: str = ""
    # None unless the user may see it.
    record: models.Model | None = None

    @property
    def reason(self) -> str:
        return self.detail or str(self.kind.label)


def first_of_each_kind(skipped: Iterable[Skipped]) -> list[Skipped]:
    counts: Counter[Skip] = Counter()
    listed = []
    for entry in skipped:
        counts[entry.kind] += 1
        if counts[entry.kind] <= LISTED_PER_KIND:
            listed.append(entry)
    return listed
