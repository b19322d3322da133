"""What happened in one run, in order, without what the reader may not see."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from django.utils.translation import gettext

from agent_runtime.models import Event, Run
from agent_runtime.records.access import Access
from agent_runtime.runs.states import Role, Status, Termination
from agent_runtime.tools.gate import Policy
from approvals.audit.history import FieldHistory, field_histories, verdict_fields
from approvals.audit.reading import Reading, kind_of
from approvals.deletions import subject_of
from approvals.inbox.entries import Value
from approvals.models import Verdict
from approvals.rights import may_read_replies


class Section(NamedTuple):
    """One record's fields, each with its label and versions. The subject's need no heading."""

    heading: str
    record: Value | None
    fields: list[tuple[str, list[tuple[str, Value]]]]


@dataclass(slots=True)
class Entry:
    at: datetime
    title: str
    actor: str = ""
    text: str = ""
    request: dict[str, Any] | None = None
    verdict: Verdict | None = None
    fields: list[FieldHistory] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)


class Timeline:
    def __init__(self, access: Access, run: Run, policy: Policy) -> None:
        self.run = run
        self.entries = _entries(run, policy, _explanation(access, run))
        fields = [each for entry in self.entries for each in entry.fields]
        self.reading = Reading(access, [run], {run: fields})
        self.subject = self.reading.subject(run)
        self.offers_undo = self.reading.offers_undo(run)
        self.is_whole = self.reading.shows_remarks(run, fields)
        for entry in self.entries:
            entry.sections = list(self._sections(entry))
            if not self.is_whole:
                entry.text = ""

    def _sections(self, entry: Entry) -> Iterator[Section]:
        # A record whose values are not shown still gets its heading.
        changed = entry.verdict.changed_records if entry.verdict else []
        first = {change.row: change for change in changed}
        fields: dict[Any, list[FieldHistory]] = {row: [] for row in first}
        for each in self.reading.shown(self.run, entry.fields):
            first.setdefault(each.change.row, each.change)
            if not each.is_blank:
                fields.setdefault(each.change.row, []).append(each)
        for row, histories in fields.items():
            change, record = first[row], None
            heading = "" if not change.model or row == subject_of(self.run) else kind_of(change)
            if heading and change.pk is not None:
                record = self.reading.record(self.run, entry.verdict, (change.model, change.pk))
            if heading and (change.created or change.pk is None):
                heading = gettext("New record: %(model)s") % {"model": heading}
            versions = [(each.label, list(self._versions(entry, each))) for each in histories]
            yield Section(heading, record, versions)

    def _versions(self, entry: Entry, history: FieldHistory) -> Iterator[tuple[str, Value]]:
        change, proposed, stored = history.change, history.proposed, history.stored
        value = partial(self.reading.value, self.run, entry.verdict, change)
        if change.pk is not None and not change.created:
            yield gettext("Before"), value(change.before)
        if proposed and not history.is_stored_as_proposed:
            yield gettext("Proposed"), value(proposed.after)
        if stored:
            yield gettext("Stored"), value(stored.after)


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
        verdict=verdict,
        fields=verdict_fields(verdict),
    )
