from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from editor_actions.api import FieldAction, register
from editor_site.content.tools.alt_text import SetAlternativeText
from editor_site.content.tools.drafts import CreateElementDraft, CreatePageDraft
from editor_site.content.tools.page_tree import PageTree
from editor_site.content.tools.targets import AttachImage, MoveElement
from editor_site.content.tools.translation import CreateTranslationDraft

register(
    FieldAction(
        name="update_page_metadata",
        label=_("Write SEO title and description"),
        description=_("Sums up the page's visible text for search engines."),
        model="content.Page",
        reads=["title", "elements__header", "elements__text"],
        # A draft's words must not reach a public description.
        where={"elements": Q(hidden=False)},
        html=["elements__text"],
        writes=["seo_title", "description"],
        instruction="Write the page's title and description for search results.",
    )
)
register(SetAlternativeText())
register(CreateTranslationDraft())
register(CreateElementDraft())
register(MoveElement())
register(CreatePageDraft())
register(AttachImage())
register(PageTree())
