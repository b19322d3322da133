"""The writer of an image's alternative text."""

from django.conf import settings
from django.db.models import Q, Window
from django.db.models.expressions import RawSQL
from django.db.models.functions import RowNumber
from django.db.models.lookups import LessThanOrEqual
from django.utils.translation import gettext_lazy as _

from agent_runtime.api import Context
from editor_actions.api import FieldAction

# A logo is on every page, and a few of them say enough about it.
MAX_USES = 3
# Hidden pages and all below them. The ORM cannot follow a tree to any depth.
UNPUBLISHED_PAGES = """
    WITH RECURSIVE unpublished (id) AS (
        SELECT id FROM content_page WHERE hidden
        UNION
        SELECT child.id FROM content_page child JOIN unpublished ON child.parent_id = unpublished.id
    )
    SELECT id FROM unpublished
"""
IS_PUBLIC = Q(hidden=False) & ~Q(page__in=RawSQL(UNPUBLISHED_PAGES, ()))


class SetAlternativeText(FieldAction):
    description = "Set the image's alternative text."

    def __init__(self) -> None:
        use = Window(RowNumber(), partition_by="image", order_by="pk")
        page_text = ["title", "elements__header", "elements__text"]
        super().__init__(
            name="set_file_alternative_text",
            label=_("Write alternative text"),
            description=_("Describes the image for people who cannot see it."),
            icon="◩",
            model="content.Image",
            reads=["file", *(f"elements__page__{path}" for path in page_text)],
            # A draft's words must not reach a text that visitors get.
            where={
                "elements": Q(LessThanOrEqual(use, MAX_USES), IS_PUBLIC),
                "elements__page__elements": Q(hidden=False),
            },
            html=["elements__page__elements__text"],
            writes=["alt_text"],
            instruction=(
                "Say in one sentence what the image shows, for someone who cannot see it. "
                "The text of the pages that use it is only context."
            ),
        )

    def language(self, context: Context) -> str:
        uses = context.subject.elements.select_related("page")
        first = uses.alias(is_public=IS_PUBLIC).order_by("-is_public", "pk").first()
        return str(first.text_language if first else settings.LANGUAGE_CODE)
