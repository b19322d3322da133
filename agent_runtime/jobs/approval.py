"""Writing what a card shows, if that is still what its calls would write."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from django.db import connection
from django.db.models import SlugField
from django.utils.text import Truncator
from django.utils.translation import gettext

from agent_runtime.engine import transitions
from agent_runtime.fields.changes import Change
from agent_runtime.hosts.access import Access
from agent_runtime.jobs.fit import before_mark, differences, misfit_text
from agent_runtime.models import Event, Run
from agent_runtime.models.states import Declined, Ended, Status, Termination, Written
from agent_runtime.providers.messages import Message, ToolCall
from agent_runtime.records.refusals import Invalid, Refused, Why
from agent_runtime.records.validation import accepted_edit
from agent_runtime.records.writing import write
from agent_runtime.text.typed import as_typed
from agent_runtime.tools.calls import read_result
from agent_runtime.tools.contract import ReadTool
from agent_runtime.tools.preview import Misfit, Preview
from agent_runtime.users import display_name

if TYPE_CHECKING:
    from agent_runtime.jobs.base import ToolJob

MAX_REPORTED_LENGTH = 1000


class Unclaimed(Exception):
    """A write was attempted outside a verdict."""


@dataclass(frozen=True, slots=True)
class Consent:
    """What an approver has agreed to."""

    approver: Access
    # Their own texts, by a change's `key` or, where that is enough, its `field`.
    edits: Mapping[str, str]
    # The `before_mark` of each newer value that their page has shown them.
    seen: Collection[str] = ()


@dataclass(frozen=True, slots=True)
class Approved:
    is_edited: bool
    shown: Sequence[Change] = ()
    stored: Sequence[Change] = ()


def approve_changes(job: "ToolJob[Any]", consent: Consent) -> Approved | Refused:
    run = job.run
    # Only `claim_card` leaves a running run with a digest, and only inside its transaction.
    if not (run.digest and run.status == Status.RUNNING and connection.in_atomic_block):
        raise Unclaimed("A write needs a stored run whose card a verdict has claimed.")
    edited, calls = _edited(run.changes, consent.edits), run.messages[-1].calls
    turn = _preview(job, _with_edits(calls, edited), is_new_text=bool(edited))
    seen = {
        c.key: c.before for c in turn.changes if consent.seen and before_mark(c) in consent.seen
    }
    shown = [replace(c, before=seen.get(c.key, c.before)) for c in run.changes]
    if not _matches(turn.changes, shown, edited):
        return _renew(run, shown, _preview(job, calls, is_new_text=False) if edited else turn)
    if not turn.edits:
        raise Refused(Why.INVALID, gettext("That is the text the record has now. Deny instead."))
    if consent.approver is not job.access:
        _check_approver(consent.approver, turn)
    message = gettext("Proposed in run %(run)d and approved by %(approver)s")
    comment = message % {"run": run.pk, "approver": display_name(consent.approver.user)}
    stored = [change for record, edit in turn.edits for change in write(record, edit, comment)]
    run.written = Written.EDITED if edited else Written.APPLIED
    job.after_write(turn, approved := Approved(bool(edited), shown, stored))
    return approved


def report_to_model(job: "ToolJob[Any]", turn: Preview, approved: Approved) -> None:
    try:
        answer_calls(job, turn, approved)
    except Ended as ended:
        job.end(ended)
    else:
        transitions.requeue(job.run)


def answer_calls(job: "ToolJob[Any]", turn: Preview, approved: Approved | None = None) -> None:
    """Run the turn's reads, and give every call its result."""
    approved = approved or Approved(is_edited=False)
    shown = {change.key: change.after for change in approved.shown}
    for index, (call_id, tool, arguments) in enumerate(turn.calls):
        if isinstance(tool, ReadTool):
            job.run.log(Event.Kind.READ, tool=tool.name)
            job.run.append(read_result(tool, job.context, job.configuration, call_id, arguments))
            continue
        stored = [change for change in approved.stored if change.call == index]
        text = "Approved and saved." if stored else "Nothing to change."
        if altered := described([c for c in stored if shown.get(c.key, c.after) != c.after]):
            text += f" Stored in place of your values: {json.dumps(altered, ensure_ascii=False)}"
        job.run.append(Message(role="tool", call_id=call_id, text=text))


def described(stored: Sequence[Change]) -> list[dict[str, str]]:
    """For the model. Of a new record, only what the model wrote itself."""
    return [
        {
            "record": f"{change.model} {change.pk}",
            "field": change.field,
            "value": Truncator(str(change.after)).chars(MAX_REPORTED_LENGTH),
        }
        for change in stored
        if not change.incidental and (change.editable or not change.created)
    ]


def no_such_field(name: str) -> Refused:
    message = gettext("“%(field)s” does not name one editable field of this card.")
    return Refused(Why.INVALID, message % {"field": name})


@contextmanager
def refusing_invalid(changes: Sequence[Change] = ()) -> Iterator[None]:
    try:
        yield
    except (Invalid, Ended) as error:
        # The words are meant for the model, which knows a field by its name.
        labels = {change.field: change.kind.label for change in changes}
        text = re.sub(r"\b\w+(?=: )", lambda name: labels.get(name[0], name[0]), str(error))
        raise Refused(Why.INVALID, text) from error


def _edited(card: list[Change], edits: Mapping[str, str]) -> list[Change]:
    edited = []
    for name, text in edits.items():
        found = [c for c in card if c.editable and name in (c.key, c.field)]
        if len(found) != 1:
            raise no_such_field(name)
        if (text := as_typed(text)) != as_typed(found[0].after):
            edited.append(replace(found[0], after=text))
    return edited


def _with_edits(calls: Sequence[ToolCall], edited: list[Change]) -> list[ToolCall]:
    """The approver's text becomes an argument, and so meets every check that the model's did."""
    calls = list(calls)
    for change in edited:
        arguments = json.loads(calls[change.call].arguments) | {change.field: change.after}
        calls[change.call] = replace(calls[change.call], arguments=json.dumps(arguments))
    return calls


def _preview(job: "ToolJob[Any]", calls: Sequence[ToolCall], *, is_new_text: bool) -> Preview:
    with refusing_invalid(job.run.changes):
        try:
            return job.preview(calls, card=job.run.proposed, is_new_text=is_new_text)
        except Misfit as error:
            # No edit can mend this, so the run ends and frees its record for a new one.
            raise Declined(misfit_text(job.subject, error.names)) from error


def _matches(current: list[Change], card: list[Change], edited: list[Change]) -> bool:
    """Whether the write would be what the approver saw, apart from their own edits."""
    own = {change.key for change in edited}
    # A new record's slug may follow from its edited title. No other value may.
    rows = {change.row for change in edited if change.pk is None}
    own |= {c.key for c in card if c.row in rows and isinstance(c.kind.field, SlugField)}

    def seen(changes: list[Change]) -> dict[str, tuple[object, ...]]:
        return {
            c.key: (c.pk, c.kind.comparable(c.before), None if c.key in own else c.after)
            for c in changes
        }

    now = seen(current)
    # An edit back to the record's own text drops that field from the write.
    return now == {key: value for key, value in seen(card).items() if key in now or key not in own}


def _renew(run: Run, card: list[Change], turn: Preview) -> Refused:
    if not turn.edits:
        transitions.finish(run, Termination.NOTHING_TO_CHANGE)
        return Refused(Why.ENDED, gettext("The record has these values already."))
    transitions.suspend(run, turn.proposed, Event.Kind.CONFLICT)
    advice = gettext("Nothing was written; read the new card.")
    return Refused(Why.OUTDATED, " ".join([*differences(card, turn.changes), advice]))


def _check_approver(approver: Access, turn: Preview) -> None:
    """They must be able to make the same changes by hand. If not, the card waits for another."""
    try:
        with refusing_invalid(turn.changes):
            for record, edit in turn.edits:
                accepted_edit(approver, record, edit.changes, like=edit)
    except Declined as error:
        raise Refused(Why.NOT_PERMITTED, str(error)) from error
