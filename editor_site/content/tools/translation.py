"""The writer of translated copies."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from django import forms
from django.db.models import Model
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.api import Context, Declined, Write, WriteTool
from editor_actions.api import EditorAction, arguments_for
from editor_site.content.models import ContentElement, Image, Language, Page
from editor_site.content.tools.drafts import slug_for

if TYPE_CHECKING:
    from pydantic import BaseModel

TEXT_FIELDS: dict[type[Model], tuple[str, ...]] = {
    Page: ("title", "seo_title", "description"),
    ContentElement: ("header", "text"),
}


class TranslationForm(forms.Form):
    language = forms.ChoiceField(
        label=_("Language"), choices=[("", "---------"), *Language.choices]
    )
    replace = forms.BooleanField(
        label=_("Replace an existing translation"),
        help_text=_("Only its text is replaced. If it is published, it stays published."),
        required=False,
    )


class CreateTranslationDraft(WriteTool):
    name = "create_translation_draft"
    description = "Save a translation of the record as a hidden copy."
    instruction = "Translate every field in full. Keep all HTML tags and attributes."
    binds = ["content.Page", "content.ContentElement"]
    html = ("text",)

    def editor_action(self) -> EditorAction:
        return EditorAction(
            label=_("Draft a translation"),
            description=_("Makes a hidden copy in another language. Pages first, then elements."),
            subjects=self.binds,
            icon="⇄",
            form=TranslationForm,
        )

    def get_reads(self, model: type[Model]) -> Sequence[str]:
        return _text_fields(model)

    def originals(self, subject: Model) -> Collection[str]:
        return [name for name in _text_fields(type(subject)) if getattr(subject, name).strip()]

    def creates(self, model: type[Model]) -> Collection[type[Model]]:
        return [model]

    def language(self, context: Context) -> str:
        return str(context.choices.get("language", ""))

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        model: type = type(context.subject)
        filled = self.originals(context.subject)
        names = _text_fields(model)
        empty = tuple(name for name in names if name not in filled)
        texts = arguments_for(model, names, html=self.html, ignored=empty)
        return texts if self.language(context) else _with_language(texts)

    def check(self, context: Context) -> None:
        if language := self.language(context):
            write = self._write(
                context, language, dict.fromkeys(self.originals(context.subject), "")
            )
            context.require(write.record, write.values)

    def propose(self, context: Context, arguments: Any) -> list[Write]:
        texts = {name: getattr(arguments, name) for name in self.originals(context.subject)}
        return [self._write(context, self.language(context) or arguments.language, texts)]

    def _write(self, context: Context, language: str, texts: dict[str, str]) -> Write:
        subject = context.subject
        if not texts:
            raise Declined(gettext("The record has no text to work from."))
        if record := _translation_to_replace(context, language):
            # Hiding it would take the pages below it off the site too, which no card shows.
            values: dict[str, Any] = dict.fromkeys(_text_fields(type(subject)), "") | texts
        else:
            record = type(subject)()
            values = {
                **texts,
                **_placement(context, language, texts),
                "language": language,
                "translation_of": subject,
                "hidden": True,
            }
        return Write(record, values, html=self.html, originals={name: name for name in texts})


def _text_fields(model: type[Model]) -> tuple[str, ...]:
    return TEXT_FIELDS[model._meta.concrete_model or model]


@cache
def _with_language(texts: "type[BaseModel]") -> "type[BaseModel]":
    from pydantic import create_model

    codes: Any = Literal[tuple(Language.values)]
    return create_model("Arguments", __base__=texts, language=(codes, ...))


def _translation_to_replace(context: Context, language: str) -> Any:
    subject = context.subject
    if subject.text_language == language:
        raise Declined(gettext("It is in that language already."))
    if subject.translation_of_id:
        raise Declined(gettext("It is a translation itself. Translate the original."))
    existing = subject.translations.filter(language=language).first()
    if existing and not context.choices.get("replace"):
        raise Declined(gettext("It has a translation in that language already."))
    return existing


def _placement(context: Context, language: str, texts: dict[str, str]) -> dict[str, Any]:
    subject = context.subject
    if isinstance(subject, Page):
        parent = subject.parent_id and _page_in(context, subject.parent_id, language)
        return {"slug": slug_for(texts.get("title", "")), "parent": parent}
    # The original's position keeps the order, whichever card is approved first.
    page = _page_in(context, subject.page_id, language)
    image = subject.image_id and context.find(Image, subject.image_id)
    return {"page": page, "position": subject.position, "image": image}


def _page_in(context: Context, key: int, language: str) -> Page:
    """The page's translation if the user can see one, or else the page itself."""
    versions = context.access.queryset(Page).filter(translation_of=key, language=language)
    seen = (page for page in versions if context.access.may("view", page))
    return next(seen, None) or context.find(Page, key)
