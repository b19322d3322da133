"""The kinds of Django's own fields."""

import json
import re
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Literal

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.core.validators import MaxLengthValidator
from django.db import models
from django.db.models import Model
from django.utils import timezone, translation
from django.utils.translation import gettext

from agent_runtime.fields.base import FieldKind, register_kind
from agent_runtime.text import markup
from agent_runtime.text.typed import as_typed

# What a rich-text editor leaves behind in a field that was emptied.
_BLANK = re.compile(r"(?:\s|&nbsp;|</?p>|<br ?/?>)*+")
_FORMATS: dict[type, str] = {
    models.SlugField: "Lower-case letters, digits and hyphens.",
    models.EmailField: "An e-mail address.",
    models.URLField: "A URL.",
}
# Subclasses come before their bases.
_SCALARS: dict[type, type] = {
    models.BooleanField: bool,
    models.IntegerField: int,
    models.FloatField: float,
    models.DecimalField: Decimal,
    models.DateTimeField: datetime,
    models.DateField: date,
    models.TimeField: time,
}


@register_kind
class Text(FieldKind):
    argument_type = str
    is_text = True
    can_be_empty = True

    def __init__(self, field: Any) -> None:
        super().__init__(field)
        limits = (v.limit_value for v in field.validators if isinstance(v, MaxLengthValidator))
        lengths = (each for each in (field.max_length, *limits) if isinstance(each, int))
        self.max_length = min(lengths, default=None)
        self._format = next((w for base, w in _FORMATS.items() if isinstance(field, base)), "")
        self.is_prose = not self._format

    @classmethod
    def handles(cls, field: Any, *, html: bool) -> bool:
        return isinstance(field, models.CharField | models.TextField)

    def comparable(self, value: Any) -> str:
        return as_typed(str(value or ""))

    def is_filled(self, record: Model) -> bool:
        return not _BLANK.fullmatch(str(self.read(record) or ""))

    def argument_options(self) -> dict[str, Any]:
        description = f"{self.field.help_text} {self._format}".strip()
        return {"description": description, "max_length": self.max_length}

    def tidy(self, text: str) -> str:
        if isinstance(self.field, models.CharField):
            text = " ".join(filter(None, map(str.strip, text.splitlines())))
        return text.strip()


@register_kind
class RichText(Text):
    @classmethod
    def handles(cls, field: Any, *, html: bool) -> bool:
        return html and super().handles(field, html=html)

    def argument_options(self) -> dict[str, Any]:
        media_type = {"contentMediaType": "text/html"}
        return {**super().argument_options(), "json_schema_extra": media_type}

    def problem(self, text: str, original: str, known: str) -> str:
        if original:
            return markup.markup_difference(text, original)
        return markup.unsafe_markup(text, known)


@register_kind
class Scalar(FieldKind):
    """A number, a flag, a date or a time."""

    def __init__(self, field: Any) -> None:
        super().__init__(field)
        self.argument_type = _scalar_type(field)

    @classmethod
    def handles(cls, field: Any, *, html: bool) -> bool:
        return _scalar_type(field) is not None

    def to_json(self, value: Any) -> Any:
        if isinstance(value, datetime) and timezone.is_aware(value) != settings.USE_TZ:
            convert = timezone.make_aware if settings.USE_TZ else timezone.make_naive
            value = convert(value, timezone.get_default_timezone())
        return super().to_json(value)

    def show(self, value: Any) -> str:
        if isinstance(value, bool):
            return gettext("Yes") if value else gettext("No")
        return super().show(value)


@register_kind
class Choice(FieldKind):
    @classmethod
    def handles(cls, field: Any, *, html: bool) -> bool:
        return bool(getattr(field, "choices", None)) and not field.is_relation

    @property
    def argument_type(self) -> Any:
        plain = str if Text.handles(self.field, html=False) else _scalar_type(self.field)
        return Literal[tuple(self._labels)] if plain in (str, int) else plain

    def comparable(self, value: Any) -> Any:
        return super().comparable(None if value == "" else value)

    def describe(self, record: Model) -> Any:
        # A label says more than a code. The language of the admin is no guide to the record's.
        with translation.override(None):
            return self.show(super().describe(record))

    def argument_options(self) -> dict[str, Any]:
        labels = ", ".join(f"{value} = {label}" for value, label in self._labels.items())
        return {"description": f"{self.field.help_text} {labels}".strip()}

    def show(self, value: Any) -> str:
        labels = {str(key): label for key, label in self._labels.items()}
        return str(labels.get(str(value)) or super().show(value))

    @property
    def _labels(self) -> dict[Any, Any]:
        choices = ((getattr(key, "value", key), label) for key, label in self.field.flatchoices)
        return {key: label for key, label in choices if key not in (None, "")}


@register_kind
class ForeignKey(FieldKind):
    def __init__(self, field: Any) -> None:
        super().__init__(field)
        self.target = field.related_model if field.target_field.primary_key else None

    @classmethod
    def handles(cls, field: Any, *, html: bool) -> bool:
        return isinstance(field, models.ForeignKey)

    def to_json(self, value: Any) -> Any:
        is_record = isinstance(value, Model)
        return super().to_json(
            self.field.target_field.value_from_object(value) if is_record else value
        )

    def restore(self, record: Model, value: Any) -> None:
        # The descriptor also forgets the related record that it has cached.
        self.write(record, value)


@register_kind
class Json(FieldKind):
    @classmethod
    def handles(cls, field: Any, *, html: bool) -> bool:
        return isinstance(field, models.JSONField)

    def to_json(self, value: Any) -> Any:
        return json.loads(json.dumps(value, cls=self.field.encoder or DjangoJSONEncoder))

    def to_python(self, value: Any) -> Any:
        return json.loads(json.dumps(value), cls=self.field.decoder)

    def show(self, value: Any) -> str:
        return "" if value is None else json.dumps(value, ensure_ascii=False)


@register_kind
class Picture(FieldKind):
    @classmethod
    def handles(cls, field: Any, *, html: bool) -> bool:
        return isinstance(field, models.ImageField)

    def describe(self, record: Model) -> None:
        return None

    def images(self, record: Model) -> list[Any]:
        file = self.field.value_from_object(record)
        # An optional image that was left out is no fault of the record.
        return [file] if file or not self.field.blank else []


def _scalar_type(field: Any) -> type | None:
    return next((kind for base, kind in _SCALARS.items() if isinstance(field, base)), None)
