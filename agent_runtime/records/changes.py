"""The one value that preview, conflict check, write, history and undo all read."""

from dataclasses import dataclass
from typing import Any

from django.apps import apps
from django.db import models

from agent_runtime.records.fields import comparable

Field = models.Field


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
    # A move: the records it points at, before and after, change too.
    is_move: bool = False
    # The write created the record.
    created: bool = False
    # Nobody proposed it: the model's own `clean()` or `save()` made it. Kept for undo.
    incidental: bool = False

    @property
    def row(self) -> tuple[str, str | int]:
        return self.model, self.call if self.pk is None else self.pk

    @property
    def key(self) -> str:
        """Names this change within its proposal."""
        return f"{self.call}.{self.model}.{self.field}"

    @property
    def model_class(self) -> type[models.Model]:
        return apps.get_model(self.model)

    @property
    def model_field(self) -> "Field[Any, Any]":
        return concrete_field(self.model_class, self.field)

    @property
    def new_value(self) -> Any:
        return None if self.after is None else self.model_field.to_python(self.after)

    def same(self, one: Any, other: Any) -> bool:
        """Whether two values of this field differ in nothing that a person has edited."""
        field = self.model_field
        return bool(comparable(field, one) == comparable(field, other))

    def as_json(self) -> dict[str, Any]:
        values = {name: getattr(self, name) for name in self.__slots__}
        always = ("model", "before", "after")
        return {
            name: value
            for name, value in values.items()
            if value or name in always or (name == "pk" and value is not None)
        }


def concrete_field(model: type[models.Model], name: str) -> "Field[Any, Any]":
    field: Any = model._meta.get_field(name)
    return field  # type: ignore[no-any-return]


def as_json_value(value: Any) -> Any:
    """A field's value in a form that `Field.to_python` turns back."""
    if isinstance(value, models.Model):
        value = value.pk
    if value is None or isinstance(value, bool | int | float | list | dict):
        return value
    return str(value)


def stored_value(record: models.Model, name: str) -> Any:
    return as_json_value(concrete_field(type(record), name).value_from_object(record))


def by_row(changes: list[Change]) -> list[list[Change]]:
    rows: dict[tuple[str, str | int], list[Change]] = {}
    for change in changes:
        rows.setdefault(change.row, []).append(change)
    return list(rows.values())
