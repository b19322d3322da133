"""The common action: read some fields of a record and write others."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.conf import global_settings, settings
from django.conf.locale import LANG_INFO
from django.core.exceptions import FieldDoesNotExist
from django.db.models import ImageField, Model, Q
from django.db.models.constants import LOOKUP_SEP
from django.forms import Form
from django.utils.translation import gettext

from agent_runtime.fields import is_password, kind_of
from agent_runtime.models import Declined
from agent_runtime.tools import Context, Group, Write, WriteTool, language_name
from editor_actions.declarations import DEFAULT_ICON, EditorAction
from editor_actions.fields.arguments import arguments_for

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise
    from pydantic import BaseModel


class FieldAction(WriteTool):
    description = "Save the new values."

    def __init__(
        self,
        *,
        name: str,
        label: "StrOrPromise",
        description: "StrOrPromise" = "",
        model: str | type[Model],
        reads: Sequence[str],
        writes: Sequence[str],
        instruction: str,
        html: Collection[str] = (),
        where: Mapping[str, Q] = {},
        icon: str = DEFAULT_ICON,
        form: type[Form] | None = None,
        group: str = Group.EDITING,
        permission: str = "",
    ) -> None:
        if any(isinstance(names, str) for names in (reads, writes, html)):
            raise TypeError(f"{name}: reads, writes and html are lists of field names.")
        self.name, self.group, self.permission = name, group, permission
        self.binds = [model if isinstance(model, str) else model._meta.label]
        self.reads, self.writes, self.html, self.where = reads, tuple(writes), html, where
        self._instruction = instruction
        self._declared = {"label": label, "description": description, "icon": icon, "form": form}

    def editor_action(self) -> EditorAction:
        declared: dict[str, Any] = self._declared
        return EditorAction(subjects=self.binds, **declared)

    @cached_property
    def model(self) -> type[Model]:
        return apps.get_model(self.binds[0])

    @cached_property
    def instruction(self) -> str:  # type: ignore[override]
        languages = [f"Write {n} in {language_name(code)}." for n, code in self._languages.items()]
        keep_markup = "Keep all HTML tags and attributes." if self._html_originals else ""
        return " ".join(filter(None, [str(self._instruction), *languages, keep_markup]))

    @cached_property
    def extractive(self) -> bool:  # type: ignore[override]
        return (
            not (self._originals or self._languages)
            and all(kind_of(self.model, name).is_prose for name in self.writes)
            and not any(isinstance(_field_at(self.model, p), ImageField) for p in self.reads)
        )

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        ignored = tuple(name for name in self.writes if name not in self._wanted(context))
        return arguments_for(self.model, tuple(self.writes), html=self._html, ignored=ignored)

    def check(self, context: Context) -> None:
        if not self._wanted(context):
            raise Declined(gettext("The record has no text to work from."))

    def propose(self, context: Context, arguments: Any) -> list[Write]:
        values = {name: getattr(arguments, name) for name in self._wanted(context)}
        return [Write(context.subject, values, html=self._html, originals=self._originals)]

    def originals(self, subject: Model) -> Collection[str]:
        return self._originals.values()

    def language(self, context: Context) -> str:
        codes = set(self._languages.values())
        if codes:
            return codes.pop() if len(codes) == 1 else ""
        return super().language(context)

    def problems(self) -> Iterator[str]:
        """What is wrong with the fields that it names."""
        if not self.writes:
            yield "It writes no field."
        for path in dict.fromkeys([*self.reads, *self.writes, *self.html, *self.where]):
            field = _field_at(self.model, path)
            if field is None:
                yield f"{self.model._meta.label} has no field {path!r}."
            elif is_password(field):
                yield f"{path!r} must not go to a language model."
            elif path in self.writes and (LOOKUP_SEP in path or not is_writable(field)):
                yield f"{path!r} is not a text, number, date or flag that the record can be given."

    def _wanted(self, context: Context) -> list[str]:
        """Not the fields to keep, and not the translation of an empty field."""
        return [
            name
            for name in self.writes
            if name not in context.keep
            and (self._originals.get(name, name) == name or self._original(context, name))
        ]

    def _original(self, context: Context, name: str) -> Any:
        return getattr(context.subject, self._originals[name])

    @cached_property
    def _languages(self) -> dict[str, str]:
        """The written fields that are translation columns, such as `title_de`."""
        # A second field must share the stem, or `sold_as` would count as Assamese.
        stems = [_split_language(field.name)[0] for field in self.model._meta.fields]
        columns = {name: _split_language(name) for name in self.writes}
        return {n: code for n, (stem, code) in columns.items() if code and stems.count(stem) > 1}

    @cached_property
    def _originals(self) -> dict[str, str]:
        """For each written field, the field that it is a translation or rewrite of."""
        originals = {name: name for name in self.writes if name in self.reads}
        for name in self._languages:
            stem = _split_language(name)[0]
            for path in self.reads:
                if path != name and _split_language(path)[0] == stem:
                    originals[name] = path
                    break
        return originals

    @cached_property
    def _html_originals(self) -> list[str]:
        return [name for name in self._html if name in self._originals]

    @cached_property
    def _html(self) -> tuple[str, ...]:
        return tuple(n for n in self.writes if {n, self._originals.get(n)}.intersection(self.html))


def is_writable(field: Any) -> bool:
    return bool(
        field.editable and not field.primary_key and kind_of(field.model, field.name).argument_type
    )


def _field_at(model: type[Model], path: str) -> Any:
    """The field at the end of a path such as "category__name", or None."""
    field: Any = None
    for name in path.split(LOOKUP_SEP):
        if field and not (model := field.related_model):
            return None
        try:
            field = model._meta.get_field(name)
        except FieldDoesNotExist:
            return None
    # A generic foreign key leads to no one model.
    return None if field.is_relation and not field.related_model else field


def _split_language(name: str) -> tuple[str, str]:
    """`title_pt_br` is ("title", "pt-br"), and `title` is ("title", "")."""
    parts = name.split("_")
    for length in (2, 1):
        if (
            len(parts) > length
            and (code := "-".join(parts[-length:])) in LANG_INFO
            and _is_meant(code)
        ):
            return "_".join(parts[:-length]), code
    return name, ""


def _is_meant(code: str) -> bool:
    """`order_no` and `order_id` are not Norwegian and Indonesian, unless the site says so."""
    is_declared = settings.LANGUAGES is not global_settings.LANGUAGES and code in dict(
        settings.LANGUAGES
    )
    return is_declared or code not in ("id", "no")
