"""A tool's arguments, derived from a model's fields."""

from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Literal

from django.db import models
from django.utils import translation

from agent_runtime.records.changes import concrete_field
from agent_runtime.records.fields import is_text, max_length

if TYPE_CHECKING:
    from pydantic import BaseModel

# Subclasses first.
_TYPES: dict[type, type] = {
    models.CharField: str,
    models.TextField: str,
    models.BooleanField: bool,
    models.IntegerField: int,
    models.FloatField: float,
    models.DecimalField: Decimal,
    models.DateTimeField: datetime,
    models.DateField: date,
    models.TimeField: time,
}
_FORMATS: dict[type, str] = {
    models.SlugField: "Lower-case letters, digits and hyphens.",
    models.EmailField: "An e-mail address.",
    models.URLField: "A URL.",
}


def python_type(field: Any) -> type | None:
    """None for a field that a model cannot fill in, such as a relation or a file."""
    return next((kind for base, kind in _TYPES.items() if isinstance(field, base)), None)


def is_prose(field: Any) -> bool:
    return is_text(field) and not isinstance(field, tuple(_FORMATS))


@lru_cache(maxsize=256)
def arguments_for(
    model: type[models.Model],
    names: tuple[str, ...],
    *,
    html: tuple[str, ...] = (),
    ignored: tuple[str, ...] = (),
) -> "type[BaseModel]":
    """One required argument per name. Those in `ignored` are not asked for, but tolerated.

    The fields' own validators run later, on the record.
    """
    from pydantic import ConfigDict, create_model
    from pydantic.json_schema import SkipJsonSchema

    unlisted: Any = SkipJsonSchema
    definitions: dict[str, Any] = dict.fromkeys(ignored, (unlisted[Any], None))
    # The result is shared between users, so it cannot be in the language of one.
    with translation.override(None):
        for name in names:
            if name not in ignored:
                definitions[name] = _definition(concrete_field(model, name), is_html=name in html)
    config = ConfigDict(protected_namespaces=())
    return create_model("Arguments", __config__=config, **definitions)


def _definition(field: Any, *, is_html: bool) -> tuple[Any, Any]:
    from pydantic import Field

    kind: Any = python_type(field)
    hints = [str(field.help_text), *(h for base, h in _FORMATS.items() if isinstance(field, base))]
    options: dict[str, Any] = {}
    if field.choices and kind in (str, int):
        labels = {
            getattr(value, "value", value): label
            for value, label in field.flatchoices
            if value not in (None, "")
        }
        kind = Literal[tuple(labels)]
        hints.append(", ".join(f"{value} = {label}" for value, label in labels.items()))
    elif kind is str:
        options["max_length"] = max_length(field)
        if is_html:
            options["json_schema_extra"] = {"contentMediaType": "text/html"}
    return kind, Field(description=" ".join(filter(None, hints)) or None, **options)
