"""Tasks: a planner and an executor that share one root."""

from agent_runtime.coordinator.conversations import cancel_tasks, continue_task, start_task
from agent_runtime.coordinator.jobs import ExecutorJob, PlannerJob, task_job
from agent_runtime.coordinator.roots import kept_root, reset_root
from agent_runtime.coordinator.scopes import latest_scope, scope_of, task_ends, task_runs
from agent_runtime.coordinator.turns import MAX_TASK_LENGTH

__all__ = [
    "MAX_TASK_LENGTH",
    "ExecutorJob",
    "PlannerJob",
    "cancel_tasks",
    "continue_task",
    "kept_root",
    "latest_scope",
    "reset_root",
    "scope_of",
    "start_task",
    "task_ends",
    "task_job",
    "task_runs",
]
