"""Dataclasses as JSON, for the columns that hold a typed value."""

from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


def from_json(kind: type[T], values: Any) -> T:
    value: T = _adapter(kind).validate_python(values)
    return value


def to_json(value: Any) -> Any:
    """Defaults are left out, which keeps rows small."""
    return _adapter(type(value)).dump_python(value, mode="json", exclude_defaults=True)


@cache
def _adapter(kind: Any) -> Any:
    # Imported late, to keep start-up quick.
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
