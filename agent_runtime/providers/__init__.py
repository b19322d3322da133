"""The backends for `AGENT_PROVIDERS`. Each is imported on first use, to keep start-up quick."""

from importlib import import_module
from typing import TYPE_CHECKING

from agent_runtime.providers.base import Provider

if TYPE_CHECKING:
    from agent_runtime.providers.anthropic import Anthropic
    from agent_runtime.providers.offline import Offline
    from agent_runtime.providers.openai_chat import OpenAIChat
    from agent_runtime.providers.openai_responses import OpenAIResponses

__all__ = ["Anthropic", "Offline", "OpenAIChat", "OpenAIResponses", "Provider"]

_MODULES = {
    "Anthropic": "anthropic",
    "Offline": "offline",
    "OpenAIChat": "openai_chat",
    "OpenAIResponses": "openai_responses",
}


def __getattr__(name: str) -> type[Provider]:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    backend: type[Provider] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return backend
