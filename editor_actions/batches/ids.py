"""Turns pasted text or a selection into primary keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Field, ForeignKey, IntegerField, Model, QuerySet, UUIDField

MAX_ENTRY_LENGTH = 1000
# Blanks and junk that are read besides `limit` entries of full length.
_SPARE_CHARACTERS = 1_000_000

_SEPARATORS = r"\s,;，；、\ufeff\u200b-\u200f\u202a-\u202e\u2060"
_QUOTES = "\"'“”„‘’«»"
_ENTRY = re.compile(rf"[^{_SEPARATORS}{_QUOTES}][^{_SEPARATORS}]*")
_INTEGER = re.compile(r"#?(-?\d+)(?:\.0+)?")
_UUID = re.compile(r"\{?([0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8})\}?", re.IGNORECASE)
# Databases refuse these.
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


@dataclass(frozen=True, slots=True, kw_only=True)
class ParsedIds:
    # In the order given, duplicates included.
    keys: list[Any]
    # How many entries cannot be a key of the model.
    junk: int
    # Whether input was left unread.
    cut: bool


def parse_ids(ids: str | Iterable[object], model: type[Model], limit: int) -> ParsedIds:
    """Read at most `limit` entries, junk included. The rest is neither parsed nor counted."""
    entries, cut = _split(ids, limit) if isinstance(ids, str) else _take(ids, limit)
    field: Field[Any, Any] = model._meta.pk
    while isinstance(field, ForeignKey):
        field = field.target_field
    parsed = (_key(_unwrap(entry, model), field) for entry in entries)
    keys = [key for key in parsed if key is not None]
    return ParsedIds(keys=keys, junk=len(entries) - len(keys), cut=cut)


def _split(text: str, limit: int) -> tuple[list[object], bool]:
    end = min(len(text), limit * MAX_ENTRY_LENGTH + _SPARE_CHARACTERS)
    matches = list(islice(_ENTRY.finditer(text, 0, end), limit + 1))
    cut = len(matches) > limit or end < len(text)
    del matches[limit:]
    if matches and matches[-1].end() == end < len(text) and len(matches[-1][0]) <= MAX_ENTRY_LENGTH:
        matches.pop()  # The start of an id would be another record's id.
    return [match[0].rstrip(_QUOTES) for match in matches], cut


def _take(ids: Iterable[object], limit: int) -> tuple[list[object], bool]:
    if isinstance(ids, QuerySet):
        ids = ids[: limit + 1]
    entries = list(islice(ids, limit + 1))
    return entries[:limit], len(entries) > limit


def _unwrap(entry: object, model: type[Model]) -> object:
    if isinstance(entry, Model):
        return entry.pk if isinstance(entry, model._meta.concrete_model or model) else None
    if isinstance(entry, tuple) and len(entry) == 1:  # A row of values_list("pk").
        return entry[0]
    return entry


def _key(entry: object, field: "Field[Any, Any]") -> object:
    """The key that `entry` stands for, or None for junk."""
    if entry is None or isinstance(entry, bool | bytes | tuple | list | dict):
        return None
    try:
        text = str(entry)
        if not 0 < len(text) <= MAX_ENTRY_LENGTH or _UNSTORABLE.search(text):
            return None
        if isinstance(field, IntegerField):
            return _integer(text, field)
        if isinstance(field, UUIDField):
            match = _UUID.fullmatch(text.strip())
            return UUID(match[1]) if match else None
        return field.to_python(text) if len(text) <= (field.max_length or len(text)) else None
    except (ValidationError, ValueError):
        return None


def _integer(text: str, field: "Field[Any, Any]") -> int | None:
    match = _INTEGER.fullmatch(text.strip())
    if match is None:
        return None
    number = int(match[1])
    field.run_validators(number)  # These hold the range of the database column.
    return number
