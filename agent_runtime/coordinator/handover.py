"""From a planner that has ended to its executor."""

from django.db import IntegrityError, transaction
from django.utils import timezone

from agent_runtime.conf import settings
from agent_runtime.models import Run
from agent_runtime.runs.creation import store
from agent_runtime.runs.states import Role, Status, Termination
from agent_runtime.tools.gate import Policy

# A person said no, or nobody said yes.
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


def is_approved(planner: Run) -> bool:
    """Under review, only an approval finishes a planner."""
    return bool(planner.options["review"]) and planner.termination_reason == Termination.FINISHED


def was_to_hand_over(run: Run) -> bool:
    """Whether this planner has ended, with work meant to follow and nobody having stopped it."""
    return bool(
        run.options.get("executor")
        and not (run.is_live or run.cancel_requested)
        and run.termination_reason not in ENDS_THE_TASK
    )


def calls_for_executor(run: Run, policy: Policy) -> bool:
    """Review counts if it was on when the planner started, or is on now."""
    if not was_to_hand_over(run):
        return False
    configuration = policy.configurations.get(run.options["task"]["configuration_id"])
    if configuration is None:
        return False
    return is_approved(run) or not (run.options["review"] or configuration.review_plan)


def is_handing_over(last: Run, policy: Policy) -> bool:
    """Whether the executor of a task's last run may still appear by itself."""
    return bool(
        calls_for_executor(last, policy)
        and last.termination_reason != Termination.INTERRUPTED
        and last.ended_at
        and timezone.now() - last.ended_at < settings.LEASE
    )


def hand_over(planner: Run) -> Run | None:
    """Queue the planner's executor. None if there is to be none, or it exists already."""
    # A planner that is cancelled during its last request still ends as finished.
    planner.refresh_from_db(fields=["cancel_requested"])
    if not calls_for_executor(planner, Policy()):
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
