"""One proposed value, as a card shows it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from django.db.models import BooleanField, Field
from django.utils.formats import localize
from django.utils.text import capfirst
from django.utils.translation import gettext

from agent_runtime.records.changes import Change
from agent_runtime.records.fields import is_text, max_length
from agent_runtime.runs.replies import MAX_PLAN_LENGTH
from approvals.inbox.diff import Segment, diff
from approvals.inbox.drafts import text_mark


class Value(NamedTuple):
    """Anything but free text: a record, a choice, a flag or a number."""

    text: str
    url: str = ""
    # Its place in the card's `images`.
    image: int | None = None


@dataclass
class Entry:
    change: Change
    # Both are None for free text.
    before: Value | None = None
    after: Value | None = None
    # What this is a translation of.
    original: str = ""
    flags: list[str] = field(default_factory=list)
    # The approver's own text, after a refusal.
    draft: str | None = None

    @cached_property
    def label(self) -> str:
        if not self.change.model:
            return gettext("Plan")
        return str(capfirst(self.change.model_field.verbose_name))

    @cached_property
    def limit(self) -> int | None:
        if not self.change.model:
            return MAX_PLAN_LENGTH
        return max_length(self.change.model_field)

    @property
    def text(self) -> str:
        return str(self.change.after or "")

    @property
    def mark(self) -> str:
        return text_mark(self.text)

    @property
    def segments(self) -> list[Segment]:
        return diff(str(self.change.before or ""), self.text)

    @property
    def replaces(self) -> bool:
        before = self.change.before
        if before is None or isinstance(before, bool):
            return False
        return bool(str(before).strip())


def is_free_text(change: Change) -> bool:
    return not change.model or is_text(change.model_field)


def plain_value(model_field: "Field[Any, Any]", value: Any) -> Value:
    if value in (None, ""):
        return Value("")
    labels = {str(key): label for key, label in model_field.flatchoices}
    if str(value) in labels:
        return Value(str(labels[str(value)]))
    if isinstance(model_field, BooleanField):
        return Value(gettext("Yes") if value else gettext("No"))
    return Value(str(localize(value)))
