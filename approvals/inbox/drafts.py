"""What an approver has typed into a card. A refused verdict hands it back."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass(frozen=True, slots=True)
class Draft:
    # By the key of the change. Only texts that differ from what the card proposed.
    edits: Mapping[str, str] = field(default_factory=dict)
    comment: str = ""
    # By the same key, the mark of the proposed text that each edit started from.
    marks: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def posted(cls, form: Mapping[str, Any]) -> Self:
        # By its mark, an edit differs from the untouched text of a card that is now replaced.
        texts = {name[5:]: form[name] for name in form if name.startswith("text:")}
        marks = {key: form.get(f"mark:{key}", "") for key in texts}
        edits = {key: text for key, text in texts.items() if text_mark(text) != marks[key]}
        return cls(edits, form.get("comment", ""), marks)

    def edit_of(self, key: str, proposed: str) -> str | None:
        """An edit of another proposal's text must not take this one's place."""
        return self.edits.get(key) if self.marks.get(key) == text_mark(proposed) else None

    @property
    def texts(self) -> list[str]:
        return list(filter(None, [*self.edits.values(), self.comment]))


def text_mark(text: str) -> str:
    """A short hash, which stays the same when a browser sends the text back."""
    return hashlib.sha256(re.sub(r"\r\n?", "\n", text).strip().encode()).hexdigest()[:16]
