"""From a turn's calls to the changes that they would make, with every check on the way."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.db.models import ForeignKey, Model
from django.utils.translation import gettext

from agent_runtime.fields.base import as_json_value, kind_of
from agent_runtime.fields.changes import Change
from agent_runtime.hosts.base import Edit
from agent_runtime.models.proposals import Proposed
from agent_runtime.models.states import Declined
from agent_runtime.models.subjects import unseen_record
from agent_runtime.providers.messages import ToolCall
from agent_runtime.records.refusals import Invalid
from agent_runtime.records.validation import accepted_edit
from agent_runtime.text import markup
from agent_runtime.tools.contract import Context, Tool, Write, WriteTool

_MISFITS = ("missing", "extra_forbidden")


class Misfit(Invalid):
    """The call names other arguments than its tool takes."""

    def __init__(self, message: str, names: Collection[str]) -> None:
        super().__init__(message)
        self.names = names


class ParsedCall(NamedTuple):
    id: str
    tool: Tool
    arguments: Any


@dataclass(slots=True)
class Preview:
    calls: list[ParsedCall]
    edits: list[tuple[Model, Edit]] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)

    @property
    def changes(self) -> list[Change]:
        return [change for _, edit in self.edits for change in edit.changes]

    @property
    def proposed(self) -> Proposed:
        given = ((c.tool.name, tuple(sorted(c.arguments.model_fields_set))) for c in self.calls)
        return Proposed(
            changes=tuple(self.changes),
            tools=tuple(sorted({call.tool.name for call in self.calls})),
            arguments=tuple(given),
            unchanged=tuple(self.unchanged),
        )


def preview(
    context: Context,
    tools: Mapping[str, Tool],
    calls: Sequence[ToolCall],
    *,
    card: Proposed | None = None,
    is_new_text: bool = True,
) -> Preview:
    """Raises `Invalid` or `Declined`. Nothing is run or saved.

    With the `card` that these calls have led to, it is for a verdict, and locks the records.
    """
    result = Preview([_parse(context, tools, call) for call in calls])
    rows: dict[tuple[str, str | int], tuple[Model, list[Change]]] = {}
    for index, (_, tool, arguments) in enumerate(result.calls):
        for write in tool.propose(context, arguments) if isinstance(tool, WriteTool) else ():
            record = _bound_record(context, write, lock=card is not None)
            for change in _changes(context, write, record, index, arguments):
                if (card and change.key in card.unchanged) or _is_no_change(change, write):
                    result.unchanged.append(change.key)
                    continue
                _check_text(context.subject, change, is_new_text=is_new_text)
                row = rows.setdefault(change.row, (record, []))[1]
                if any(other.field == change.field for other in row):
                    raise Invalid(f"Two calls set {change.field}. Set it once.")
                row.append(change)
    result.edits = [(each, accepted_edit(context.access, each, row)) for each, row in rows.values()]
    return result


def _parse(context: Context, tools: Mapping[str, Tool], call: ToolCall) -> ParsedCall:
    import pydantic

    if (tool := tools.get(call.name)) is None:
        raise Invalid(f"There is no tool {call.name[:80]!r}. Use: {', '.join(tools)}.")
    try:
        arguments = tool.get_arguments(context).model_validate_json(
            call.arguments or "{}", strict=True, extra="forbid"
        )
    except pydantic.ValidationError as error:
        errors = error.errors()[:10]
        message = " ".join(map(_problem, errors))
        names = [str(each["loc"][0]) for each in errors if each["type"] in _MISFITS]
        raise Misfit(message, names) if names else Invalid(message) from error
    return ParsedCall(call.id, tool, arguments)


def _problem(error: Any) -> str:
    """In the reader's language where an approver's edit can cause it."""
    text = f"{error['msg']}."
    if error["type"] == "string_too_long":
        lengths = {"limit": error["ctx"]["max_length"], "length": len(error["input"])}
        text = gettext("It has %(length)d characters, but at most %(limit)d fit.") % lengths
    return f"{'.'.join(map(str, error['loc']))[:80] or 'arguments'}: {text}"


def _bound_record(context: Context, write: Write, *, lock: bool) -> Model:
    """A tool may write its subject, and records that point at the subject."""
    subject: Model = context.subject
    record, is_new = write.record, write.record._state.adding
    if record == subject:
        return subject
    if lock and not is_new:
        if (current := context.access.locked(type(record), record.pk)) is None:
            raise Declined(unseen_record())
        record = current
    for key in record._meta.concrete_fields:
        if isinstance(key, ForeignKey) and isinstance(subject, key.related_model):
            target = write.values.get(key.name) if is_new else key.value_from_object(record)
            if as_json_value(target) == as_json_value(subject.pk):
                return record
    raise TypeError(f"A tool may not write {record._meta.label} without a link to its subject.")


def _changes(
    context: Context, write: Write, record: Model, call: int, arguments: Any
) -> Iterator[Change]:
    is_new = record._state.adding
    for name, value in write.values.items():
        if record is context.subject and name in context.keep:
            continue
        kind = kind_of(type(record), name)
        editable = (
            kind.is_text and isinstance(value, str) and getattr(arguments, name, None) == value
        )
        yield Change(
            model=record._meta.label_lower,
            pk=None if is_new else str(record.pk),
            field=name,
            before=None if is_new else kind.read(record),
            after=kind.to_json(kind.tidy(value) if editable else value),
            call=call,
            editable=editable,
            html=name in write.html,
            original=write.originals.get(name, ""),
            is_move=name in write.moves,
        )


def _is_no_change(change: Change, write: Write) -> bool:
    # An empty position that goes with a move is filled in on saving, and undo must know that.
    is_left_to_saving = write.moves and change.after is None and not change.is_move
    if change.pk is None or is_left_to_saving:
        return False
    return change.kind.same(change.before, change.after)


def _check_text(subject: Model, change: Change, *, is_new_text: bool) -> None:
    if not isinstance(change.after, str):
        return
    original = str(getattr(subject, change.original) or "") if change.original else ""
    texts = (change.after, original, f"{change.before or ''}\n{original}")
    # A browser stores CRLF, even inside an attribute, and a model answers with LF.
    text, original, known = (each.replace("\r\n", "\n") for each in texts)
    if change.editable and not text:
        problem = gettext("It must not be empty.")
    elif "\x00" in text:
        problem = gettext("It must not contain a null character.")
    else:
        problem = markup.new_active_content(text, known)
    # By the verdict the original may have changed. The card then says so, and the text stands.
    if is_new_text:
        problem = problem or change.kind.problem(text, original, known)
    if problem:
        raise Invalid(f"{change.field}: {problem}")
