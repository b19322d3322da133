from django.contrib.admin import AdminSite

import agent_runtime.admin
import approvals.admin
from agent_runtime.admin.pages import register_missing
from editor_actions.admin.actions import ActionAdmin
from editor_actions.admin.batches import BatchAdmin
from editor_actions.admin.custom import CustomActionAdmin
from editor_actions.admin.tasks.pages import TaskAdmin
from editor_actions.admin.tools import ToolAdmin
from editor_actions.models import Action, Batch, CustomAction, Task, Tool


def install(site: AdminSite) -> None:
    """Give a site those of our pages that it lacks."""
    agent_runtime.admin.install(site)
    approvals.admin.install(site)
    register_missing(
        site,
        {
            Action: ActionAdmin,
            Batch: BatchAdmin,
            CustomAction: CustomActionAdmin,
            Task: TaskAdmin,
            Tool: ToolAdmin,
        },
    )
