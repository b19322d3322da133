"""Writers that point an element at a record which the editor has chosen or named."""

import re
import unicodedata
from abc import abstractmethod
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from django import forms
from django.db.models import Model, Q
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.api import Context, Declined, Invalid, Write, WriteTool
from editor_actions.api import EditorAction
from editor_site.content.models import Image, Page

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_NAMESAKES = 50


class RecordField(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Model) -> str:
        # Names repeat.
        return f"{obj} (#{obj.pk})"


class MoveForm(forms.Form):
    page = RecordField(
        Page.objects.order_by("title"),
        label=_("Destination page"),
        help_text=_("Or name the page in the note."),
        required=False,
    )


class AttachForm(forms.Form):
    image = RecordField(
        Image.objects.order_by("file"),
        label=_("Image"),
        help_text=_("Or name the image file in the note."),
        required=False,
    )


class Targeting(WriteTool):
    binds = ["content.ContentElement"]
    # Offline can make the call when the target is chosen, since nothing is left to fill in.
    extractive = True
    # The element's foreign key, and the form's field for it.
    field: str
    target_model: type[Model]

    @abstractmethod
    def named(self, pattern: str) -> Q:
        """The records whose name matches a regular expression in full."""

    @abstractmethod
    def write(self, context: Context, target: Any) -> Write:
        """Raises `Declined` if the element cannot take this target."""

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        return _arguments(None if self.field in context.choices else self.field)

    def check(self, context: Context) -> None:
        if self.field in context.choices:
            self.propose(context, None)
        elif not context.note:
            raise Declined(gettext("Choose the target in the form, or name it in the note."))

    def propose(self, context: Context, arguments: Any) -> list[Write]:
        if self.field in context.choices:
            target = context.find(self.target_model, context.choices[self.field])
        else:
            target = self._resolve(context, _plain(getattr(arguments, self.field)), arguments.by)
        return [self.write(context, target)]

    def _resolve(self, context: Context, name: str, by: str) -> Model:
        pattern = _in_any_case(name)
        # Only the editor's own words count, so that no record's text can pick the target.
        if not (name and re.search(rf"(?<!\w){pattern}(?!\w)", _plain(context.note))):
            raise Invalid(f"{self.field}: The editor did not write that. Copy their words exactly.")
        if by == "id":
            condition = Q(pk=int(name)) if name.isdecimal() else Q(pk__in=[])
        else:
            condition = self.named(pattern)
        namesakes = context.access.queryset(self.target_model).filter(condition)[:MAX_NAMESAKES]
        found = [each for each in namesakes if context.access.may("view", each)]
        if len(found) == 1:
            return found[0]
        message = (
            gettext("Several %(records)s are named “%(name)s”. Choose one, or give its ID.")
            if found
            else gettext("None of the available %(records)s is named “%(name)s”.")
        )
        records = self.target_model._meta.verbose_name_plural
        raise Declined(message % {"records": records, "name": name})


class MoveElement(Targeting):
    name = "move_content_element"
    description = "Move the element to the end of the page that the editor chose or named."
    field, target_model = "page", Page

    def editor_action(self) -> EditorAction:
        return EditorAction(
            label=_("Move to another page"),
            description=_("Puts the element at the end of the page that you choose or name."),
            subjects=self.binds,
            icon="→",
            form=MoveForm,
        )

    def named(self, pattern: str) -> Q:
        return Q(title__regex=f"^{pattern}$")

    def check(self, context: Context) -> None:
        context.require(context.subject, ["page", "position"])
        context.require(context.subject.page)
        super().check(context)

    def write(self, context: Context, target: Page) -> Write:
        if context.subject.page_id == target.pk:
            raise Declined(gettext("The element is on that page already."))
        context.require(target)
        # Saving turns no position into the last, so moves to one page never conflict.
        return Write(context.subject, {"page": target, "position": None}, moves=["page"])


class AttachImage(Targeting):
    name = "attach_file_to_content_element"
    description = "Give the element the existing image that the editor chose or named."
    field, target_model = "image", Image
    writes = ["image"]

    def editor_action(self) -> EditorAction:
        return EditorAction(
            label=_("Attach an image"),
            description=_("Gives the element the image that you choose or name."),
            subjects=self.binds,
            icon="▣",
            form=AttachForm,
        )

    def named(self, pattern: str) -> Q:
        return Q(file__regex=rf"(^|/){pattern}(\.\w+)?$")

    def write(self, context: Context, target: Image) -> Write:
        if context.subject.image_id == target.pk:
            raise Declined(gettext("The element has that image already."))
        return Write(context.subject, {"image": target})


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split()).strip("#\"'“”„‘’«» ")


def _in_any_case(name: str) -> str:
    """Not `iexact`: SQLite, and PostgreSQL in the C locale, know the case of ASCII letters only."""
    spellings = (map(re.escape, sorted({each, each.lower(), each.upper()})) for each in name)
    return "".join(f"(?:{'|'.join(each)})" for each in spellings)


@cache
def _arguments(field: str | None) -> "type[BaseModel]":
    from pydantic import Field, create_model

    wanted: dict[str, Any] = {}
    if field:
        wanted[field] = (str, Field(description="As the editor wrote it.", max_length=200))
        wanted["by"] = (Literal["name", "id"], ...)
    return create_model("Arguments", **wanted)
