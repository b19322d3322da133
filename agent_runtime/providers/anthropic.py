import base64
from itertools import groupby
from typing import Any

import httpx

from agent_runtime.providers import wire
from agent_runtime.providers.adapter import Adapter
from agent_runtime.providers.messages import Cache, Image, Message, Reply, Request, Stop, Usage
from agent_runtime.providers.schemas import with_closed_objects
from agent_runtime.providers.wire import Json

# The API insists on a limit, also where the configuration has no ceiling.
DEFAULT_MAX_TOKENS = 16_000
OPAQUE_BLOCKS = {"thinking", "redacted_thinking"}
STOPS = {
    "max_tokens": Stop.CUT_OFF,
    "model_context_window_exceeded": Stop.CUT_OFF,
    "pause_turn": Stop.CUT_OFF,
    "schema_enforcement_failed": Stop.CUT_OFF,
    "refusal": Stop.REFUSED,
}


class Anthropic(Adapter):
    """Anthropic's Messages API."""

    default_base_url = "https://api.anthropic.com"
    path = "/messages"
    public_headers = {"anthropic-version": "2023-06-01"}

    def _authentication(self, url: httpx.URL, api_key: str) -> dict[str, str]:
        return {"x-api-key": api_key}

    def _base_path(self, host: str, path: str) -> str:
        return path.removesuffix("/v1") + "/v1"

    def _is_claude(self, request: Request) -> bool:
        return True

    def _ceiling(self, request: Request) -> int:
        return request.max_output_tokens or self._extra_body.get("max_tokens", DEFAULT_MAX_TOKENS)

    def _echo_scope(self, request: Request) -> list[Any]:
        # A thinking block's signature covers the system prompt and the tools.
        return [*super()._echo_scope(request), request.system, _tools(request)]

    def _write(self, request: Request) -> Json:
        # All results of a turn belong in one user message.
        turns = groupby(request.messages, lambda m: "user" if m.role == "tool" else m.role)
        messages = [
            {"role": role, "content": [block for m in turn for block in self._blocks(request, m)]}
            for role, turn in turns
        ]
        body: Json = {
            "model": request.model,
            "max_tokens": self._ceiling(request),
            "messages": messages,
        }
        if request.system:
            # The tools come before the system prompt, so its mark covers them.
            is_cached = request.cache is Cache.PREFIX
            body["system"] = wire.marked_for_cache(request.system) if is_cached else request.system
        if request.effort:
            # Anthropic has no effort below "low".
            body["output_config"] = {"effort": request.effort.replace("none", "low")}
        if request.json_mode:
            schema = with_closed_objects(request.tools[0].schema)
            body.setdefault("output_config", {})["format"] = {
                "type": "json_schema",
                "schema": schema,
            }
        elif request.tools:
            body["tools"] = _tools(request)
            body["tool_choice"] = {
                "type": "any" if request.force_call else "auto",
                "disable_parallel_tool_use": request.single_call,
            }
        return body

    def _blocks(self, request: Request, message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"content": message.text, "is_error": message.is_error}
            return [{"type": "tool_result", "tool_use_id": message.call_id, **result}]
        blocks = [_image(image) for image in message.images]
        if message.text:
            blocks.append({"type": "text", "text": message.text})
        calls = [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": wire.replayed_arguments(c)}
            for c in message.calls
        ]
        outline = self._echo(request, message).get("outline", blocks)
        return wire.fill_outline(outline, calls, "tool_use")

    def _read(self, document: Json) -> Reply:
        texts, calls, outline = [], [], []
        for block in document["content"]:
            if block["type"] == "tool_use":
                calls.append(wire.read_call(block.get("id"), block["name"], block.get("input")))
                outline.append({"type": "tool_use"})
            elif block["type"] == "text" and block["text"]:
                texts.append(block["text"])
                outline.append(block)
            elif block["type"] in OPAQUE_BLOCKS:
                outline.append(block)
        stop = STOPS.get(wire.string(document.get("stop_reason")), Stop.DONE)
        explanation = wire.string((document.get("stop_details") or {}).get("explanation"))
        is_opaque = any(block["type"] in OPAQUE_BLOCKS for block in outline)
        message = Message(
            role="assistant",
            text=explanation or "".join(texts),
            calls=tuple(calls),
            echo={"outline": outline} if is_opaque else None,
        )
        return Reply(message=message, stop=stop)

    def _read_usage(self, usage: Json) -> Usage:
        read = usage.get("cache_read_input_tokens") or 0
        written = usage.get("cache_creation_input_tokens") or 0
        return Usage(
            input_tokens=usage["input_tokens"] + read + written,
            output_tokens=usage["output_tokens"],
            cache_read_tokens=read,
            cache_write_tokens=written,
        )


def _tools(request: Request) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": tool.schema}
        for tool in request.tools
    ]


def _image(image: Image) -> Json:
    source = {"media_type": image.media_type, "data": base64.b64encode(image.data).decode()}
    return {"type": "image", "source": {"type": "base64", **source}}
