"""Points an approver to facts in a proposal that its source does not contain."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from agent_runtime.text import readable_text, tokenize

MOST_FACTS = 20

_SPACES = " \u00a0\u2009\u202f"
_ADDRESS_CHARACTER = r"[A-Za-z0-9À-ɏ_.%+-]"
_LABEL = r"[A-Za-z0-9À-ɏ-]{1,63}+"
_URL_CHARACTER = r"[^\s<>\"“”„«»\u3000-\u303f\uff00-\uff65]"
# Without a scheme or "www.", only these endings tell a host from a missing space.
_COMMON_ENDINGS = "at|ch|com|de|edu|eu|example|fr|gov|info|io|net|nl|org|uk"
# The look-behind lets an address start only where a word does, which keeps the search linear.
_FACT = re.compile(
    rf"(?P<link>(?i:https?://|www\.){_URL_CHARACTER}+)"
    rf"|(?<!{_ADDRESS_CHARACTER})(?:"
    rf"(?P<address>{_ADDRESS_CHARACTER}{{1,64}}+@{_LABEL}(?:\.{_LABEL}){{1,8}})"
    rf"|(?P<host>(?:{_LABEL}\.){{1,8}}(?:{_COMMON_ENDINGS})(?![A-Za-zÀ-ɏ])(?:/{_URL_CHARACTER}*)?))"
    rf"|(?:\d{{1,3}}(?:[{_SPACES}'’]\d{{3}}(?!\d))+|\d+)(?:[.,:]\d+)*"
)
_GROUPED = re.compile(
    rf"([1-9]\d{{0,2}}([.,'’{_SPACES}])(?:\d{{2,3}}\2)*\d{{3}})(?:(?!\2)[.,](\d+))?"
)


class _Fact(NamedTuple):
    text: str
    # The ways to read it. In each, all of the values must be in the source.
    readings: list[list[str]]
    # What else a source that states it supports: the host of a link.
    implies: str = ""


def unsupported_facts(proposed: str, source: str) -> list[str]:
    """The numbers, links and e-mail addresses in `proposed` that `source` lacks, as written."""
    facts = list(_facts(proposed))
    if not facts:
        return []
    known: set[str] = set()
    for fact in _facts(source):
        known.update(*fact.readings, [fact.implies])
    unsupported: dict[tuple[str, ...], str] = {}
    for fact in facts:
        if not any(map(known.issuperset, fact.readings)):
            unsupported.setdefault(tuple(fact.readings[0]), fact.text)
    return list(islice(unsupported.values(), MOST_FACTS))


def _facts(text: str) -> Iterator[_Fact]:
    yield from _facts_in_prose(readable_text(text))
    for token in tokenize(text):
        for name, value in token.attributes:
            if name not in ("href", "src") or not (target := (value or "").strip()):
                continue
            if target.lower().startswith(("mailto:", "tel:")):
                yield from _facts_in_prose(unquote(target))
            else:
                yield _link(target)


def _facts_in_prose(text: str) -> Iterator[_Fact]:
    for found, kind in dict.fromkeys((m[0], m.lastgroup) for m in _FACT.finditer(text)):
        if kind == "address":
            yield _Fact(found, [[found.lower()]], found.lower().partition("@")[2])
        elif kind:
            yield _link(_without_trailing_punctuation(found))
        else:
            yield _Fact(found, _number_readings(found))


def _without_trailing_punctuation(link: str) -> str:
    bare = link.rstrip(".,;:!?'’)]}*…")
    closes_own_bracket = bare.count("(") > bare.count(")") and link.startswith(")", len(bare))
    return f"{bare})" if closes_own_bracket else bare


def _link(link: str) -> _Fact:
    bare = re.sub(r"\A(?:(?:https?:)?//)?(?:www\.)?", "", link, flags=re.IGNORECASE)
    host, slash, path = bare.partition("/")
    host = host.lower()
    return _Fact(link, [[f"{host}{slash}{unquote(path)}".rstrip("/") or "/"]], host)


def _number_readings(number: str) -> list[list[str]]:
    if not number.isascii():
        number = "".join(str(unicodedata.decimal(character, character)) for character in number)
    parts = re.split(r"\D", number)
    if grouped := _GROUPED.fullmatch(number):
        readings = [[_value(re.sub(r"\D", "", grouped[1]), grouped[3] or "")]]
        if grouped[2] == " ":
            # "Hall 5 200 seats" may hold two numbers.
            readings.append([_value(part) for part in parts])
        return readings
    if len(parts) == 2:
        return [[_value(*parts)]]
    # A date or a version, whose parts other languages order differently.
    return [[_value(part) for part in parts]]


def _value(whole: str, fraction: str = "") -> str:
    """One spelling for 9.30 and 09:30, and one for 5, 5.00 and 5:00."""
    return f"{whole.lstrip('0') or '0'}.{fraction.rstrip('0')}"
