"""Reword a request into a form that every provider accepts, whatever its wire format."""

from collections.abc import Iterable
from dataclasses import replace

from agent_runtime.providers.messages import Message, Request
from agent_runtime.providers.schemas import with_stated_bounds
from agent_runtime.providers.wire import dump


def portable(request: Request, *, can_force: bool) -> Request:
    tools = tuple(replace(tool, schema=with_stated_bounds(tool.schema)) for tool in request.tools)
    json_mode = request.json_mode and len(tools) == 1
    offers_tools = bool(tools) and not json_mode
    instruction = ""
    if json_mode:
        # llama.cpp enforces the schema without showing it to the model.
        instruction = (
            f"Answer with one JSON object and nothing else: the arguments of {tools[0].name}. "
            f"{tools[0].description}\nJSON schema: {dump(tools[0].schema)}"
        )
    elif offers_tools and request.force_call and not can_force:
        instruction = "Answer by calling a tool."
    messages = [m for m in request.messages if m.role != "assistant" or m.text or m.calls]
    if not offers_tools:
        messages = [_as_text(message, json_mode=json_mode) for message in messages]
    return replace(
        request,
        system=_paragraphs(request.system, instruction),
        messages=_alternating(messages),
        tools=tools,
        json_mode=json_mode,
        force_call=request.force_call and offers_tools and can_force,
    )


def _as_text(message: Message, *, json_mode: bool) -> Message:
    """Providers refuse calls and results in a request that offers no tools."""
    if message.role == "tool":
        label = "Error" if message.is_error else "Result"
        return Message(role="user", text=f"{label}: {message.text}", images=message.images)
    if not message.calls:
        return message
    calls = (
        call.arguments if json_mode else f"I called {call.name} with {call.arguments}"
        for call in message.calls
    )
    return Message(role="assistant", text=_paragraphs(message.text, *calls))


def _alternating(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Many chat templates fail on two user messages in a row."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1].role == message.role == "user":
            earlier = joined.pop()
            text = _paragraphs(earlier.text, message.text)
            message = Message(role="user", text=text, images=earlier.images + message.images)
        joined.append(message)
    return tuple(joined)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
