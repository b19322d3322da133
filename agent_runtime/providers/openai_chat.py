from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_variables

from agent_runtime.providers import openai, wire
from agent_runtime.providers.errors import BrokenReply
from agent_runtime.providers.messages import Cache, Message, Reply, Request, Stop, Usage
from agent_runtime.providers.wire import Json

# DeepSeek's, OpenRouter's, Ollama's and Gemini's.
OPAQUE_FIELDS = ("reasoning_content", "reasoning_details", "reasoning", "extra_content")
STOPS = {
    "length": Stop.CUT_OFF,
    "model_length": Stop.CUT_OFF,
    "malformed_function_call": Stop.CUT_OFF,
    "content_filter": Stop.REFUSED,
}


class OpenAIChat(openai.OpenAIAdapter):
    """Chat Completions: Azure, Gemini, llama.cpp, Mistral, Ollama, OpenRouter, vLLM and others."""

    path = "/chat/completions"

    @sensitive_variables()
    def __init__(self, *, limit_field: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        if limit_field not in {None, "max_tokens", "max_completion_tokens"}:
            raise ImproperlyConfigured(
                _("The provider’s limit_field must be max_tokens or max_completion_tokens.")
            )
        # OpenAI's reasoning models refuse the old name, and Ollama silently ignores the new one.
        is_openai = self._endpoint.url.host.endswith((".openai.com", *openai.AZURE_DOMAINS))
        self._limit_field = limit_field or ("max_completion_tokens" if is_openai else "max_tokens")

    def _write(self, request: Request) -> Json:
        is_cached = request.cache is Cache.PREFIX and self._is_claude(request)
        system = wire.marked_for_cache(request.system) if is_cached else request.system
        messages = [{"role": "system", "content": system}] if request.system else []
        messages += [self._write_message(request, message) for message in request.messages]
        body: Json = {"model": request.model, "messages": messages}
        if request.max_output_tokens:
            body[self._limit_field] = request.max_output_tokens
        if request.effort:
            body["reasoning_effort"] = request.effort
        if request.json_mode:
            wanted = {"name": request.tools[0].name, "schema": request.tools[0].schema}
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        elif request.tools:
            functions = (
                {"name": tool.name, "description": tool.description, "parameters": tool.schema}
                for tool in request.tools
            )
            body["tools"] = [{"type": "function", "function": function} for function in functions]
            body |= openai.tool_options(request)
        return body

    def _write_message(self, request: Request, message: Message) -> Json:
        written: Json = {"role": message.role, "content": message.text}
        if message.role == "tool":
            written["tool_call_id"] = message.call_id
        elif message.images:
            urls = map(openai.data_url, message.images)
            written["content"] = [
                {"type": "image_url", "image_url": {"url": url, "detail": openai.IMAGE_DETAIL}}
                for url in urls
            ] + [{"type": "text", "text": message.text}]
        elif message.calls:
            echo = self._echo(request, message)
            written |= echo.get("message", {})
            written["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {
                        "name": call.name,
                        "arguments": wire.dump(wire.replayed_arguments(call)),
                    },
                    **echo.get(str(position), {}),
                }
                for position, call in enumerate(message.calls)
            ]
        return written

    def _read(self, document: Json) -> Reply:
        choice = document["choices"][0]
        # Gemini can add a detail, before or after a colon.
        reasons = wire.string(choice.get("finish_reason")).lower().replace(":", " ").split()
        if choice.get("error") or "error" in reasons:
            raise BrokenReply(_("The provider failed while answering."))
        stop = next((STOPS[reason] for reason in reasons if reason in STOPS), Stop.DONE)
        turn = choice["message"] if stop is Stop.DONE else choice.get("message") or {}
        content = turn.get("content")
        if isinstance(content, list):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        if turn.get("refusal"):
            content, stop = turn["refusal"], Stop.REFUSED
        entries = turn.get("tool_calls") or []
        calls = tuple(
            wire.read_call(e.get("id"), e["function"]["name"], e["function"].get("arguments"))
            for e in entries
        )
        # Only turns with calls need their opaque fields back.
        owners = {"message": turn} | {str(position): e for position, e in enumerate(entries)}
        echo = {key: fields for key, owner in owners.items() if (fields := _opaque(owner))}
        message = Message(
            role="assistant", text=wire.string(content), calls=calls, echo=echo if calls else None
        )
        return Reply(message=message, stop=stop)

    def _read_usage(self, usage: Json) -> Usage:
        return openai.read_usage(usage, "prompt_tokens", "completion_tokens")


def _opaque(owner: Json) -> Json:
    return {name: owner[name] for name in OPAQUE_FIELDS if owner.get(name) is not None}
