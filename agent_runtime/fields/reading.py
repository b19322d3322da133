"""Which fields may go to a language model."""

import re
from typing import Any

from django.db.models import BinaryField, CharField, ForeignObjectRel, Model, TextField

_SECRET_NAME = re.compile(r"(^|_)(passwd|secret|token|(api|access|private)_?key)(_|$)")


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
