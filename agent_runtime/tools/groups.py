"""Tool groups, and how sensitive their data is."""

from django.db import models
from django.utils.translation import gettext_lazy as _

from agent_runtime.providers.trust import DataClass


class Group(models.TextChoices):
    CONTENT = "content", _("Content")
    STRUCTURE = "structure", _("Structure")
    EDITING = "editing", _("Editing")


GROUP_DATA_CLASSES: dict[str, DataClass] = {
    Group.CONTENT: DataClass.EDITORIAL,
    # Not public, since a page tree names hidden pages too.
    Group.STRUCTURE: DataClass.EDITORIAL,
    Group.EDITING: DataClass.EDITORIAL,
}


def group_label(group: str) -> str:
    return str(Group(group).label) if group in Group.values else group
