"""The one value that preview, conflict check, write, history and undo all read."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db.models import Model

from agent_runtime.fields.base import FieldKind, kind_of


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One field of one record. `before` and `after` are JSON values."""

    model: str
    # None for a record that does not exist yet.
    pk: str | None = None
    field: str
    before: Any = None
    after: Any = None
    # Which call of the turn asked for it.
    call: int = 0
    # The model wrote this value itself, so an approver may rewrite it.
    editable: bool = False
    html: bool = False
    # The subject's field that this is a translation or rewrite of.
    original: str = ""
    # A move also changes the records that it points at, before and after.
    is_move: bool = False
    # The write created the record.
    created: bool = False
    # Nobody proposed it: the host made it while saving. It is kept for undo.
    incidental: bool = False

    @property
    def row(self) -> tuple[str, str | int]:
        return self.model, self.call if self.pk is None else self.pk

    @property
    def key(self) -> str:
        """Names this change within its proposal."""
        return f"{self.call}.{self.model}.{self.field}"

    @property
    def model_class(self) -> type[Model]:
        return apps.get_model(self.model)

    @property
    def kind(self) -> FieldKind:
        return kind_of(self.model_class, self.field, html=self.html)

    @property
    def has_field(self) -> bool:
        """False once its model or its field has been removed from the project."""
        model = installed_model(self.model)
        return bool(model and any(f.name == self.field for f in model._meta.concrete_fields))


def by_row(changes: Iterable[Change]) -> list[list[Change]]:
    rows: dict[tuple[str, str | int], list[Change]] = {}
    for change in changes:
        rows.setdefault(change.row, []).append(change)
    return list(rows.values())


def installed_model(label: str) -> type[Model] | None:
    """The model with this label, unless it has been removed from the project."""
    try:
        return apps.get_model(label)
    except (LookupError, ValueError):
        return None
