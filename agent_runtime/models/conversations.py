from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agent_runtime.models.budgets import Root
from agent_runtime.models.subjects import BoundToSubject

MAX_SCOPE_LENGTH = 100


class Conversation(BoundToSubject):
    """One editor's tasks on one record."""

    requester = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    created_at = models.DateTimeField(_("started"), default=timezone.now)
    # The task last prepared, and its counter.
    scope = models.CharField(max_length=MAX_SCOPE_LENGTH, blank=True)
    root = models.ForeignKey(Root, models.SET_NULL, null=True, related_name="+")

    class Meta:
        verbose_name = _("task")
        verbose_name_plural = _("tasks")

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} {self.pk}"
