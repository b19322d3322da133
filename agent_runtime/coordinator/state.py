"""What the runs of a task keep from step to step."""

from dataclasses import dataclass
from typing import Any

from agent_runtime.budgets.limits import Limits
from agent_runtime.jobs.agent import AgentState
from agent_runtime.jobs.state import Reference


@dataclass(frozen=True, kw_only=True)
class TaskOrder:
    """What was asked for in one turn. Planner and executor carry the same."""

    # A second request with the same key starts nothing.
    key: str
    # The same for all runs of the task.
    scope: str
    tools: tuple[str, ...]
    configuration_id: int
    # None for the configuration's limits as they are at each turn.
    limits: Limits | None = None
    continues: bool = False
    # The program that started the task asked for no plan, so there is none to review.
    waives_plan: bool = False
    # Where the site was reached, for links in mail.
    origin: str = ""
    # The approvers who have had their mail.
    mailed: tuple[Any, ...] = ()


@dataclass(frozen=True, kw_only=True)
class TaskState(AgentState):
    task: TaskOrder
    # What it is told of the conversation's earlier runs.
    earlier: tuple[dict[str, Any], ...] = ()
    # The plan that an executor follows, or that a planner's approver has denied.
    plan: str = ""


@dataclass(frozen=True, kw_only=True)
class PlannerState(TaskState):
    # The executor's tools, in words.
    tool_labels: tuple[str, ...] = ()
    # It has one request and no tools.
    is_raw: bool = False
    is_reviewed: bool = False
    # None if no executor is to follow.
    executor_limits: Limits | None = None
    quoted: tuple[Reference, ...] = ()
