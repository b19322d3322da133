import re
from collections.abc import Callable, Mapping
from typing import TypeVar

from django.core.exceptions import ImproperlyConfigured

from agent_runtime.tools.contract import Tool

T = TypeVar("T", bound=Tool)

# The strictest of the providers' rules for function names.
WIRE_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")


class Registry:
    def __init__(self) -> None:
        self.tools: dict[str, Tool] = {}
        # Reported by a system check. The first tool with a name keeps it.
        self.duplicates: list[Tool] = []
        # For tools that are made at run time: the start of their names, and what loads them.
        self.suppliers: dict[str, Callable[[], Mapping[str, Tool]]] = {}
        # `editor_actions` replaces this, to use an action's own label.
        self.label: Callable[[Tool], str] = lambda tool: str(tool.label or tool.name)

    def is_supplied(self, name: str) -> bool:
        return name.startswith(tuple(self.suppliers))

    def register(self, tool: T) -> T:
        if not isinstance(tool, Tool):
            raise ImproperlyConfigured(f"register() takes an instance of a tool, not {tool!r}.")
        if not WIRE_NAME.fullmatch(tool.name) or self.is_supplied(tool.name):
            raise ImproperlyConfigured(
                f"{tool.name!r} cannot name a tool. Use up to 64 letters, digits, '_' and '-', "
                f"and do not start with a digit or {' or '.join(map(repr, self.suppliers))}."
            )
        if self.tools.setdefault(tool.name, tool) is not tool:
            self.duplicates.append(tool)
        return tool


registry = Registry()
