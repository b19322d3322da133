"""Quote a record's own text, within a length."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

from agent_runtime.text.markup import visible_text

BLANK_LINE = re.compile(r"\n\s*\n")
# Not after "St.", "z. B." or the "3." of a German date, and not before a lower-case word.
SENTENCE_BREAK = re.compile(
    r"(?<=[.!?…])(?<!\b\w\.)(?<!\b\d\d\.)(?<!\b[A-Z][a-z]\.)(?<!\bMrs\.) (?![a-zäöü])|(?<=[。！？])"
)
PHRASE_BREAK = re.compile(r"[,;:] | [–—-] ")
SENTENCE_ENDS = tuple(".!?…。！？")
CLOSING_MARKS = "\"'”“’»«)"


def paragraphs(value: Any) -> list[str]:
    """The text in a field's value, without markup."""
    if isinstance(value, list):
        return [paragraph for item in value for paragraph in paragraphs(item)]
    if not isinstance(value, str):
        return []
    return visible_text(BLANK_LINE.sub("<p>", value)).splitlines()


def sentences(texts: list[str]) -> list[str]:
    """The whole sentences in `texts`, or failing that whatever has several words."""
    found = [part for text in texts for part in SENTENCE_BREAK.split(text) if part]
    whole = [part for part in found if part.rstrip(CLOSING_MARKS).endswith(SENTENCE_ENDS)]
    return list(dict.fromkeys(whole or [part for part in found if " " in part]))


def passages(source: list[str], limit: int) -> Iterator[str]:
    """For each sentence, the longest run of sentences that starts there and fits."""
    for start, passage in enumerate(source):
        for position in range(start + 1, len(source)):
            if len(passage) + 1 + len(source[position]) > limit:
                break
            passage = f"{passage} {source[position]}"
        yield shorten(passage, limit)


def phrases(source: list[str], limit: int) -> Iterator[str]:
    for sentence in source:
        yield shorten(PHRASE_BREAK.split(sentence, maxsplit=1)[0].rstrip(".。"), limit)


def shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    start = textwrap.wrap(text[: limit + 1], max(limit - 1, 1), break_on_hyphens=False)[0]
    return start.rstrip(" ,;:–—-")[: limit - 1] + "…"
