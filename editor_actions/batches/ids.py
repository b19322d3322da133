"""Turns pasted text or a selection into primary keys."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypedDict
from urllib.parse import unquote
from uuid import UUID

from django.contrib.admin.utils import unquote as admin_unquote
from django.core.exceptions import ValidationError
from django.db.models import Field, ForeignKey, IntegerField, Model, QuerySet, UUIDField

from agent_runtime.hosts import Access
from editor_actions.batches import pasted
from editor_actions.batches.skips import LISTED_PER_KIND

MAX_ENTRY_LENGTH = 1000
KEYS_PER_QUERY = 900
# Blanks and junk that are read besides `limit` entries of full length.
_SPARE_CHARACTERS = 1_000_000
_SHOWN_LENGTH = 100

_INTEGER = re.compile(r"#?(-?\d+)(?:\.0+)?")
_UUID = re.compile(r"(?:UUID\(')?([0-9a-f]{8}(?:-?[0-9a-f]{4}){4}[0-9a-f]{8})", re.IGNORECASE)
_ADMIN_URL = re.compile(r"/(\w+)/(\w+)/([^/?#]+)(?:/(?:change|history|delete))?/?(?:[?#].*)?\Z")
# Databases refuse these.
_UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")


class Untaken(TypedDict, total=False):
    """What the editor is told about input that gave no key."""

    # The first entries that are not ids.
    junk: list[str]
    # The last entry before a cut.
    last_read: str
    # The only column that was read of a table, counted from 1.
    column: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ParsedIds:
    # In the order given, duplicates included.
    keys: list[Any]
    # How many entries cannot be a key of the model.
    junk: int
    # Whether input was left unread.
    cut: bool
    untaken: Untaken = field(default_factory=Untaken, compare=False)


def parse_ids(
    ids: str | Iterable[object], model: type[Model], limit: int, access: Access | None = None
) -> ParsedIds:
    """Read at most `limit` entries, junk included. The rest is neither parsed nor counted.

    With `access`, a pasted text key such as "Inc." keeps its punctuation if that record exists.
    """
    reader, untaken, cut = _KeyReader(model), Untaken(), False
    if is_pasted := isinstance(ids, str):
        text = pasted.shorten(ids, limit * MAX_ENTRY_LENGTH + _SPARE_CHARACTERS, MAX_ENTRY_LENGTH)
        cut = len(text) < len(ids)
        ids, column = pasted.split(
            text, lambda entry: reader.key(entry, is_pasted=True) is not None
        )
        if column:
            untaken["column"] = column
    entries = list(islice(ids[: limit + 1] if isinstance(ids, QuerySet) else ids, limit + 1))
    cut |= len(entries) > limit
    entries = [_unwrap(entry, model) for entry in entries[:limit]]
    keys = [reader.key(entry, is_pasted=is_pasted) for entry in entries]
    if is_pasted and access and reader.is_text:
        keys = reader.prefer_existing(access, entries, keys)
    junk = [entry for entry, key in zip(entries, keys, strict=True) if key is None]
    if junk:
        untaken["junk"] = list(map(_shown, junk[:LISTED_PER_KIND]))
    if cut and entries:
        untaken["last_read"] = _shown(entries[-1] if keys[-1] is None else keys[-1])
    found = [key for key in keys if key is not None]
    return ParsedIds(keys=found, junk=len(junk), cut=cut, untaken=untaken)


def _unwrap(entry: object, model: type[Model]) -> object:
    if isinstance(entry, Model) and isinstance(entry, model._meta.concrete_model or model):
        return entry.pk
    if isinstance(entry, tuple) and len(entry) == 1:  # A row of values_list("pk").
        return entry[0]
    return entry


def _shown(entry: object) -> str:
    if isinstance(entry, Model):
        entry = f"{entry._meta.label} {entry.pk}"
    try:
        text = _UNSTORABLE.sub("\N{REPLACEMENT CHARACTER}", str(entry)[: _SHOWN_LENGTH + 1])
    except ValueError:  # Python refuses to print a number with thousands of digits.
        return "…"
    return text if len(text) <= _SHOWN_LENGTH else f"{text[:-2]}…"


class _KeyReader:
    def __init__(self, model: type[Model]) -> None:
        self.model = model
        self.field: Field[Any, Any] = model._meta.pk
        while isinstance(self.field, ForeignKey):
            self.field = self.field.target_field
        self.is_text = not isinstance(self.field, IntegerField | UUIDField)

    def key(self, entry: object, *, is_pasted: bool = False) -> object:
        """The key that `entry` stands for, or None for junk."""
        if entry is None or isinstance(entry, bool | bytes | tuple | list | dict | Model):
            return None
        try:
            text = str(entry)
            if len(text) > MAX_ENTRY_LENGTH:
                return None
            # A text key that a program names is exact, whatever it looks like.
            if isinstance(entry, str) and (is_pasted or not self.is_text):
                text = self._from_url(pasted.bare(text))
            return self._convert(text) if text and not _UNSTORABLE.search(text) else None
        except (ValidationError, ValueError):
            return None

    def prefer_existing(self, access: Access, entries: list[Any], keys: list[Any]) -> list[Any]:
        literal = [self.key(entry.strip(pasted.QUOTES)) for entry in entries]
        pairs = list(zip(literal, keys, strict=True))
        doubtful = (exact for exact, key in pairs if exact not in (None, key))
        existing: set[str] = set()
        while chunk := list(islice(doubtful, KEYS_PER_QUERY)):
            existing.update(access.records(self.model, chunk))
        return [exact if exact in existing else key for exact, key in pairs]

    def _from_url(self, text: str) -> str:
        match, options = _ADMIN_URL.search(text), self.model._meta
        if match and match.group(1, 2) == (options.app_label, options.model_name):
            return admin_unquote(unquote(match[3]))
        return text

    def _convert(self, text: str) -> object:
        if isinstance(self.field, UUIDField):
            return UUID(match[1]) if (match := _UUID.fullmatch(text)) else None
        if self.is_text:
            fits = len(text) <= (self.field.max_length or len(text))
            return self.field.to_python(text) if fits else None
        if not (match := _INTEGER.fullmatch(text)):
            return None
        number = int(match[1])
        self.field.run_validators(number)  # These hold the range of the database column.
        return number
