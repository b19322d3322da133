"""Reword a request into a form that every provider accepts, whatever its wire format."""

from collections.abc import Iterable, Iterator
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
        messages = [plain for m in messages for plain in _as_text(m, json_mode=json_mode)]
    return replace(
        request,
        system=_paragraphs(request.system, instruction),
        messages=_alternating(messages),
        tools=tools,
        json_mode=json_mode,
        force_call=request.force_call and offers_tools and can_force,
    )


def _as_text(message: Message, *, json_mode: bool) -> Iterator[Message]:
    """Providers refuse calls and results in a request that offers no tools."""
    if message.role == "tool":
        label = "Error" if message.is_error else "Result"
        yield Message(role="user", text=f"{label}: {message.text}", images=message.images)
    elif json_mode and message.calls:
        yield Message(role="assistant", text=_paragraphs(*(c.arguments for c in message.calls)))
    else:
        if message.text or message.images:
            yield replace(message, calls=(), echo=None)
        # In the user's voice, because a small model imitates its own earlier turns.
        for call in message.calls:
            yield Message(role="user", text=f"You called {call.name} with {call.arguments}")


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
