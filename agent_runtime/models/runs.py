from decimal import Decimal
from functools import cached_property
from typing import Any, Self, TypeVar

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agent_runtime.fields.changes import Change
from agent_runtime.models.budgets import Root
from agent_runtime.models.configurations import Configuration
from agent_runtime.models.conversations import Conversation
from agent_runtime.models.proposals import Proposed
from agent_runtime.models.states import (
    LIVE,
    WORKING,
    Outcome,
    Status,
    Termination,
    Written,
    outcome_of,
)
from agent_runtime.models.subjects import BoundToSubject
from agent_runtime.providers.messages import Message
from agent_runtime.serialization import from_json

T = TypeVar("T")
# A card waits, or the model is reworking it.
HAS_CARD = models.Q(status__in=LIVE, expires_at__isnull=False)


class Run(BoundToSubject):
    """One exchange with a model. Only `engine.transitions` changes a stored run's status."""

    # What was asked.
    job = models.CharField(_("job"), max_length=30)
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
    # Until then it belongs to the process that is executing it.
    lease_ends_at = models.DateTimeField(null=True, db_index=True)
    # After a provider's error, the next attempt waits until then.
    not_before = models.DateTimeField(null=True, db_index=True)
    # Set while it has a card.
    expires_at = models.DateTimeField(null=True)
    # It goes through the queue, rather than being executed by whoever started it.
    background = models.BooleanField(default=False)
    cancel_requested = models.BooleanField(default=False)
    # Set while an action's run is live, so that no record gets the same proposal twice.
    open_key = models.CharField(max_length=32, null=True, unique=True)  # noqa: DJ001
    digest = models.CharField(max_length=64, blank=True)
    rounds = models.PositiveIntegerField(default=0)
    failed_attempts = models.PositiveIntegerField(default=0)
    # The one retry that the estimate allows for is used up.
    corrected = models.BooleanField(default=False)

    # What it spent. The cost is null where a price is unknown.
    requests = models.PositiveIntegerField(_("requests"), default=0)
    input_tokens = models.PositiveBigIntegerField(_("input tokens"), default=0)
    output_tokens = models.PositiveBigIntegerField(_("output tokens"), default=0)
    cost = models.DecimalField(
        _("cost"), max_digits=18, decimal_places=9, null=True, default=Decimal(0)
    )
    estimated = models.BooleanField(_("estimated"), default=False)
    seconds = models.FloatField(default=0)

    # Long values last: SQLite reads through a row to reach a column.
    limits = models.JSONField(default=dict)
    # Only the run's job reads it, as a typed value.
    state = models.JSONField(default=dict)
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
            models.Index(fields=["status", "expires_at"], name="agent_run_expiry"),
            models.Index(fields=["status", "provider", "position", "id"], name="agent_run_next"),
            models.Index(
                fields=["status", "host", "subject_type", "action", "requester", "expires_at"],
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
    def is_being_reworked(self) -> bool:
        return self.status in WORKING and self.proposed.rework is not None

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= timezone.now()

    @property
    def payer(self) -> tuple[Any, int | None]:
        """Runs with the same one are held against the same budgets."""
        return self.requester_id, self.configuration_id

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def proposed(self) -> Proposed:
        return self.parsed("proposal", Proposed)

    @property
    def changes(self) -> list[Change]:
        return list(self.proposed.changes)

    @property
    def plan(self) -> str:
        return self.proposed.plan

    @property
    def setback(self) -> str:
        return self.proposed.setback

    @property
    def messages(self) -> list[Message]:
        return [Message.from_json(message) for message in self.transcript]

    def parsed(self, column: str, kind: type[T]) -> T:
        """A JSON column as a typed value. Each value is parsed once."""
        source, remembered = getattr(self, column), vars(self).setdefault("_parsed", {})
        if column not in remembered or remembered[column][0] is not source:
            remembered[column] = source, from_json(kind, source)
        value: T = remembered[column][1]
        return value

    def append(self, *messages: Message) -> None:
        self.transcript = [*self.transcript, *(message.as_json() for message in messages)]

    @cached_property
    def unsaved_events(self) -> list["Event"]:
        return []

    def log(self, kind: "Event.Kind", **details: Any) -> None:
        """Note an event. It is stored with the run's next transition, or not at all."""
        self.unsaved_events.append(Event(run_id=self.pk, kind=kind, details=details))


class Reservation(models.Model):
    """The most that a request in flight can spend. The row goes when the request is charged."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="reservations")
    provider = models.CharField(max_length=100)
    input_tokens = models.PositiveBigIntegerField()
    output_tokens = models.PositiveBigIntegerField()
    cost = models.DecimalField(max_digits=18, decimal_places=9, null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Reservation {self.pk}"


class Event(models.Model):
    class Kind(models.TextChoices):
        REQUEST = "request", _("Request")
        RETRY = "retry", _("Retry")
        CORRECTION = "correction", _("Corrective retry")
        READ = "read", _("Tool read")
        SUSPENDED = "suspended", _("Sent to the inbox")
        CONFLICT = "conflict", _("Record changed, card renewed")
        RESTORED = "restored", _("No new proposal, card restored")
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
