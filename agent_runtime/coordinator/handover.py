"""From a planner that has ended to its executor."""

from django.db import IntegrityError, transaction
from django.utils import timezone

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


def plan_of(run: Run) -> str:
    """The plan that a planner ended with, or that an executor follows."""
    if run.role == Role.EXECUTOR:
        return str(run.options["brief"]["plan"])
    return run.explanation if run.termination_reason == Termination.FINISHED else ""


def calls_for_executor(run: Run) -> bool:
    return bool(
        run.options.get("executor")
        and not (run.is_live or run.cancel_requested)
        and run.termination_reason not in ENDS_THE_TASK
    )


def is_handing_over(last: Run) -> bool:
    """Whether the executor of a conversation's last run may still appear by itself."""
    return bool(
        calls_for_executor(last)
        and last.termination_reason != Termination.INTERRUPTED
        and last.ended_at
        and timezone.now() - last.ended_at < settings.LEASE
    )


def hand_over(planner: Run) -> Run | None:
    """Queue the planner's executor. None if there is to be none, or it exists already."""
    # A planner that is cancelled during its last request still ends as finished.
    planner.refresh_from_db(fields=["cancel_requested"])
    if not calls_for_executor(planner):
        return None
    brief = {"earlier": planner.options["brief"]["earlier"], "plan": plan_of(planner)}
    executor = Run(
        role=Role.EXECUTOR,
        planner_id=planner.pk,
        options={"brief": brief, "task": planner.options["task"]},
        background=settings.USE_CELERY,
        **{name: getattr(planner, name) for name in _INHERITED},
        **planner.options["executor"],
    )
    try:
        with transaction.atomic():
            store([executor], Status.QUEUED)
    except IntegrityError:
        return None
    return executor
