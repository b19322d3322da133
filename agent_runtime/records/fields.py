"""What kind of field this is, and when its values count as empty or the same."""

import re
from typing import Any

from django.core.validators import MaxLengthValidator
from django.db.models import BinaryField, CharField, ForeignObjectRel, Model, TextField

_SECRET_NAME = re.compile(r"(^|_)(passwd|secret|token|(api|access|private)_?key)(_|$)")
# What a rich-text editor leaves behind in a field that was emptied.
_BLANK = re.compile(r"(?:\s|&nbsp;|</?p>|<br ?/?>)*+")


def is_text(field: Any) -> bool:
    return isinstance(field, CharField | TextField) and not field.choices


def is_reverse(field: Any) -> bool:
    """Whether the related records point at this one, so that no form of it has the field."""
    return isinstance(field, ForeignObjectRel) or bool(field.one_to_many)


def is_password(field: Any) -> bool:
    """Never read, whoever asks."""
    return "password" in field.name.lower() or isinstance(field, BinaryField)


def looks_secret(field: Any) -> bool:
    """Read only if a developer names it."""
    return is_password(field) or bool(_SECRET_NAME.search(field.name.lower()))


def own_text(model: type[Model]) -> list[str]:
    """The fields that a task is shown of its subject."""
    texts = (field for field in model._meta.fields if isinstance(field, CharField | TextField))
    return [field.name for field in texts if not looks_secret(field)]


def max_length(field: Any) -> int | None:
    validators = (each for each in field.validators if isinstance(each, MaxLengthValidator))
    lengths = [field.max_length, *(each.limit_value for each in validators)]
    return min((length for length in lengths if isinstance(length, int)), default=None)


def can_be_empty(field: Any) -> bool:
    return bool(field.null or is_text(field) or (field.blank and field.empty_strings_allowed))


def is_filled(record: Model, name: str) -> bool:
    field: Any = record._meta.get_field(name)
    value = field.value_from_object(record)
    return not (value in field.empty_values or (isinstance(value, str) and _BLANK.fullmatch(value)))


def as_typed(text: str) -> str:
    """A browser sends every line break as CRLF, and a form strips what surrounds a text."""
    return text.replace("\r\n", "\n").strip()


def comparable(field: Any, value: Any) -> Any:
    """A JSON value, less what saving the change form alters though nobody touched the field."""
    if isinstance(field, CharField | TextField):
        return as_typed(str(value or ""))
    return None if value is None else field.to_python(value)
