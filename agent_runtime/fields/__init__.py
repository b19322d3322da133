"""Field kinds, and the changes that they describe."""

from agent_runtime.fields.base import FieldKind, as_json_value, kind_of, register_kind
from agent_runtime.fields.changes import Change, by_row, installed_model
from agent_runtime.fields.reading import is_password, is_reverse, looks_secret, own_text

__all__ = [
    "Change",
    "FieldKind",
    "as_json_value",
    "by_row",
    "installed_model",
    "is_password",
    "is_reverse",
    "kind_of",
    "looks_secret",
    "own_text",
    "register_kind",
]
