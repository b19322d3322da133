from collections import Counter, defaultdict
from typing import Any
from uuid import UUID, uuid4

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.models import Conversation, Outcome, Run, Termination, ToolSetting, outcome_of
from agent_runtime.tools import Policy, group_label

# Starts the name of every custom action.
CUSTOM_PREFIX = "custom_"


class Batch(models.Model):
    """The label that runs started together share. It has no state of its own."""

    # A form carries it, so that submitting twice starts nothing twice.
    id = models.UUIDField(primary_key=True, default=uuid4)
    # Shared by the batches that work through one selection, or start its records again.
    series = models.UUIDField(default=uuid4, db_index=True)
    action = models.CharField(_("action"), max_length=100)
    # Untranslated, and as it was at the start.
    action_label = models.TextField(blank=True)
    requester = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    requester_name = models.CharField(_("requester"), max_length=255)
    host = models.CharField(max_length=100)
    subject_type = models.CharField(max_length=200)
    created_at = models.DateTimeField(_("started"), default=timezone.now, db_index=True)
    note = models.TextField(_("note"), blank=True)
    choices = models.JSONField(default=dict)
    only_empty = models.BooleanField(default=False)
    # The first entries of each kind, as [key, kind, reason], and how many each kind has in all.
    skipped = models.JSONField(default=list)
    skipped_counts = models.JSONField(default=dict)
    junk = models.PositiveIntegerField(default=0)
    cut = models.BooleanField(default=False)
    untaken = models.JSONField(default=dict)
    # Input tokens, for the estimates of later batches while this one's runs are queued.
    largest_input = models.PositiveIntegerField(default=0)
    # Set if entries are left for a further batch.
    selection = models.ForeignKey("Selection", models.SET_NULL, null=True, related_name="+")
    next_offset = models.PositiveIntegerField(default=0)
    # Where the site was reached, for the link in the mail that a worker sends.
    origin = models.CharField(max_length=300, blank=True)
    is_announced = models.BooleanField(default=False)

    class Meta:
        verbose_name = _("batch")
        verbose_name_plural = _("batches")
        default_permissions = ("view",)

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} {str(self.pk)[:8]}"

    def label(self, policy: Policy) -> str:
        return gettext(self.action_label) if self.action_label else policy.label(self.action)

    @property
    def all_runs(self) -> models.QuerySet[Run]:
        return Run.objects.filter(batch_id=self.pk).defer("transcript").order_by("position")

    @property
    def runs(self) -> models.QuerySet[Run]:
        return self.all_runs.exclude(termination_reason=Termination.NEVER_STARTED)

    @property
    def never_started(self) -> models.QuerySet[Run]:
        return self.all_runs.filter(termination_reason=Termination.NEVER_STARTED)

    def counts(self) -> Counter[Outcome]:
        return count_outcomes(self.all_runs)[self.pk]


def count_outcomes(runs: models.QuerySet[Run]) -> defaultdict[UUID, Counter[Outcome]]:
    """For each batch, in one query."""
    rows = runs.order_by().values_list("batch_id", "status", "termination_reason", "written")
    counts: defaultdict[Any, Counter[Outcome]] = defaultdict(Counter)
    for batch_id, status, reason, written, count in rows.annotate(models.Count("pk")):
        counts[batch_id][outcome_of(status, reason, written)] += count
    return counts


class Restart(models.Model):
    """Says that a later batch has picked up this run's record. The key allows that only once."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="restart")
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.run_id} → {self.batch_id}"


class Selection(models.Model):
    """Keys that an editor picked, kept here rather than in a form. It grants no right."""

    id = models.UUIDField(primary_key=True, default=uuid4)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    action = models.CharField(max_length=100)
    subject_type = models.CharField(max_length=200)
    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    keys = models.JSONField(default=list)
    junk = models.PositiveIntegerField(default=0)
    cut = models.BooleanField(default=False)
    untaken = models.JSONField(default=dict)
    # How many of the keys batches have dealt with.
    taken = models.PositiveIntegerField(default=0)
    # Set if the keys are that batch's records, to be started again.
    source = models.ForeignKey(Batch, models.CASCADE, null=True, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.subject_type} ({len(self.keys)})"

    @property
    def series(self) -> UUID:
        return self.source.series if self.source else self.pk


class CustomAction(models.Model):
    label = models.CharField(_("label"), max_length=100)
    description = models.CharField(
        _("description"), max_length=250, blank=True, help_text=_("One sentence for editors.")
    )
    subject_type = models.CharField(_("record type"), max_length=200)
    reads = models.JSONField(_("fields to read"), default=list)
    writes = models.JSONField(_("fields to write"), default=list)
    html = models.JSONField(_("fields that hold HTML"), default=list, blank=True)
    instruction = models.TextField(_("instruction"), help_text=_("What the model should write."))

    class Meta:
        verbose_name = _("custom action")
        verbose_name_plural = _("custom actions")

    def __str__(self) -> str:
        return self.label

    @property
    def wire_name(self) -> str:
        return f"{CUSTOM_PREFIX}{self.pk}"


class Action(ToolSetting):
    """Gives the catalogue and the confirmation page a place in the admin."""

    class Meta:
        proxy = True
        verbose_name = _("action")
        verbose_name_plural = _("actions")
        default_permissions = ()


class Tool(ToolSetting):
    """Gives the Tools page a place in the admin, and its permissions."""

    class Meta:
        proxy = True
        verbose_name = _("tool")
        verbose_name_plural = _("tools")
        default_permissions = ("view", "change")

    def __str__(self) -> str:
        is_group = self.kind == self.Kind.GROUP
        return group_label(self.name) if is_group else Policy().label(self.name)


class Task(Conversation):
    """Gives the task pages a place in the admin."""

    class Meta:
        proxy = True
        verbose_name = _("task")
        verbose_name_plural = _("tasks")
        default_permissions = ()
