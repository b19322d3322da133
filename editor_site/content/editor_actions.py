from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from editor_actions.api import FieldAction, register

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
