from functools import cached_property

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agent_runtime.fields import Change
from agent_runtime.models import Run

APPROVE_PERMISSION = "approvals.approve_proposal"


class Proposal(Run):
    """A run as the inbox sees it."""

    class Meta:
        proxy = True
        verbose_name = _("proposal")
        verbose_name_plural = _("inbox")
        default_permissions = ()
        permissions = [("approve_proposal", "Can approve, deny and undo proposals")]

    @property
    def run_id(self) -> int:
        return self.pk


class Verdict(models.Model):
    """The audit: one row for each decision, which outlives transcripts and accounts."""

    class Kind(models.TextChoices):
        APPROVED = "approved", _("Approved")
        EDITED = "edited", _("Edited and approved")
        DENIED = "denied", _("Denied")
        CHANGES_ASKED = "changes-asked", _("Changes asked for")
        UNDONE = "undone", _("Undone")

    # The constraint below already indexes it.
    run = models.ForeignKey(Run, models.PROTECT, related_name="verdicts", db_index=False)
    kind = models.CharField(_("verdict"), max_length=15, choices=Kind)
    # The card that was decided. An undo names the verdict that it takes back instead.
    digest = models.CharField(max_length=64, null=True)  # noqa: DJ001
    undoes = models.OneToOneField("self", models.PROTECT, null=True, related_name="undo")
    approver = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    approver_name = models.CharField(_("approver"), max_length=255)
    self_approved = models.BooleanField(_("self-approved"), default=False)
    created_at = models.DateTimeField(_("decided"), default=timezone.now)
    comment = models.TextField(_("comment"), blank=True)
    # The plan that the card showed, if it was a planner's.
    plan = models.TextField(blank=True)
    # The changes that the card showed, unless that is just what was stored.
    proposed = models.JSONField(default=list)
    stored = models.JSONField(default=list)
    # [model, key, name] of each record that the verdict names, as it was called then.
    names = models.JSONField(default=list)
    # [model, key, created] of each record in the changes, so that lists need not read the values.
    changed = models.JSONField(default=list)

    class Meta:
        verbose_name = _("verdict")
        verbose_name_plural = _("audit")
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(fields=["run", "digest"], name="approvals_one_verdict_a_card")
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.approver_name}"

    @property
    def is_approval(self) -> bool:
        return self.kind in (self.Kind.APPROVED, self.Kind.EDITED)

    @cached_property
    def record_names(self) -> dict[tuple[str, str], str]:
        return {(label, key): name for label, key, name in self.names}

    @property
    def changed_records(self) -> list[Change]:
        """One change, of no field, for each record."""
        return [Change(model=m, pk=key, field="", created=new) for m, key, new in self.changed]

    @property
    def proposed_changes(self) -> list[Change]:
        return [Change(**change) for change in self.proposed] or self.stored_changes

    @property
    def stored_changes(self) -> list[Change]:
        """What the verdict decided on. `stored` also has what `save()` changed by itself."""
        return [Change(**change) for change in self.stored if not change.get("incidental")]


class MailOptOut(models.Model):
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.user)
