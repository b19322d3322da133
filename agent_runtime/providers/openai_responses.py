from django.utils.translation import gettext as _

from agent_runtime.providers import openai, wire
from agent_runtime.providers.errors import BrokenReply
from agent_runtime.providers.messages import Cache, Message, Reply, Request, Stop, Usage
from agent_runtime.providers.wire import Json


class OpenAIResponses(openai.OpenAIAdapter):
    """The Responses API, which current OpenAI models need for tools."""

    path = "/responses"

    def _write(self, request: Request) -> Json:
        items = [item for message in request.messages for item in self._items(request, message)]
        body: Json = {"model": request.model, "input": items, "store": False}
        if request.cache is not Cache.AUTOMATIC:
            # Otherwise the whole request is written to the cache, at a surcharge.
            body["prompt_cache_options"] = {"mode": "explicit"}
        if request.system and request.cache is Cache.PREFIX:
            # Only a message's part can carry the mark.
            mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
            part = {"type": "input_text", "text": request.system, **mark}
            items.insert(0, {"role": "developer", "content": [part]})
        elif request.system:
            body["instructions"] = request.system
        if request.effort:
            body["reasoning"] = {"effort": request.effort}
        if request.max_output_tokens:
            body["max_output_tokens"] = request.max_output_tokens
        # Strict mode would make the model fill in every optional argument.
        if request.json_mode:
            wanted = {"name": request.tools[0].name, "schema": request.tools[0].schema}
            body["text"] = {"format": {"type": "json_schema", "strict": False, **wanted}}
        elif request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.schema,
                    "strict": False,
                }
                for tool in request.tools
            ]
            body |= openai.tool_options(request)
        return body

    def _items(self, request: Request, message: Message) -> list[Json]:
        if message.role == "tool":
            result = {"call_id": message.call_id, "output": message.text}
            return [{"type": "function_call_output", **result}]
        if message.role == "user":
            images = [
                {"type": "input_image", "image_url": url, "detail": openai.IMAGE_DETAIL}
                for url in map(openai.data_url, message.images)
            ]
            parts = [*images, {"type": "input_text", "text": message.text}]
            return [{"role": "user", "content": parts if images else message.text}]
        calls = [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.name,
                "arguments": wire.dump(wire.replayed_arguments(call)),
            }
            for call in message.calls
        ]
        said = {"type": "message", "role": "assistant", "content": message.text}
        outline = self._echo(request, message).get("outline", [said] if message.text else [])
        return wire.fill_outline(outline, calls, "function_call")

    def _read(self, document: Json) -> Reply:
        status = document.get("status") or "completed"
        if status not in {"completed", "incomplete"}:
            raise BrokenReply(_("The provider failed while answering."))
        stop = Stop.DONE
        if status == "incomplete":
            reason = (document.get("incomplete_details") or {}).get("reason")
            stop = Stop.REFUSED if reason == "content_filter" else Stop.CUT_OFF
        texts, calls, outline = [], [], []
        for item in document["output"]:
            if item["type"] == "function_call":
                calls.append(wire.read_call(item.get("call_id"), item["name"], item["arguments"]))
                outline.append({name: item[name] for name in ("type", "id") if name in item})
            elif item["type"] == "message":
                parts = item["content"]
                if any(part["type"] == "refusal" for part in parts):
                    stop = Stop.REFUSED
                texts.append("".join(p.get("text") or p.get("refusal") or "" for p in parts))
                outline.append(item)
            elif item.get("encrypted_content"):
                # With `store: false`, other reasoning items refer to nothing and cannot go back.
                outline.append(item)
        is_opaque = any(item.get("encrypted_content") or item.get("phase") for item in outline)
        message = Message(
            role="assistant",
            text="\n\n".join(texts),
            calls=tuple(calls),
            echo={"outline": outline} if is_opaque else None,
        )
        return Reply(message=message, stop=stop)

    def _read_usage(self, usage: Json) -> Usage:
        return openai.read_usage(usage, "input_tokens", "output_tokens")
