"""How sensitive data is, and which providers may receive it."""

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


_HIGHEST_ADMITTED = {
    TrustZone.UNTRUSTED: DataClass.PUBLIC,
    TrustZone.EXTERNAL: DataClass.EDITORIAL,
    TrustZone.LOCAL: DataClass.CONFIDENTIAL,
}
