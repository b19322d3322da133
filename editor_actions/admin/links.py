"""Addresses that several pages lead to."""

from typing import NamedTuple
from urllib.parse import urlencode
from uuid import UUID

from django.contrib.admin import AdminSite
from django.db.models import Model
from django.urls import reverse

from agent_runtime.hosts import Access
from editor_actions.models import Batch


class Link(NamedTuple):
    key: str
    name: str
    url: str


def record_links(access: Access, model: type[Model] | None, keys: list[str]) -> dict[str, Link]:
    """By key, for the records that the user may see."""
    if model is None or not keys:
        return {}
    return {
        key: Link(key, str(record), access.url(record))
        for key, record in access.records(model, keys).items()
    }


def confirmation_url(
    site: AdminSite, selection_id: UUID, offset: int = 0, like: Batch | None = None
) -> str:
    """`like` is the batch whose note and choices the form starts with."""
    query = {"selection": selection_id, "offset": offset, "like": like and like.pk}
    path = reverse("admin:editor_actions_action_confirm", current_app=site.name)
    return f"{path}?{urlencode({name: value for name, value in query.items() if value})}"
