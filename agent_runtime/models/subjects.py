from typing import Any

from django.db import connection, models
from django.db.models import (
    Case,
    CharField,
    Exists,
    IntegerField,
    Model,
    OuterRef,
    Q,
    QuerySet,
    UUIDField,
    Value,
    When,
)
from django.db.models.functions import Cast, Replace
from django.db.models.lookups import Exact
from django.utils.translation import gettext

from agent_runtime.fields.changes import installed_model


def unseen_record() -> str:
    return gettext("The record does not exist or is not available.")


def has_plain_key(model: type[Model]) -> bool:
    return isinstance(model._meta.pk, IntegerField | CharField | UUIDField)


def is_subject(label: str, records: QuerySet[Any]) -> Q:
    """Whether a run's subject is among `records`. It costs one index look-up per run."""
    field: Any = records.model._meta.pk
    # PostgreSQL would fail on casting another model's key, so those become NULL first.
    key: Any = Case(When(Exact(OuterRef("subject_type"), label), then=OuterRef("subject_id")))
    if isinstance(field, UUIDField) and not connection.features.has_native_uuid_field:
        key = Replace(key, Value("-"), output_field=field)
    elif not isinstance(field, CharField):
        key = Cast(key, field)
    return Q(Exists(records.filter(pk=key)))


class BoundToSubject(models.Model):
    """Names a record of any model, and the host whose rights apply to it."""

    host = models.CharField(max_length=100)
    subject_type = models.CharField(max_length=200, blank=True)
    subject_id = models.CharField(max_length=255, blank=True)

    class Meta:
        abstract = True

    @property
    def subject_model(self) -> type[models.Model] | None:
        return installed_model(self.subject_type)
