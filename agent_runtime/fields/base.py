"""What a field kind is, and how a field finds its own."""

from typing import Any, TypeVar

from django.db.models import Model
from django.utils.formats import localize
from django.utils.text import capfirst

_kinds: list[type["FieldKind"]] = []
_known: dict[tuple[type[Model], str, bool], "FieldKind"] = {}
K = TypeVar("K", bound=type["FieldKind"])


class FieldKind:
    """How one field is read, offered to the model, compared, written and shown.

    Changes hold JSON values. This class serves the fields that no subclass handles.
    """

    # The type that the model is asked for. None if it cannot fill the field in.
    argument_type: Any = None
    # Shown as a diff, and open to an approver's edit.
    is_text = False
    # Text without a format such as that of a slug or a URL.
    is_prose = False
    max_length: int | None = None
    # The model whose primary keys are this field's values.
    target: type[Model] | None = None

    def __init__(self, field: Any) -> None:
        self.field = field

    @classmethod
    def handles(cls, field: Any, *, html: bool) -> bool:
        return False

    @property
    def label(self) -> str:
        return str(capfirst(self.field.verbose_name))

    @property
    def can_be_empty(self) -> bool:
        return bool(self.field.null or (self.field.blank and self.field.empty_strings_allowed))

    def read(self, record: Model) -> Any:
        """The stored column. A descriptor may answer otherwise, say in the active language."""
        name, columns = self.field.attname, vars(record)
        return self.to_json(columns[name] if name in columns else getattr(record, name))

    def write(self, record: Model, value: Any) -> None:
        setattr(record, self.field.attname, self.to_python(value))

    def restore(self, record: Model, value: Any) -> None:
        """The counterpart of `read()`: it sets this column and no other."""
        vars(record)[self.field.attname] = self.to_python(value)

    def to_json(self, value: Any) -> Any:
        return as_json_value(value)

    def to_python(self, value: Any) -> Any:
        return None if value is None else self.field.to_python(value)

    def comparable(self, value: Any) -> Any:
        """The value, less what saving a form alters though nobody touched the field."""
        return self.to_python(value)

    def same(self, one: Any, other: Any) -> bool:
        return bool(one == other or self.comparable(one) == self.comparable(other))

    def is_filled(self, record: Model) -> bool:
        return self.read(record) not in self.field.empty_values

    def describe(self, record: Model) -> Any:
        """What the model is shown."""
        return self.to_json(self.field.value_from_object(record))

    def images(self, record: Model) -> list[Any]:
        """The files that the model is shown as pixels."""
        return []

    def argument_options(self) -> dict[str, Any]:
        """For pydantic's `Field()`."""
        return {"description": str(self.field.help_text)}

    def tidy(self, text: str) -> str:
        """The model's own text, as the field's input would take it."""
        return text

    def problem(self, text: str, original: str, known: str) -> str:
        """What is wrong with a new text. It may repeat what `known` holds."""
        return ""

    def show(self, value: Any) -> str:
        return "" if value in (None, "") else str(localize(value))


def register_kind(kind: K) -> K:
    """A later kind is asked before the earlier ones."""
    _kinds.insert(0, kind)
    _known.clear()
    return kind


def kind_of(model: type[Model], name: str, *, html: bool = False) -> FieldKind:
    if (key := (model, name, html)) not in _known:
        field = model._meta.get_field(name)
        _known[key] = next((k for k in _kinds if k.handles(field, html=html)), FieldKind)(field)
    return _known[key]


def as_json_value(value: Any) -> Any:
    """A value in a form that `Field.to_python` turns back."""
    if isinstance(value, Model):
        value = value.pk
    if value is None or isinstance(value, bool | int | float | list | dict):
        return value
    return str(value)
