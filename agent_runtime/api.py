"""The runtime's public names."""

from collections.abc import Sequence
from typing import Any

from django.db import transaction
from django.db.models import Model

from agent_runtime.budgets.limits import Limits, RootScope
from agent_runtime.coordinator.conversations import (
    cancel_tasks,
    continue_task,
    open_conversation,
    start_task,
)
from agent_runtime.coordinator.roots import prepare_root, reset_root
from agent_runtime.coordinator.toolsets import shared_configuration
from agent_runtime.database import primary
from agent_runtime.engine.creation import store
from agent_runtime.engine.scheduling import resume
from agent_runtime.engine.transitions import cancel
from agent_runtime.hosts.access import Access
from agent_runtime.jobs.agent import AgentJob, AgentState
from agent_runtime.models import Configuration, Root, Run
from agent_runtime.models.states import Declined, Status, Termination, Written
from agent_runtime.providers.trust import DataClass
from agent_runtime.records.refusals import Invalid
from agent_runtime.runners.local import resume_queue
from agent_runtime.tools.contract import Context, ReadTool, Write, WriteTool
from agent_runtime.tools.gate import Gate, Policy
from agent_runtime.tools.groups import Group
from agent_runtime.tools.registry import registry
from agent_runtime.users import User

__all__ = [
    "Access",
    "Context",
    "DataClass",
    "Declined",
    "Group",
    "Invalid",
    "Limits",
    "ReadTool",
    "RootScope",
    "Status",
    "Termination",
    "Write",
    "WriteTool",
    "Written",
    "cancel",
    "cancel_tasks",
    "continue_task",
    "enqueue",
    "open_conversation",
    "prepare_root",
    "register",
    "reset_root",
    "resume_queue",
    "run",
    "start_task",
]

register = registry.register


def run(user: User, prompt: str, **options: Any) -> Run:
    """Execute a run in this process until it waits for a verdict or ends.

    Options: `tools`, `subject`, `configuration`, `limits`, and `root` or `parent`.
    """
    return _start(user, prompt, background=False, **options)


def enqueue(user: User, prompt: str, **options: Any) -> Run:
    """The same run, left to the queue once the current transaction commits."""
    return _start(user, prompt, background=True, **options)


@primary()
def _start(
    user: User,
    prompt: str,
    *,
    background: bool,
    tools: Sequence[str] = (),
    subject: Model | None = None,
    configuration: Configuration | None = None,
    limits: Limits | None = None,
    root: RootScope | None = None,
    parent: Run | None = None,
) -> Run:
    configuration = shared_configuration(Policy(), tools, configuration)
    limits = limits or Limits.of(configuration)
    root_id = None
    if parent:
        if root or parent.root_id is None:
            raise ValueError("A child takes its parent's root, and an action's run shares none.")
        root_id, limits = parent.root_id, limits.within(Limits(**parent.limits))
    elif root:
        root_id, limits = root.root_id, limits.under(root)
    gate = Gate(Access.for_user(user, type(subject) if subject else None))
    with transaction.atomic():
        job: AgentJob[AgentState] = AgentJob.new(
            gate,
            configuration,
            subject,
            AgentState(tools=tuple(tools)),
            limits,
            note=prompt,
            root_id=root_id or Root.objects.create().pk,
            background=background,
        )
        store([job.run], Status.QUEUED)
    resume(job)
    return Run.objects.get(pk=job.run.pk)
