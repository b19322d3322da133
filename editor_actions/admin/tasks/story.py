"""Tasks as their page tells them. Transcripts stay unread: they hold what tools returned."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils.text import capfirst
from django.utils.translation import gettext

from agent_runtime.coordinator import task_job
from agent_runtime.fields import Change
from agent_runtime.hosts import Access
from agent_runtime.models import Event, Run, Status, Termination
from agent_runtime.tools import Policy
from approvals.audit.history import field_histories, verdict_fields
from approvals.audit.reading import Reading
from approvals.models import Verdict

_VERDICT_TONES: dict[str, str] = {
    Verdict.Kind.APPROVED: "good",
    Verdict.Kind.EDITED: "good",
    Verdict.Kind.DENIED: "bad",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class StoryItem:
    kind: str
    at: datetime | None
    heading: str
    text: str = ""
    remark: str = ""
    tone: str = ""
    # Each is a field's label and its new value.
    values: Sequence[tuple[str, str]] = ()


class Story:
    def __init__(self, access: Access, runs: list[Run]) -> None:
        self.handed_over = {run.planner_id for run in runs}
        self.policy = Policy()
        self.steps: dict[int, list[Event | Verdict]] = defaultdict(list)
        fields = {run.pk: field_histories(run.changes) for run in runs}
        for read in Event.objects.filter(run__in=runs, kind=Event.Kind.READ):
            self.steps[read.run_id].append(read)
        for verdict in Verdict.objects.filter(run__in=runs):
            self.steps[verdict.run_id].append(verdict)
            fields[verdict.run_id] += verdict_fields(verdict)
        self.reading = Reading(access, runs, {run: fields[run.pk] for run in runs})
        self.whole = {run for run in runs if self.reading.shows_remarks(run, fields[run.pk])}

    def tell(self, runs: list[Run]) -> Iterator[StoryItem]:
        """The entries of one task, whose runs are given oldest first."""
        request = ""
        for run in runs:
            if run.planner_id is None:
                yield self._request(run, request)
            request = run.note
            entries = [self._step(run, step) for step in self.steps[run.pk]]
            entries += self._ending(run)
            # An undo can come after the run's end, and an open card has no time yet.
            yield from sorted(entries, key=lambda entry: (entry.at is None, entry.at))

    def _request(self, run: Run, so_far: str) -> StoryItem:
        task, name = task_job(run).state.task, {"requester": run.requester_name}
        if task.continues:
            heading, remark = gettext("%(requester)s continued") % name, ""
            text = run.note.removeprefix(so_far).strip()
        else:
            heading, text = gettext("%(requester)s asked") % name, run.note
            labels = ", ".join(self.policy.label(each) for each in task.tools)
            remark = gettext("Tools: %(tools)s") % {"tools": labels} if labels else ""
        return StoryItem(
            kind="request", at=run.created_at, heading=heading, text=text, remark=remark
        )

    def _step(self, run: Run, step: Event | Verdict) -> StoryItem:
        if isinstance(step, Event):
            tool = self.policy.label(step.details["tool"])
            heading = gettext("%(role)s used “%(tool)s”") % {
                "role": task_job(run).label,
                "tool": tool,
            }
            return StoryItem(kind="read", at=step.created_at, heading=heading)
        remark = f"{step}. {self._words(run, step.comment)}".strip()
        tone = _VERDICT_TONES.get(step.kind, "")
        if step.kind == Verdict.Kind.UNDONE:
            heading = gettext("Change undone")
        else:
            heading = gettext("Change applied") if step.stored else gettext("Change proposed")
        return self._card(run, step.plan, _changes(step), heading, step.created_at, remark, tone)

    def _card(
        self,
        run: Run,
        plan: str,
        changes: list[Change],
        heading: str,
        at: datetime | None,
        remark: str,
        tone: str,
    ) -> StoryItem:
        common: dict[str, Any] = {"at": at, "remark": remark, "tone": tone}
        if task_job(run).ends_with_plan:
            heading, text = gettext("Plan proposed"), self._words(run, plan)
            return StoryItem(kind="plan", heading=heading, text=text, **common)
        fields = field_histories(changes)
        if self.reading.shown(run, fields) != fields:
            text = gettext("Not shown: the record is deleted, or you may not see these values.")
            return StoryItem(kind="write", heading=heading, text=text, **common)
        values = [
            (_field_label(run, each), self.reading.value(run, None, each, each.after).text)
            for each in changes
        ]
        return StoryItem(kind="write", heading=heading, values=values, **common)

    def _words(self, run: Run, text: str) -> str:
        """What a model or an approver wrote may quote any of the run's records."""
        if run in self.whole or not text:
            return text
        return gettext("(not shown)")

    def _ending(self, run: Run) -> Iterator[StoryItem]:
        reason, at = run.termination_reason, run.ended_at
        explanation = self._words(run, run.explanation)
        if run.status == Status.WAITING:
            heading, remark = gettext("Change proposed"), run.get_status_display()
            yield self._card(run, run.plan, run.changes, heading, None, remark, "warn")
        elif reason == Termination.FINISHED and not task_job(run).ends_with_plan:
            yield StoryItem(kind="reply", at=at, heading=gettext("Reply"), text=explanation)
        elif reason == Termination.FINISHED:
            verdicts = [step for step in self.steps[run.pk] if isinstance(step, Verdict)]
            if not any(verdict.kind == Verdict.Kind.APPROVED for verdict in verdicts):
                heading = gettext("Plan as edited") if verdicts else gettext("Plan")
                yield StoryItem(kind="plan", at=at, heading=heading, text=explanation)
        elif reason and reason != Termination.DENIED:
            yield StoryItem(
                kind="notice",
                at=at,
                heading=f"{task_job(run).label}: {run.get_termination_reason_display()}",
                text=explanation,
                remark=gettext("The task goes on without a plan.") * (run.pk in self.handed_over),
                tone="bad" if run.status == Status.FAILED else "warn",
            )


def task_outcome(last: Run) -> str:
    """How a task stands. Unlike a run's outcome, a write does not hide that it was stopped."""
    if last.termination_reason != Termination.FINISHED:
        return str(last.get_termination_reason_display() or last.get_status_display())
    return gettext("Planned") if task_job(last).ends_with_plan else str(last.outcome.label)


def _changes(verdict: Verdict) -> list[Change]:
    return verdict.stored_changes or verdict.proposed_changes


def _field_label(run: Run, change: Change) -> str:
    label = change.kind.label
    if (change.model, change.pk) == (run.subject_type, run.subject_id):
        return str(label)
    return f"{capfirst(change.model_class._meta.verbose_name)}: {label}"
