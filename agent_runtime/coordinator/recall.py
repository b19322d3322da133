"""What a new run is told of the earlier runs of its conversation."""

from typing import Any

from agent_runtime.coordinator.jobs import task_job
from agent_runtime.models import Configuration, Conversation, Run
from agent_runtime.models.states import Termination, Written

MOST_RUNS = 6
MOST_VALUES = 20
MAX_TEXT_LENGTH = 1000


def recall(conversation: Conversation, configuration: Configuration) -> tuple[dict[str, Any], ...]:
    """Oldest first, and nothing that was meant for another configuration."""
    latest = conversation.runs.defer("transcript").order_by("-pk")[:MOST_RUNS]
    return tuple(
        {name: value for name, value in (_words(run) | _result(run)).items() if value}
        for run in reversed(latest)
        if task_job(run).state.task.configuration_id == configuration.pk
    )


def _words(run: Run) -> dict[str, Any]:
    if run.termination_reason == Termination.BLOCKED:
        # Repeating blocked text would get the next run blocked too.
        return {}
    if run.termination_reason == Termination.DENIED:
        said = {"denied_plan": task_job(run).state.plan, "approvers_reason": run.explanation}
    else:
        said = {run.job: run.explanation}
    return {name: text[:MAX_TEXT_LENGTH] for name, text in {"task": run.note, **said}.items()}


def _result(run: Run) -> dict[str, Any]:
    written = "applied_then_undone" if run.written == Written.UNDONE else "applied"
    return {
        written: list(task_job(run).state.applied[-MOST_VALUES:]),
        "outcome": run.termination_reason or run.status,
    }
