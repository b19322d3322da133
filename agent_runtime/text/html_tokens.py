"""Splits HTML where a browser's tokenizer does, in one pass.

html.parser disagrees with browsers on comments and raw text, differently in each Python release.
nh3 agrees with them, but exposes no tokens and builds a tree, which is slow on deep nesting.
"""

import html
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

# Elements whose content a browser reads as text up to the end tag.
RAW_TEXT = frozenset(
    {"iframe", "noembed", "noframes", "noscript", "plaintext"}
    | {"script", "style", "textarea", "title", "xmp"}
)

_SPACE = r"\t\n\f\r "
_NAME = rf"[^{_SPACE}/>][^{_SPACE}/>=]*"
_EQUALS = rf"[{_SPACE}]*=[{_SPACE}]*"
_VALUE = rf""""[^"]*"?|'[^']*'?|[^{_SPACE}>]*"""
_ATTRIBUTE = re.compile(rf"({_NAME})(?:{_EQUALS}({_VALUE}))?")
# Every closing delimiter is optional, so a match that has begun never fails and starts over.
_MARKUP = re.compile(
    rf"<(?P<slash>/?)(?P<name>[a-zA-Z][^{_SPACE}/>]*)"
    rf"(?P<attributes>(?:[{_SPACE}/]+|{_NAME}(?:{_EQUALS}(?:{_VALUE}))?)*)(?P<bracket>>?)"
    r"|<!--(?:-?>|.*?(?:--!?>|(?P<endless>\Z)))"
    r"|<[!?/][^>]*>?",
    re.DOTALL,
)
_END_TAGS = {name: re.compile(rf"</{name}[{_SPACE}/>]", re.I | re.A) for name in RAW_TEXT}
_LONG_NUMBER = re.compile(r"&#0*([0-9]{1,8})[0-9]*")
_BARE_AMPERSAND = re.compile(r"&(?![a-zA-Z0-9]+;|#)")


class Token(NamedTuple):
    kind: Literal["text", "start", "end", "comment"]
    source: str
    name: str = ""
    # The value is None for an attribute without "=".
    attributes: tuple[tuple[str, str | None], ...] = ()
    # The content of a raw-text element. It is not repeated as a token of its own.
    body: str = ""
    # False when the input ends inside the tag, the comment or the raw text.
    complete: bool = True


def tokenize(text: str) -> Iterator[Token]:
    position = 0
    while match := _MARKUP.search(text, position):
        if match.start() > position:
            yield Token("text", text[position : match.start()])
        token = _tag(match) if match["name"] else _comment(match)
        position = match.end()
        if token.kind == "start" and token.name in RAW_TEXT:
            end = _end_of_raw_text(token.name, text, position)
            token = token._replace(body=text[position:end], complete=end < len(text))
            position = end
        yield token
    if position < len(text):
        yield Token("text", text[position:])


def decode_entities(text: str) -> str:
    if "&" not in text:
        return text
    # html.unescape raises on a number with thousands of digits, which a browser accepts.
    return html.unescape(_LONG_NUMBER.sub(r"&#\1", text))


def _tag(match: re.Match[str]) -> Token:
    attributes = tuple(
        (found[1].lower(), None if found[2] is None else _attribute_value(found[2]))
        for found in _ATTRIBUTE.finditer(match["attributes"])
    )
    kind: Literal["start", "end"] = "end" if match["slash"] else "start"
    return Token(kind, match[0], match["name"].lower(), attributes, "", bool(match["bracket"]))


def _comment(match: re.Match[str]) -> Token:
    complete = match["endless"] is None and match[0].endswith(">")
    return Token("comment", match[0], complete=complete)


def _attribute_value(source: str) -> str:
    if source.startswith(('"', "'")):
        source = source[1:].removesuffix(source[0])
    # In "?a=1&copy=2" a browser sees a parameter, not a copyright sign.
    return decode_entities(_BARE_AMPERSAND.sub("&amp;", source))


def _end_of_raw_text(name: str, text: str, start: int) -> int:
    end = _END_TAGS[name].search(text, start)
    if end is None or name == "plaintext":
        return len(text)
    if name == "script" and "<script" in text[start : end.start()].partition("<!--")[2].lower():
        # After "<!--<script>" a browser reads past the end tag, so the rest may be code.
        return len(text)
    return end.start()
