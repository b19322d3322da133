"""Writers that add one hidden record to a page."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from anyascii import anyascii
from django.db.models import Model, Q
from django.utils.text import slugify
from django.utils.translation import gettext_lazy as _

from agent_runtime.api import Context, Write, WriteTool
from editor_actions.api import EditorAction, arguments_for
from editor_site.content.models import ContentElement, Page

if TYPE_CHECKING:
    from pydantic import BaseModel

SLUG_LENGTH = 60


def slug_for(title: str) -> str:
    # By itself, slugify drops letters such as ß and œ.
    return slugify(anyascii(title))[:SLUG_LENGTH].strip("-") or "page"


class Draft(WriteTool):
    binds = ["content.Page"]
    reads = ["title", "description", "elements__header", "elements__text"]
    # Without the hidden ones, one approved draft is no news to the next draft's card.
    where = {"elements": Q(hidden=False)}
    html = ["elements__text"]
    extractive = True


class CreateElementDraft(Draft):
    name = "create_content_element_draft"
    description = "Add one hidden content element to the end of the page."
    instruction = "Write what the editor asks for, or else a short summary. Use simple HTML."

    def editor_action(self) -> EditorAction:
        return EditorAction(
            label=_("Draft a content element"),
            description=_("Adds one hidden element to the page. Say in the note what it is about."),
            subjects=self.binds,
            icon="¶",
        )

    def creates(self, model: type[Model]) -> Collection[type[Model]]:
        return [ContentElement]

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        return arguments_for(ContentElement, ("header", "text"), html=("text",))

    def propose(self, context: Context, arguments: Any) -> list[Write]:
        # No position: saving appends it, so drafts for one page cannot get in each other's way.
        values = {**arguments.model_dump(), "page": context.subject, "hidden": True}
        return [Write(ContentElement(), values, html=["text"])]


class CreatePageDraft(Draft):
    name = "create_page_draft"
    description = "Add one hidden page below this page."
    instruction = "Give the new page the topic that the editor asks for, or else one that fits."

    def editor_action(self) -> EditorAction:
        return EditorAction(
            label=_("Draft a subpage"),
            description=_("Adds one hidden page below this one. Say in the note what it is about."),
            subjects=self.binds,
            icon="+",
        )

    def creates(self, model: type[Model]) -> Collection[type[Model]]:
        return [Page]

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        return arguments_for(Page, ("title", "description"))

    def propose(self, context: Context, arguments: Any) -> list[Write]:
        values = {
            **arguments.model_dump(),
            "slug": slug_for(arguments.title),
            "parent": context.subject,
            "language": context.subject.language,
            "hidden": True,
        }
        return [Write(Page(), values)]
