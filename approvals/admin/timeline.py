"""What happened in one run, in order, without what the reader may not see."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from django.utils.translation import gettext

from agent_runtime.models import Event, Run
from agent_runtime.records.access import Access
from agent_runtime.runs.states import Role, Status, Termination
from agent_runtime.tools.gate import Policy
from approvals.audit.history import FieldHistory, field_histories, named_records, verdict_fields
from approvals.models import Verdict
from approvals.rights import may_read_replies


@dataclass(slots=True)
class Entry:
    at: datetime
    title: str
    actor: str = ""
    text: str = ""
    request: dict[str, Any] | None = None
    self_approved: bool = False
    fields: list[FieldHistory] = field(default_factory=list)


class Timeline:
    def __init__(self, access: Access, run: Run, policy: Policy) -> None:
        self.entries = _entries(run, policy, _explanation(access, run))
        records = named_records(access, ((run, entry.fields) for entry in self.entries))
        self.subject = records.subject(run)
        changes = [each.change for entry in self.entries for each in entry.fields]
        self.is_whole = not run.subject_type or records.shows(run, changes)
        if not self.is_whole:
            for entry in self.entries:
                entry.fields = [each for each in entry.fields if records.shows(run, [each.change])]
                # Notes, comments and the model's words may quote any of the values.
                entry.text = ""


def _explanation(access: Access, run: Run) -> str:
    is_reply = run.role != Role.ACTION and run.status == Status.COMPLETED
    if is_reply and not may_read_replies(access.user, run.requester_id):
        return ""
    # A denial's reason is already there as its comment.
    return "" if run.termination_reason == Termination.DENIED else run.explanation


def _entries(run: Run, policy: Policy, explanation: str) -> list[Entry]:
    entries = [Entry(run.created_at, gettext("Started"), run.requester_name, run.note)]
    verdicts = iter(run.verdicts.order_by("pk"))
    for event in run.events.all():
        # Each verdict has one event, which marks its place among the others.
        verdict = next(verdicts, None) if event.kind == Event.Kind.VERDICT else None
        entries.append(_of_verdict(verdict) if verdict else _of_event(event, policy))
    entries += map(_of_verdict, verdicts)
    if run.changes:
        card = field_histories(run.changes)
        entries.append(Entry(entries[-1].at, run.get_status_display(), fields=card))
    if run.ended_at:
        title = gettext("Ended: %(reason)s") % {"reason": run.get_termination_reason_display()}
        # An undo comes after the end.
        place = sum(entry.at <= run.ended_at for entry in entries)
        entries.insert(place, Entry(run.ended_at, title, text=explanation))
    return entries


def _of_event(event: Event, policy: Policy) -> Entry:
    details = event.details
    entry = Entry(event.created_at, str(event), event.actor_name, details.get("problem", ""))
    if event.kind == Event.Kind.REQUEST:
        entry.request = {**details, "cost": details["cost"] and Decimal(details["cost"])}
    elif event.kind == Event.Kind.READ:
        entry.text = policy.label(details["tool"])
    return entry


def _of_verdict(verdict: Verdict) -> Entry:
    return Entry(
        verdict.created_at,
        verdict.get_kind_display(),
        verdict.approver_name,
        verdict.comment,
        self_approved=verdict.self_approved,
        fields=verdict_fields(verdict),
    )
