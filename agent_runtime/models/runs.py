from decimal import Decimal
from functools import cached_property
from typing import Any, Self

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.models.budgets import Root
from agent_runtime.models.configurations import Configuration
from agent_runtime.models.conversations import Conversation
from agent_runtime.models.subjects import BoundToSubject
from agent_runtime.providers.messages import Message
from agent_runtime.records.changes import Change
from agent_runtime.runs.states import (
    LIVE,
    WORKING,
    Outcome,
    Role,
    Status,
    Termination,
    Written,
    outcome_of,
)
from agent_runtime.users import User, display_name

# A card waits, or the model is reworking it.
HAS_CARD = models.Q(status=Status.WAITING) | models.Q(
    status__in=WORKING, proposal__has_key="rework"
)


class Run(BoundToSubject):
    """One exchange with a model. Only `runs.transitions` changes a stored run's status."""

    # What was asked.
    role = models.CharField(_("role"), max_length=10, choices=Role, default=Role.AGENT)
    action = models.CharField(_("action"), max_length=100, blank=True)
    requester = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+"
    )
    requester_name = models.CharField(_("requester"), max_length=255)
    language = models.CharField(max_length=20)
    configuration = models.ForeignKey(
        Configuration, models.SET_NULL, null=True, related_name="+", db_index=False
    )
    provider = models.CharField(_("provider"), max_length=100)
    created_at = models.DateTimeField(_("started"), default=timezone.now)
    ended_at = models.DateTimeField(_("ended"), null=True)

    # What it belongs to. A batch is only a label.
    batch_id = models.UUIDField(null=True)
    position = models.PositiveIntegerField(default=0)
    conversation = models.ForeignKey(Conversation, models.SET_NULL, null=True, related_name="runs")
    root = models.ForeignKey(Root, models.PROTECT, null=True, related_name="runs")
    planner = models.OneToOneField("self", models.SET_NULL, null=True, related_name="executor")

    # Where it stands.
    status = models.CharField(_("status"), max_length=10, choices=Status, default=Status.QUEUED)
    termination_reason = models.CharField(max_length=20, choices=Termination, blank=True)
    written = models.CharField(max_length=10, choices=Written, blank=True)
    # Each transition raises it, so whoever holds an older copy of the run loses.
    version = models.PositiveIntegerField(default=0)
    # When the sweep steps in: a lease ends, a message counts as lost, or a proposal expires.
    deadline = models.DateTimeField(null=True)
    background = models.BooleanField(default=False)
    cancel_requested = models.BooleanField(default=False)
    # Set while an action's run is live, so that no record gets the same proposal twice.
    open_key = models.CharField(max_length=32, null=True, unique=True)  # noqa: DJ001
    digest = models.CharField(max_length=64, blank=True)
    rounds = models.PositiveIntegerField(default=0)
    failed_attempts = models.PositiveIntegerField(default=0)
    corrected = models.BooleanField(default=False)
    shortened = models.BooleanField(default=False)
    source_fingerprint = models.CharField(max_length=16, blank=True)

    # What it spent. The cost is null where a price is unknown.
    requests = models.PositiveIntegerField(_("requests"), default=0)
    input_tokens = models.PositiveBigIntegerField(_("input tokens"), default=0)
    output_tokens = models.PositiveBigIntegerField(_("output tokens"), default=0)
    cost = models.DecimalField(
        _("cost"), max_digits=18, decimal_places=9, null=True, default=Decimal(0)
    )
    estimated = models.BooleanField(_("estimated"), default=False)
    seconds = models.FloatField(default=0)
    # Above zero while a request is out. Kept here so that it cannot outlive the lease.
    reserved_tokens = models.PositiveBigIntegerField(default=0)
    reserved_cost = models.DecimalField(max_digits=18, decimal_places=9, null=True)

    # Long values last: SQLite reads through a row to reach a column.
    tools = models.JSONField(default=list)
    limits = models.JSONField(default=dict)
    # What the editor chose in the action's form, and what the server decided at the start.
    choices = models.JSONField(default=dict)
    options = models.JSONField(default=dict)
    note = models.TextField(_("note"), blank=True)
    explanation = models.TextField(_("explanation"), blank=True)
    proposal = models.JSONField(default=dict)
    transcript = models.JSONField(default=list)

    # Lets a transition write only what has changed. JSON values are replaced, never mutated.
    as_stored: dict[str, Any]

    class Meta:
        verbose_name = _("run")
        verbose_name_plural = _("runs")
        indexes = [
            models.Index(fields=["status", "deadline"], name="agent_run_deadline"),
            models.Index(fields=["status", "provider", "position"], name="agent_run_next"),
            models.Index(
                fields=["status", "admin_site", "subject_type", "action", "requester"],
                name="agent_run_inbox",
            ),
            models.Index(fields=["batch_id", "status"], name="agent_run_batch"),
            models.Index(
                fields=[
                    "action",
                    "written",
                    "termination_reason",
                    "created_at",
                    "requests",
                    "cost",
                ],
                name="agent_run_usage",
            ),
        ]

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} {self.pk}"

    @classmethod
    def from_db(cls, db: str | None, field_names: Any, values: Any, **kwargs: Any) -> Self:
        run = super().from_db(db, field_names, values, **kwargs)
        run.as_stored = dict(zip(field_names, values, strict=True))
        return run

    @property
    def outcome(self) -> Outcome:
        return outcome_of(self.status, self.termination_reason, self.written)

    @property
    def error(self) -> str:
        return self.explanation if self.status == Status.FAILED else ""

    @property
    def is_live(self) -> bool:
        return self.status in LIVE

    @property
    def label(self) -> str:
        """The action's label when the run started, or "" if none was stored."""
        return gettext(label) if (label := self.options.get("label")) else ""

    @property
    def is_being_reworked(self) -> bool:
        return self.status in WORKING and "rework" in self.proposal

    @property
    def setback(self) -> str:
        """Why the card is back unchanged after an approver asked for changes, or ""."""
        return str(self.proposal.get("setback", ""))

    @property
    def applied(self) -> list[dict[str, str]]:
        """What a task's approvals have stored, for telling the model."""
        return list(self.options.get("applied", ()))

    @property
    def denied_plan(self) -> str:
        return str(self.options.get("denied_plan", ""))

    @property
    def is_overdue(self) -> bool:
        return self.deadline is not None and self.deadline <= timezone.now()

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def changes(self) -> list[Change]:
        """What the waiting card proposes."""
        return [Change(**change) for change in self.proposal.get("changes", ())]

    @property
    def messages(self) -> list[Message]:
        return [Message.from_json(message) for message in self.transcript]

    def append(self, *messages: Message) -> None:
        self.transcript = [*self.transcript, *(message.as_json() for message in messages)]

    @cached_property
    def unsaved_events(self) -> list["Event"]:
        return []

    def log(self, kind: "Event.Kind", actor: User | None = None, **details: Any) -> None:
        """Note an event. It is stored with the run's next transition, or not at all."""
        self.unsaved_events.append(
            Event(
                run_id=self.pk,
                kind=kind,
                actor_name=display_name(actor) if actor else "",
                details=details,
            )
        )


class Event(models.Model):
    class Kind(models.TextChoices):
        REQUEST = "request", _("Request")
        RETRY = "retry", _("Retry")
        CORRECTION = "correction", _("Corrective retry")
        READ = "read", _("Tool read")
        SUSPENDED = "suspended", _("Sent to the inbox")
        CONFLICT = "conflict", _("Record changed, card renewed")
        RESTORED = "restored", _("No new proposal, card restored")
        VERDICT = "verdict", _("Verdict")
        RECOVERED = "recovered", _("Recovered")
        STOPPED = "stopped", _("Stopped")

    run = models.ForeignKey(Run, models.CASCADE, related_name="events")
    kind = models.CharField(max_length=10, choices=Kind)
    created_at = models.DateTimeField(default=timezone.now)
    actor_name = models.CharField(max_length=255, blank=True)
    details = models.JSONField(default=dict)

    class Meta:
        ordering = ["pk"]
        default_permissions = ()

    def __str__(self) -> str:
        return self.get_kind_display()
