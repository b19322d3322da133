"""Limits on spend, and the counters they are held against."""

from decimal import Decimal
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.models.configurations import Configuration


def _count_limit(name: Any) -> "models.PositiveBigIntegerField[int | None, int | None]":
    return models.PositiveBigIntegerField(name, null=True, blank=True)


def _cost_limit(name: Any) -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        name,
        max_digits=14,
        decimal_places=6,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
    )


class Budget(models.Model):
    """Limits for a configuration, for one user, or, with neither, the default for each user."""

    user = models.OneToOneField(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("user"),
        help_text=_("Limits left empty here are taken from the default budget."),
    )
    configuration = models.OneToOneField(
        Configuration,
        models.CASCADE,
        null=True,
        blank=True,
        verbose_name=_("configuration"),
        help_text=_("Shared by all who use it. Choose neither for the default budget."),
    )
    daily_requests = _count_limit(_("requests per day"))
    daily_tokens = _count_limit(_("tokens per day"))
    daily_cost = _cost_limit(_("cost per day"))
    monthly_requests = _count_limit(_("requests per month"))
    monthly_tokens = _count_limit(_("tokens per month"))
    monthly_cost = _cost_limit(_("cost per month"))

    class Meta:
        verbose_name = _("budget")
        verbose_name_plural = _("budgets")
        constraints = [
            models.CheckConstraint(
                condition=models.Q(user=None) | models.Q(configuration=None),
                name="agent_budget_has_one_holder",
                violation_error_message=_("Choose a user or a configuration, not both."),
            )
        ]

    def __str__(self) -> str:
        return str(self.user or self.configuration or gettext("Default for each user"))

    def clean(self) -> None:
        others = Budget.objects.filter(user=None, configuration=None).exclude(pk=self.pk)
        if self.user_id is None and self.configuration_id is None and others.exists():
            raise ValidationError(gettext("There is already a default budget. Change that one."))


class Meter(models.Model):
    """What one user spent through one configuration on one day."""

    day = models.DateField()
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    configuration = models.ForeignKey(Configuration, models.SET_NULL, null=True, related_name="+")
    requests = models.PositiveBigIntegerField(default=0)
    tokens = models.PositiveBigIntegerField(default=0)
    cost = models.DecimalField(max_digits=18, decimal_places=9, default=0)
    unpriced_requests = models.PositiveBigIntegerField(default=0)

    class Meta:
        verbose_name = _("usage")
        verbose_name_plural = _("usage")
        constraints = [
            models.UniqueConstraint(
                fields=["day", "user", "configuration"], name="agent_one_meter_a_day"
            )
        ]

    def __str__(self) -> str:
        return str(self.day)


class Root(models.Model):
    """The counter that the runs of one task share. Each run carries its own copy of the limits."""

    tokens = models.PositiveBigIntegerField(default=0)
    seconds = models.FloatField(default=0)

    def __str__(self) -> str:
        return f"Root {self.pk}"


class ReservationLock(models.Model):
    """One row that reservations take turns on. Updating it locks on every database."""

    def __str__(self) -> str:
        return "Reservation lock"
