"""Dataclasses as JSON, for the columns that hold a typed value."""

from typing import Any, TypeVar

T = TypeVar("T")
_adapters: dict[type, Any] = {}


def from_json(kind: type[T], values: Any) -> T:
    value: T = _adapter(kind).validate_python(values)
    return value


def to_json(value: Any) -> Any:
    """Defaults are left out, which keeps rows small."""
    return _adapter(type(value)).dump_python(value, mode="json", exclude_defaults=True)


def _adapter(kind: Any) -> Any:
    if kind not in _adapters:
        # Imported late, to keep start-up quick.
        from pydantic import TypeAdapter

        _adapters[kind] = TypeAdapter(kind)
    return _adapters[kind]
