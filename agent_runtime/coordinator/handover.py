"""From a planner that has ended to its executor."""

from django.db import IntegrityError, transaction

from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.runs.creation import store
from agent_runtime.runs.states import Role, Status, Termination

# A person said no, or nobody said yes. Any other end only leaves the executor without a plan.
ENDS_THE_TASK = {
    Termination.DENIED,
    Termination.CANCELLED,
    Termination.WITHDRAWN,
    Termination.EXPIRED,
}
_INHERITED = (
    *("requester_id", "requester_name", "admin_site", "language"),
    *("subject_type", "subject_id", "note", "conversation_id", "root_id"),
)


def plan_of(planner: Run) -> str:
    return planner.explanation if planner.termination_reason == Termination.FINISHED else ""


def hand_over(planner: Run) -> Run | None:
    """Queue the planner's executor. None if there is to be none, or it exists already."""
    prepared = planner.options.get("executor")
    if prepared is None or planner.termination_reason in ENDS_THE_TASK:
        return None
    brief = {"earlier": planner.options["brief"].get("earlier"), "plan": plan_of(planner)}
    executor = Run(
        role=Role.EXECUTOR,
        planner_id=planner.pk,
        options={"brief": brief},
        background=settings.USE_CELERY,
        **{name: getattr(planner, name) for name in _INHERITED},
        **prepared,
    )
    try:
        with transaction.atomic():
            store([executor], Status.QUEUED)
    except IntegrityError:
        return None
    return executor
