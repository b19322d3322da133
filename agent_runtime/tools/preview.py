"""From a turn's calls to the changes that they would make, with every check on the way."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db.models import CharField, ForeignKey, Model
from django.utils import timezone
from django.utils.translation import gettext

from agent_runtime.guardrails.checks import guard_output
from agent_runtime.providers.messages import ToolCall
from agent_runtime.records import markup
from agent_runtime.records.changes import Change, as_json_value, concrete_field, stored_value
from agent_runtime.records.fields import is_text
from agent_runtime.records.forms import through_form
from agent_runtime.records.rights import change_refusal, unseen_record
from agent_runtime.records.writing import locked, validation_errors
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.states import Role
from agent_runtime.tools.contract import Declined, Invalid, Tool, Write, WriteTool

MAX_CALLS = 20
_MISFITS = ("missing", "extra_forbidden")


class Misfit(Invalid):
    """The call names other arguments than its tool takes."""

    def __init__(self, message: str, names: Collection[str]) -> None:
        super().__init__(message)
        self.names = names


@dataclass(slots=True)
class Preview:
    calls: list[tuple[ToolCall, Tool, Any]]
    rows: list[tuple[Model, list[Change]]] = field(default_factory=list)
    # Proposed values that the record has already. They stay out of every later card too.
    unchanged: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[Change]:
        return [change for _, changes in self.rows for change in changes]

    def as_proposal(self) -> dict[str, Any]:
        return {
            "tools": sorted({tool.name for _, tool, _ in self.calls}),
            "changes": [change.as_json() for change in self.changes],
            "unchanged": self.unchanged,
            # Lets the inbox see that a card no longer fits, without reading the transcript.
            "arguments": [
                [tool.name, sorted(arguments.model_fields_set)] for _, tool, arguments in self.calls
            ],
        }


def preview(
    active: ActiveRun,
    calls: Sequence[ToolCall],
    *,
    is_new_text: bool = True,
    unchanged: Collection[str] = (),
    lock: bool = False,
) -> Preview:
    """Raises `Invalid`, `Declined`, or `Ended` for a guardrail. Nothing is run or saved."""
    most = 1 if active.run.role == Role.ACTION else MAX_CALLS
    if len(calls) > most:
        raise Invalid(f"Make at most {most} tool call(s) at a time.")
    result = Preview([(call, *_parse(active, call)) for call in calls])
    records: dict[tuple[str, str | int], tuple[Model, list[Change]]] = {}
    for index, (_, tool, arguments) in enumerate(result.calls):
        if not isinstance(tool, WriteTool):
            continue
        for write in tool.propose(active.context, arguments):
            record = _bound_record(active, write, lock=lock)
            for change in _changes(active, write, record, index, arguments):
                if change.key in unchanged or _is_no_change(change, write):
                    result.unchanged.append(change.key)
                    continue
                _check_text(active, change, is_new_text=is_new_text)
                row = records.setdefault(change.row, (record, []))[1]
                if any(other.field == change.field for other in row):
                    raise Invalid(f"Two calls set {change.field}. Set it once.")
                row.append(change)
    result.rows = [(record, _accepted(active, record, row)) for record, row in records.values()]
    texts = (c.after for c in result.changes if isinstance(c.after, str))
    guard_output(texts, active.configuration)
    return result


def _accepted(active: ActiveRun, record: Model, changes: list[Change]) -> list[Change]:
    """One record's changes, if the requester could have made them by hand."""
    if refusal := change_refusal(active.gate.access, record, changes):
        raise Declined(refusal)
    if errors := validation_errors(record, changes):
        raise Invalid(" ".join(errors))
    try:
        return through_form(active.gate.access, record, changes)
    except ValidationError as error:
        raise Invalid(" ".join(error.messages)) from error


def _parse(active: ActiveRun, call: ToolCall) -> tuple[Tool, Any]:
    import pydantic

    tool = active.tools.get(call.name)
    if tool is None:
        raise Invalid(f"There is no tool {call.name[:80]!r}. Use: {', '.join(active.tools)}.")
    try:
        arguments = tool.get_arguments(active.context).model_validate_json(
            call.arguments or "{}", strict=True, extra="forbid"
        )
    except pydantic.ValidationError as error:
        errors = error.errors()[:10]
        message = " ".join(map(_problem, errors))
        names = [str(each["loc"][0]) for each in errors if each["type"] in _MISFITS]
        raise Misfit(message, names) if names else Invalid(message) from error
    return tool, arguments


def _problem(error: Any) -> str:
    """In the reader's language where an approver's edit can cause it."""
    text = f"{error['msg']}."
    if error["type"] == "string_too_long":
        lengths = {"limit": error["ctx"]["max_length"], "length": len(error["input"])}
        text = gettext("It has %(length)d characters, but at most %(limit)d fit.") % lengths
    return f"{'.'.join(map(str, error['loc']))[:80] or 'arguments'}: {text}"


def _bound_record(active: ActiveRun, write: Write, *, lock: bool) -> Model:
    """Hold a tool to its subject: any other record that it writes must point at the subject."""
    subject, record = active.context.subject, write.record
    if record == subject:
        return subject  # type: ignore[no-any-return]
    if not record._state.adding and lock:
        if (current := locked(type(record), record.pk)) is None:
            raise Declined(unseen_record())
        record = current
    for key in record._meta.concrete_fields:
        if isinstance(key, ForeignKey) and isinstance(subject, key.related_model):
            is_new = record._state.adding
            target = write.values.get(key.name) if is_new else key.value_from_object(record)
            if as_json_value(target) == as_json_value(subject.pk):
                return record
    raise TypeError(f"A tool may not write {record._meta.label} without a link to its subject.")


def _changes(
    active: ActiveRun, write: Write, record: Model, call: int, arguments: Any
) -> list[Change]:
    is_new = record._state.adding
    changes = []
    for name, value in write.values.items():
        if record is active.subject and name in active.context.keep:
            continue
        model_field = concrete_field(type(record), name)
        is_own = isinstance(value, str) and getattr(arguments, name, None) == value
        editable = is_own and is_text(model_field)
        if isinstance(value, datetime) and timezone.is_aware(value) != settings.USE_TZ:
            convert = timezone.make_aware if settings.USE_TZ else timezone.make_naive
            value = convert(value, timezone.get_default_timezone())
        if editable:
            # As the admin's own inputs would: a CharField is one line.
            is_line = isinstance(model_field, CharField)
            value = " ".join(filter(None, map(str.strip, value.splitlines()))) if is_line else value
            value = value.strip()
        changes.append(
            Change(
                model=record._meta.label_lower,
                pk=None if is_new else str(record.pk),
                field=name,
                before=None if is_new else stored_value(record, name),
                after=as_json_value(value),
                call=call,
                editable=editable,
                html=name in write.html,
                original=write.originals.get(name, ""),
                is_move=name in write.moves,
            )
        )
    return changes


def _is_no_change(change: Change, write: Write) -> bool:
    if change.pk is None:
        return False
    # An empty position that goes with a move is filled in on saving, and undo must know that.
    if write.moves and change.after is None and not change.is_move:
        return False
    return change.same(change.before, change.after)


def _check_text(active: ActiveRun, change: Change, *, is_new_text: bool) -> None:
    text = change.after
    if not isinstance(text, str):
        return
    original = str(getattr(active.subject, change.original) or "") if change.original else ""
    known = f"{change.before or ''}\n{original}"
    # A browser stores CRLF, even inside an attribute, and a model answers with LF.
    text, original, known = (each.replace("\r\n", "\n") for each in (text, original, known))
    if change.editable and not text:
        problem = gettext("It must not be empty.")
    elif "\x00" in text:
        problem = gettext("It must not contain a null character.")
    else:
        problem = markup.new_active_content(text, known)
    # At the verdict the original may have moved on. The card then says so; the text stands.
    if not problem and change.html and is_new_text:
        if original:
            problem = markup.markup_difference(text, original)
        else:
            problem = markup.unsafe_markup(text, known)
    if problem:
        raise Invalid(f"{change.field}: {problem}")
