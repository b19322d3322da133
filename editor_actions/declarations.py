"""What a writing tool tells editors about itself."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from django.db.models import Model
from django.forms import Form

from agent_runtime.fields import installed_model
from agent_runtime.tools import Tool, WriteTool

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

logger = logging.getLogger("editor_actions")

DEFAULT_ICON = "✎"


@dataclass(frozen=True, slots=True, kw_only=True)
class EditorAction:
    """Returned by a writing tool's `editor_action()`. It describes; the tool executes."""

    label: "StrOrPromise"
    description: "StrOrPromise"
    # The models whose records an editor selects, as "app_label.Model".
    subjects: Sequence[str]
    # One character.
    icon: str = DEFAULT_ICON
    # What the editor chooses. The tool finds the values in `context.choices`.
    form: type[Form] | None = None

    def __post_init__(self) -> None:
        if not str(self.label).strip():
            raise ValueError("An editor action needs a label.")
        if not self.subjects or isinstance(self.subjects, str):
            raise ValueError("An editor action needs a list of at least one subject model.")

    @property
    def models(self) -> list[type[Model]]:
        return [model for label in self.subjects if (model := installed_model(label))]

    def applies_to(self, model: type[Model]) -> bool:
        return model in self.models or model._meta.concrete_model in self.models


def declaration_of(tool: Tool) -> EditorAction | None:
    """The gate never calls this, so a broken declaration cannot stop a run."""
    try:
        return declare(tool)
    except Exception:
        logger.exception("The declaration of the tool %r is dropped.", tool.name)
        return None


def declare(tool: Tool) -> EditorAction | None:
    if not (isinstance(tool, WriteTool) and hasattr(tool, "editor_action")):
        return None
    action = tool.editor_action()
    if not isinstance(action, EditorAction):
        raise TypeError(f"editor_action() returned {action!r}, not an EditorAction.")
    return action


def tool_label(tool: Tool) -> str:
    action = declaration_of(tool)
    return str(action.label if action else tool.label or tool.name)
