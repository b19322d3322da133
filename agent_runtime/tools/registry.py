import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from django.core.exceptions import ImproperlyConfigured

from agent_runtime.tools.contract import Tool

T = TypeVar("T", bound=Tool)

# The strictest of the providers' rules for function names.
WIRE_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")
STORED_PREFIX = "custom_"


class Registry:
    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        # Reported by a system check. The first tool with a name keeps it.
        self.duplicates: list[Tool] = []
        # An app further up may supply tools from the database, and names fit for people.
        self.load_stored: Callable[[], Mapping[str, Tool]] = dict
        self.label: Callable[[Tool], str] = lambda tool: str(tool.label or tool.name)

    def register(self, tool: T) -> T:
        if not isinstance(tool, Tool):
            raise ImproperlyConfigured(f"register() takes an instance of a tool, not {tool!r}.")
        if not WIRE_NAME.fullmatch(tool.name) or tool.name.startswith(STORED_PREFIX):
            raise ImproperlyConfigured(
                f"{tool.name!r} cannot name a tool. Use up to 64 letters, digits, '_' and '-', "
                f"and do not start with a digit or {STORED_PREFIX!r}."
            )
        if self.tools.setdefault(tool.name, tool) is not tool:
            self.duplicates.append(tool)
        return tool


registry = Registry()
