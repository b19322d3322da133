"""Finds an admin's blocked terms in a text."""

import re
import unicodedata
from functools import lru_cache

from agent_runtime.text.markup import readable_text, visible_text
from agent_runtime.text.words import WORD

_SEPARATOR = re.compile(r"[,;，；、،\r\n\u2028\u2029]")
_PLAIN_PUNCTUATION = str.maketrans("‘’ʼ‐–", "'''--")


def find_term(text: str, terms: str) -> str:
    """The first of `terms` that `text` holds as whole words, as the admin typed it, or ""."""
    wanted = _parse(terms)
    if not wanted:
        return ""
    readings = {readable_text(text), visible_text(text)} if "<" in text else {readable_text(text)}
    words = "\n".join(map(_words, readings))
    return next((term for term, spelling in wanted if spelling in words), "")


@lru_cache(maxsize=32)
def _parse(terms: str) -> tuple[tuple[str, str], ...]:
    typed = (term.strip().strip('"“”„') for term in _SEPARATOR.split(terms))
    return tuple((term, spelling) for term in typed if (spelling := _words(term)).strip())


def _words(text: str) -> str:
    """The normalised words, each between spaces, so that a substring is a whole-word match."""
    import regex

    if not text.isascii():
        text = regex.sub(r"\p{Default_Ignorable_Code_Point}+", "", text)
        # Normalising sorts each run of accents, in time that grows with its square.
        text = regex.sub(r"(\p{M}{30})\p{M}+", r"\1", text)
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
        text = text.replace("i\u0307", "i").translate(_PLAIN_PUNCTUATION)
    words = regex.findall(rf"(?V1)(?=\S)(?:{WORD})", text.lower())
    return f" {' '.join(words)} "
