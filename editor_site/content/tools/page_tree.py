"""The tool that reads how pages are nested."""

from functools import cache
from typing import TYPE_CHECKING, Any

from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from agent_runtime.api import Context, Group, ReadTool
from editor_site.content.models import Page

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_PAGES = 60
MAX_LEVELS = 4
FIELDS = ("title", "parent", "language", "hidden")


class PageTree(ReadTool):
    name = "page_tree"
    label = _("Read the page tree")
    summary = _("Lets a task see how the pages are nested.")
    description = "List pages level by level, from the top or from the page `root`."
    group = Group.STRUCTURE

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        return _arguments()

    def read(self, context: Context, arguments: Any) -> dict[str, Any]:
        access = context.access
        level = Q(parent=None) if arguments.root is None else Q(pk=arguments.root)
        pages: dict[int, dict[str, Any]] = {}
        for depth in range(MAX_LEVELS + 1):
            room = MAX_PAGES - len(pages) if depth < MAX_LEVELS else 0
            found = list(access.queryset(Page).filter(level).exclude(pk__in=pages)[: room + 1])
            seen = [page for page in found[:room] if access.may("view", page)]
            for page in seen:
                shown = access.readable_fields(Page, page)
                values = {name: page.serializable_value(name) for name in FIELDS if name in shown}
                if page.parent_id not in pages:
                    values.pop("parent", None)
                pages[page.pk] = {"id": page.pk, **values}
            if len(found) > room or not seen:
                break
            level = Q(parent__in=seen)
        return {"pages": list(pages.values()), "may_have_more": len(found) > room}


@cache
def _arguments() -> "type[BaseModel]":
    from pydantic import create_model

    return create_model("Arguments", root=(int | None, None))
