"""What happened in one run, in order, without what the reader may not see."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from functools import partial
from heapq import merge
from typing import Any, NamedTuple

from django.utils.translation import gettext

from agent_runtime.hosts import Access
from agent_runtime.models import Event, Run, Status, Termination
from agent_runtime.tools import Policy
from approvals.audit.history import FieldHistory, field_histories, verdict_fields
from approvals.audit.reading import Reading, model_name
from approvals.deletions import subject_of
from approvals.models import Verdict
from approvals.rights import may_read_replies
from approvals.values import Value


class Section(NamedTuple):
    """One record's fields, each with its label and versions. The subject's need no heading."""

    heading: str
    record: Value | None
    fields: list[tuple[str, list[tuple[str, Value]]]]


@dataclass(slots=True)
class TimelineItem:
    at: datetime
    title: str
    actor: str = ""
    text: str = ""
    plan: str = ""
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
                entry.text = entry.plan = ""

    def _sections(self, entry: TimelineItem) -> Iterator[Section]:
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
            heading = "" if row == subject_of(self.run) else model_name(change)
            if heading and change.pk is not None:
                record = self.reading.record(self.run, entry.verdict, (change.model, change.pk))
            if heading and (change.created or change.pk is None):
                heading = gettext("New record: %(model)s") % {"model": heading}
            versions = [(each.label, list(self._versions(entry, each))) for each in histories]
            yield Section(heading, record, versions)

    def _versions(self, entry: TimelineItem, history: FieldHistory) -> Iterator[tuple[str, Value]]:
        change, proposed, stored = history.change, history.proposed, history.stored
        value = partial(self.reading.value, self.run, entry.verdict, change)
        if change.pk is not None and not change.created:
            yield gettext("Before"), value(change.before)
        if proposed and not history.is_stored_as_proposed:
            yield gettext("Proposed"), value(proposed.after)
        if stored:
            yield gettext("Stored"), value(stored.after)


def _explanation(access: Access, run: Run) -> str:
    if run.status == Status.COMPLETED and not may_read_replies(access.user, run):
        return ""
    # A denial's reason is already there as its comment.
    return "" if run.termination_reason == Termination.DENIED else run.explanation


def _entries(run: Run, policy: Policy, explanation: str) -> list[TimelineItem]:
    entries = [TimelineItem(run.created_at, gettext("Started"), run.requester_name, run.note)]
    events = (_of_event(each, policy) for each in run.events.all())
    entries += merge(
        events, map(_of_verdict, run.verdicts.order_by("pk")), key=lambda each: each.at
    )
    if run.proposal:
        card = field_histories(run.changes)
        entries.append(
            TimelineItem(entries[-1].at, run.get_status_display(), plan=run.plan, fields=card)
        )
    if run.ended_at:
        title = gettext("Ended: %(reason)s") % {"reason": run.get_termination_reason_display()}
        # An undo comes after the end.
        place = sum(entry.at <= run.ended_at for entry in entries)
        entries.insert(place, TimelineItem(run.ended_at, title, text=explanation))
    return entries


def _of_event(event: Event, policy: Policy) -> TimelineItem:
    details = event.details
    entry = TimelineItem(event.created_at, str(event), event.actor_name, details.get("problem", ""))
    if event.kind == Event.Kind.REQUEST:
        entry.request = {**details, "cost": details["cost"] and Decimal(details["cost"])}
    elif event.kind == Event.Kind.READ:
        entry.text = policy.label(details["tool"])
    return entry


def _of_verdict(verdict: Verdict) -> TimelineItem:
    return TimelineItem(
        verdict.created_at,
        verdict.get_kind_display(),
        verdict.approver_name,
        verdict.comment,
        plan=verdict.plan,
        verdict=verdict,
        fields=verdict_fields(verdict),
    )
