"""The only place where a tool's call takes effect."""

import json
from collections.abc import Sequence
from typing import Any

from django.core.serializers.json import DjangoJSONEncoder
from django.db import connection
from django.utils.text import Truncator
from django.utils.translation import gettext

from agent_runtime.guardrails.checks import guard_input
from agent_runtime.models import Event, Run
from agent_runtime.providers.messages import Message, ToolCall
from agent_runtime.records.changes import Change
from agent_runtime.records.writing import write
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.states import Role, Status
from agent_runtime.statements import Select
from agent_runtime.tools.contract import Declined, Invalid, ReadTool
from agent_runtime.tools.preview import Preview

MAX_RESULT_LENGTH = 20_000
MAX_APPLIED_LENGTH = 1000

_running = Select(
    Run,
    lambda key, digest: Run.objects.filter(
        pk=key, digest=digest, status=Status.RUNNING
    ).values_list("pk"),
    "id",
    "digest",
)


class Unclaimed(Exception):
    """A write was attempted outside a verdict."""


def write_changes(active: ActiveRun, preview: Preview, approver_name: str) -> list[Change]:
    """Write as the requester, and return the changes as they were stored."""
    if not _is_claimed(active.run):
        raise Unclaimed("A write needs a stored run whose card a verdict has claimed.")
    comment = gettext("Proposed in run %(run)d and approved by %(approver)s") % {
        "run": active.run.pk,
        "approver": approver_name,
    }
    written = [
        stored
        for record, changes in preview.rows
        for stored in write(record, changes, active.gate.access.user, comment)
    ]
    if (run := active.run).role != Role.ACTION:
        run.options = {**run.options, "applied": [*run.applied, *_described(written)]}
    return written


def answer_calls(active: ActiveRun, preview: Preview, stored: Sequence[Change] = ()) -> None:
    """Run the turn's reads, and give every call its result."""
    proposed = {change.key: change.after for change in active.run.changes}
    changed = {change.call for change in preview.changes}
    for index, (call, tool, arguments) in enumerate(preview.calls):
        if isinstance(tool, ReadTool):
            active.run.append(_read(active, call, tool, arguments))
        else:
            text = "Approved and saved." if index in changed else "Nothing to change."
            altered = [
                change
                for change in stored
                if change.call == index and proposed.get(change.key, change.after) != change.after
            ]
            if altered:
                values = json.dumps(_described(altered), ensure_ascii=False)
                text += f" Stored in place of your values: {values}"
            active.run.append(Message(role="tool", call_id=call.id, text=text))


def refuse_calls(run: Run, text: str) -> None:
    """Answer the last turn with `text` and run none of it. Providers reject unanswered calls."""
    calls = run.messages[-1].calls
    results = [
        Message(role="tool", call_id=call.id, text="Not run." if index else text, is_error=True)
        for index, call in enumerate(calls)
    ]
    run.append(*results or [Message(role="user", text=text)])


def _described(stored: Sequence[Change]) -> list[dict[str, str]]:
    return [
        {
            "record": f"{change.model} {change.pk}",
            "field": change.field,
            "value": Truncator(str(change.after)).chars(MAX_APPLIED_LENGTH),
        }
        for change in stored
        if not change.incidental and (change.editable or not change.created)
    ]


def _is_claimed(run: Run) -> bool:
    # Only `claim_card` leaves a running run with a digest, and only inside its transaction.
    return bool(run.digest and connection.in_atomic_block and _running(run.pk, run.digest))


def _read(active: ActiveRun, call: ToolCall, tool: ReadTool, arguments: Any) -> Message:
    active.run.log(Event.Kind.READ, tool=tool.name)
    try:
        with active.gate.access.noting() as records:
            result = tool.read(active.context, arguments)
    except (Declined, Invalid) as error:
        return Message(role="tool", call_id=call.id, text=str(error), is_error=True)
    if active.run.role == Role.PLANNER:
        # The plan may quote them, so its card is only for those who may see them too.
        earlier = map(tuple, active.run.options.get("records", ()))
        active.run.options = {**active.run.options, "records": sorted(records.union(earlier))}
    text = json.dumps(result, ensure_ascii=False, cls=DjangoJSONEncoder)
    if len(text) > MAX_RESULT_LENGTH:
        text = f"{text[:MAX_RESULT_LENGTH]}… (cut here; ask for less)"
    guard_input([text.replace("\\n", "\n").replace('\\"', '"')], active.configuration)
    return Message(role="tool", call_id=call.id, text=text)
