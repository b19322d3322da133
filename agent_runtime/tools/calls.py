"""Offering tools to the model, and answering its calls."""

import json
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from django.core.serializers.json import DjangoJSONEncoder

from agent_runtime.guardrails.checks import guard_input
from agent_runtime.models import Configuration, Run
from agent_runtime.models.states import Declined
from agent_runtime.providers.messages import Message, ToolSpec
from agent_runtime.records.refusals import Invalid
from agent_runtime.tools.contract import Context, ReadTool, Tool, WriteTool

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_RESULT_LENGTH = 20_000


def tool_spec(tool: Tool, context: Context, instruction: str) -> ToolSpec:
    return ToolSpec(
        name=tool.name,
        description=f"{tool.description} {instruction}".strip(),
        schema=_schema(tool.get_arguments(context)),
        extractive=isinstance(tool, WriteTool) and tool.extractive,
        writes=isinstance(tool, WriteTool),
    )


def read_result(
    tool: ReadTool, context: Context, configuration: Configuration, call_id: str, arguments: Any
) -> Message:
    try:
        result = tool.read(context, arguments)
    except (Declined, Invalid) as error:
        return Message(role="tool", call_id=call_id, text=str(error), is_error=True)
    text = json.dumps(result, ensure_ascii=False, cls=DjangoJSONEncoder)
    if len(text) > MAX_RESULT_LENGTH:
        text = f"{text[:MAX_RESULT_LENGTH]}… (cut here; ask for less)"
    guard_input([text.replace("\\n", "\n").replace('\\"', '"')], configuration)
    return Message(role="tool", call_id=call_id, text=text)


def refuse_calls(run: Run, text: str) -> None:
    """Answer the last turn with `text` and run none of it. Providers reject unanswered calls."""
    results = [
        Message(role="tool", call_id=call.id, text="Not run." if index else text, is_error=True)
        for index, call in enumerate(run.messages[-1].calls)
    ]
    run.append(*results or [Message(role="user", text=text)])


@lru_cache(maxsize=256)
def _schema(arguments: "type[BaseModel]") -> dict[str, Any]:
    schema = arguments.model_json_schema()
    # Titles only repeat the names, at a cost in every request.
    for part in (schema, *schema["properties"].values()):
        part.pop("title", None)
    return {**schema, "additionalProperties": False}
