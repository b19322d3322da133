from django.apps import apps
from django.db import models


def installed_model(label: str) -> type[models.Model] | None:
    """The model with this label, unless it has been removed from the project."""
    try:
        return apps.get_model(label)
    except (LookupError, ValueError):
        return None


class BoundToSubject(models.Model):
    """Names a record of any model, and the admin site whose rights apply to it."""

    admin_site = models.CharField(max_length=100)
    subject_type = models.CharField(max_length=200, blank=True)
    subject_id = models.CharField(max_length=255, blank=True)

    class Meta:
        abstract = True

    @property
    def subject_model(self) -> type[models.Model] | None:
        return installed_model(self.subject_type)
