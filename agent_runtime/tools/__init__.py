"""What a tool is, who may use it, and what its calls would change."""

from agent_runtime.tools.contract import (
    Context,
    Effect,
    ReadTool,
    Tool,
    Write,
    WriteTool,
    language_name,
)
from agent_runtime.tools.gate import Gate, Policy
from agent_runtime.tools.groups import Group, group_label
from agent_runtime.tools.preview import Preview

__all__ = [
    "Context",
    "Effect",
    "Gate",
    "Group",
    "Policy",
    "Preview",
    "ReadTool",
    "Tool",
    "Write",
    "WriteTool",
    "group_label",
    "language_name",
]
