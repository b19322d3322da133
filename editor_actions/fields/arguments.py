"""A tool's arguments, derived from a model's fields."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

from django.db import models
from django.utils import translation

from agent_runtime.fields import kind_of

if TYPE_CHECKING:
    from pydantic import BaseModel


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
    from pydantic import ConfigDict, Field, create_model
    from pydantic.json_schema import SkipJsonSchema

    unlisted: Any = SkipJsonSchema
    definitions: dict[str, Any] = dict.fromkeys(ignored, (unlisted[Any], None))
    # The result is shared between users, so it cannot be in the language of one.
    with translation.override(None):
        for name in names:
            if name not in ignored:
                kind = kind_of(model, name, html=name in html)
                options = {key: value for key, value in kind.argument_options().items() if value}
                definitions[name] = kind.argument_type, Field(**options)
    config = ConfigDict(protected_namespaces=())
    return create_model("Arguments", __config__=config, **definitions)
