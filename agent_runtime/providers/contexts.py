"""The context size of a self-hosted server: asking for it, and noticing that it was too small."""

import math
from collections.abc import Callable
from typing import Any

import httpx
from django.utils.translation import gettext as _

from agent_runtime.providers import wire
from agent_runtime.providers.errors import ProviderError, Truncated
from agent_runtime.providers.messages import Request, Usage
from agent_runtime.providers.tokens import rough_tokens
from agent_runtime.providers.transport import Transport

OLLAMA_PORT = 11434
OLLAMA_CONTEXT = 4096
ASKING_SECONDS = 2
SMALLEST_CONTEXT = 1024


def served_context(transport: Transport, url: httpx.URL, model: str) -> int | None:
    root = url.path.rpartition("/v1/")[0]
    for path, read in READERS.items():
        try:
            size = read(wire.load(transport.get(root + path, ASKING_SECONDS).text), model)
        except (AttributeError, LookupError, TypeError):
            # Another kind of server.
            continue
        except ProviderError:
            break
        if type(size) is int and 256 <= size <= wire.MAX_PLAUSIBLE_TOKENS:
            return size
    return OLLAMA_CONTEXT if url.port == OLLAMA_PORT else None


def _ollama(document: Any, model: str) -> Any:
    """It tells only for a model that is loaded."""
    sizes = {each["name"]: each.get("context_length") for each in document["models"]}
    return sizes.get(model) or sizes.get(f"{model}:latest") or OLLAMA_CONTEXT


def _llama_cpp(document: Any, model: str) -> Any:
    return document["default_generation_settings"]["n_ctx"]


def _vllm(document: Any, model: str) -> Any:
    return {each["id"]: each for each in document["data"]}[model]["max_model_len"]


READERS: dict[str, Callable[[Any, str], Any]] = {
    "/api/ps": _ollama,
    "/props": _llama_cpp,
    "/v1/models": _vllm,
}


def require_whole_input(request: Request, usage: Usage | None) -> None:
    """Ollama silently cuts a long request down to its context size, or to half of it.

    Both are powers of two in practice. Any other low count may come from a cache.
    """
    if usage is None:
        return
    read = usage.input_tokens
    size = max(2 ** round(math.log2(read)), SMALLEST_CONTEXT)
    if abs(read - size) <= size / 64 and read < _fewest_tokens(request):
        message = _(
            "The server read only %(tokens)d tokens of a longer request, so its answer was not "
            "used. Give the server a larger context, or lower the language model’s context size."
        )
        raise Truncated(message % {"tokens": read}, usage)


def _fewest_tokens(request: Request) -> int:
    """A count that errs low, in any script and vocabulary."""
    texts = [request.system, *(message.text for message in request.messages)]
    texts += [call.arguments for message in request.messages for call in message.calls]
    text = " ".join(" ".join(texts).split())
    return min(rough_tokens(text) * 2 // 3, len(text) // 5)
