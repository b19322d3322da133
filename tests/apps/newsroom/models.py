"""A host's models whose admins do more than Django's when they save. Tests bring the admins."""

import datetime
import json

from django.conf import settings
from django.core.serializers.json import DjangoJSONEncoder
from django.core.validators import MaxValueValidator
from django.db import models
from simple_history.models import HistoricalRecords


class EmptyAsNullField(models.CharField):
    """Lets a unique column be left empty by many records."""

    def from_db_value(self, value, expression, connection):
        return value or ""

    def get_prep_value(self, value):
        return super().get_prep_value(value) or None


class DateDecoder(json.JSONDecoder):
    def __init__(self, **options):
        super().__init__(object_hook=self.with_dates, **options)

    @staticmethod
    def with_dates(values):
        return {
            name: datetime.date.fromisoformat(value) if name.endswith("_on") else value
            for name, value in values.items()
        }


class Titled(models.Model):
    title = models.CharField(max_length=100)
    summary = models.TextField(blank=True)

    class Meta:
        abstract = True

    def __str__(self):
        return self.title


class Topic(Titled):
    pass


class Story(Titled):
    body = models.TextField(blank=True)
    kicker = models.CharField(max_length=100, null=True, blank=True)  # noqa: DJ001
    slug = models.SlugField(null=True, blank=True, unique=True)
    stars = models.IntegerField(default=0, validators=[MaxValueValidator(5)])
    is_featured = models.BooleanField(default=False)
    published_at = models.DateTimeField(null=True, blank=True)
    attachment = models.FileField(blank=True)
    facts = models.JSONField(
        default=dict, blank=True, encoder=DjangoJSONEncoder, decoder=DateDecoder
    )
    topics = models.ManyToManyField(Topic, blank=True)
    # Without migrations, this table is made before the users' table.
    updated_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, editable=False, db_constraint=False
    )


class Correction(Titled):
    story = models.ForeignKey(Story, models.CASCADE, related_name="corrections")


class Book(Titled):
    isbn = EmptyAsNullField(max_length=13, null=True, blank=True, unique=True)


class Report(Titled):
    """For django-reversion."""


class Memo(Titled):
    history = HistoricalRecords(user_db_constraint=False)


class Leaflet(Titled):
    """For django-modeltranslation."""
