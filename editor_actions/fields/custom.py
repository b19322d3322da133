"""Field actions that admins define in the browser."""

import logging
from typing import Any

from django.db.models.signals import post_delete
from django.dispatch import receiver

from agent_runtime.fields import installed_model
from agent_runtime.hosts import all_subject_models
from agent_runtime.models import ToolSetting
from agent_runtime.tools import Tool
from editor_actions.fields.actions import FieldAction
from editor_actions.models import CustomAction

logger = logging.getLogger("editor_actions")


def custom_tools() -> dict[str, Tool]:
    """Those whose model and fields still exist. The code may have changed since they were made."""
    tools: dict[str, Tool] = {}
    for row in CustomAction.objects.all():
        if problems := custom_problems(row):
            logger.warning("The custom action %r is left out. %s", row.label, " ".join(problems))
        else:
            tools[row.wire_name] = as_tool(row)
    return tools


def custom_problems(row: CustomAction) -> list[str]:
    model = installed_model(row.subject_type)
    if model not in all_subject_models():
        return [f"{row.subject_type} has no admin with EditorActionsMixin."]
    return list(as_tool(row).problems())


@receiver(post_delete, sender=CustomAction)
def delete_setting(*, instance: CustomAction, **kwargs: Any) -> None:
    ToolSetting.objects.filter(kind=ToolSetting.Kind.TOOL, name=instance.wire_name).delete()


def as_tool(row: CustomAction) -> FieldAction:
    return FieldAction(
        name=row.wire_name,
        label=row.label,
        description=row.description,
        model=row.subject_type,
        reads=row.reads,
        writes=row.writes,
        html=row.html,
        instruction=row.instruction,
    )
