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

    @classmethod
    def posted(cls, form: Mapping[str, Any]) -> Self:
        # The mark tells an edit from the untouched text of a card that has since been replaced.
        texts = {name[5:]: form[name] for name in form if name.startswith("text:")}
        edits = {k: text for k, text in texts.items() if text_mark(text) != form.get(f"mark:{k}")}
        return cls(edits, form.get("comment", ""))


def text_mark(text: str) -> str:
    """The same for a text and for what a browser sends back of it."""
    return hashlib.sha256(re.sub(r"\r\n?", "\n", text).strip().encode()).hexdigest()[:16]
