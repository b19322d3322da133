"""Tool groups, how sensitive their data is, and which providers may receive it."""

from django.db import models
from django.utils.translation import gettext_lazy as _


class DataClass(models.IntegerChoices):
    PUBLIC = 1, _("Public")
    EDITORIAL = 2, _("Editorial")
    CONFIDENTIAL = 3, _("Confidential")


class TrustZone(models.TextChoices):
    UNTRUSTED = "untrusted", _("Untrusted")
    EXTERNAL = "external", _("External")
    LOCAL = "local", _("Local")

    def admits(self, data_class: DataClass) -> bool:
        return data_class <= _HIGHEST_ADMITTED[self]


class Group(models.TextChoices):
    CONTENT = "content", _("Content")
    STRUCTURE = "structure", _("Structure")
    EDITING = "editing", _("Editing")


_HIGHEST_ADMITTED = {
    TrustZone.UNTRUSTED: DataClass.PUBLIC,
    TrustZone.EXTERNAL: DataClass.EDITORIAL,
    TrustZone.LOCAL: DataClass.CONFIDENTIAL,
}
GROUP_DATA_CLASSES: dict[str, DataClass] = {
    Group.CONTENT: DataClass.EDITORIAL,
    # A page tree names hidden pages too.
    Group.STRUCTURE: DataClass.EDITORIAL,
    Group.EDITING: DataClass.EDITORIAL,
}


def group_label(group: str) -> str:
    return str(Group(group).label) if group in Group.values else group
