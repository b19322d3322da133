"""The public names for declaring and starting actions."""

from agent_runtime.api import register
from editor_actions.batches.plans import plan_batch
from editor_actions.batches.starting import cancel_batch, start_batch
from editor_actions.catalogue import NotOffered
from editor_actions.declarations import EditorAction
from editor_actions.fields.actions import FieldAction
from editor_actions.fields.arguments import arguments_for

__all__ = [
    "EditorAction",
    "FieldAction",
    "NotOffered",
    "arguments_for",
    "cancel_batch",
    "plan_batch",
    "register",
    "start_batch",
]
