"""One proposed value, as a card shows it."""

from dataclasses import dataclass, field
from typing import Self

from django.utils.translation import gettext

from agent_runtime.fields import Change
from agent_runtime.models import MAX_PLAN_LENGTH, PLAN_KEY
from approvals.inbox.diff import Segment, diff
from approvals.inbox.drafts import Draft, text_mark
from approvals.values import Value


@dataclass(kw_only=True)
class CardValue:
    """A proposed text, or the proposed value of a field."""

    # Names it among an approver's edits.
    key: str
    label: str
    text: str
    old_text: str = ""
    # For anything but text.
    before: Value | None = None
    after: Value | None = None
    is_editable: bool = False
    is_html: bool = False
    limit: int | None = None
    # What this is a translation of.
    original: str = ""
    flags: list[str] = field(default_factory=list)
    # The approver's own text, after a refusal.
    draft: str | None = None

    @classmethod
    def of_change(cls, change: Change, draft: Draft) -> Self:
        text = str(change.after or "")
        return cls(
            key=change.key,
            label=change.kind.label,
            text=text,
            old_text=str(change.before or ""),
            is_editable=change.editable,
            is_html=change.html,
            limit=change.kind.max_length,
            draft=draft.edit_of(change.key, text),
        )

    @classmethod
    def of_plan(cls, plan: str, draft: Draft) -> Self:
        return cls(
            key=PLAN_KEY,
            label=gettext("Plan"),
            text=plan,
            is_editable=True,
            limit=MAX_PLAN_LENGTH,
            draft=draft.edit_of(PLAN_KEY, plan),
        )

    @property
    def mark(self) -> str:
        return text_mark(self.text)

    @property
    def segments(self) -> list[Segment]:
        return diff(self.old_text, self.text)
