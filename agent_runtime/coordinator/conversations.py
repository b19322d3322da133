"""Starting, continuing and cancelling the tasks of a conversation."""

from collections.abc import Sequence
from typing import Any
from uuid import uuid4

from django.db import transaction
from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits
from agent_runtime.conf import settings
from agent_runtime.coordinator.handover import plan_of
from agent_runtime.coordinator.roots import prepare_root
from agent_runtime.models import Configuration, Conversation, Run
from agent_runtime.records.access import Access
from agent_runtime.records.rights import unseen_record
from agent_runtime.runs import transitions
from agent_runtime.runs.creation import new_run, store
from agent_runtime.runs.scheduling import resume
from agent_runtime.runs.states import LIVE, Role, Status
from agent_runtime.tools.contract import Declined, Effect
from agent_runtime.tools.gate import Gate
from agent_runtime.users import User

MAX_TASK_LENGTH = 4000
# How much of the conversation a new run is told.
EARLIER_RUNS = 6
EARLIER_LENGTH = 1000


def open_conversation(access: Access, subject: Model) -> Conversation:
    if not access.as_listed(subject):
        raise Declined(unseen_record())
    return Conversation.objects.create(
        requester=access.user,
        admin_site=access.site_name,
        subject_type=subject._meta.label_lower,
        subject_id=str(subject.pk),
    )


def start_task(
    access: Access,
    conversation: Conversation,
    text: str,
    tools: Sequence[str],
    *,
    scope: str | None = None,
    configuration: Configuration | None = None,
    plan: bool = True,
    plan_only: bool = False,
    limits: Limits | None = None,
) -> Run:
    """Prepare the root, then plan and execute. Returns the first run.

    Without `scope` it is a new task. With `conversation.scope` it continues the last one.
    """
    gate = Gate(access)
    configuration = configuration or gate.policy.default_configuration
    subject = _check(gate, conversation, text, tools, configuration)
    limits = limits or Limits.of(configuration)
    with transaction.atomic():
        is_continued = scope == conversation.scope
        root = prepare_root(conversation, scope or uuid4().hex, limits)
        earlier = list(conversation.runs.defer("transcript").order_by("-pk")[:EARLIER_RUNS])[::-1]
        brief = {"earlier": [_recall(run) for run in earlier if run.explanation]}
        executor: dict[str, Any] = {"tools": list(tools), "limits": limits.under(root).as_json()}
        planning = gate.policy.configurations.get(configuration.planner_configuration_id)
        planning = planning or configuration
        run = new_run(
            access,
            configuration,
            subject,
            note=text.strip(),
            conversation_id=conversation.pk,
            root_id=root.root_id,
            background=settings.USE_CELERY,
        )
        if plan_only or (plan and configuration.planner != Configuration.Planner.NONE):
            executor |= {"configuration_id": run.configuration_id, "provider": run.provider}
            reads = configuration.planner == Configuration.Planner.TOOLS
            run.role, run.tools = Role.PLANNER, _readers(gate, tools) if reads else []
            run.configuration_id, run.provider = planning.pk, planning.provider_name
            run.limits = Limits.of(planning).under(root).as_json()
            run.options = {
                "brief": {**brief, "tools": list(tools)},
                "review": configuration.review_plan and not plan_only,
                "executor": None if plan_only else executor,
            }
        else:
            run.role, run.tools, run.limits = Role.EXECUTOR, executor["tools"], executor["limits"]
            run.options = {"brief": {**brief, "plan": _last_plan(earlier) if is_continued else ""}}
        run.options["scope"] = conversation.scope
        store([run], Status.QUEUED)
    resume(run, access)
    return Run.objects.get(pk=run.pk)


def cancel_tasks(user: User, conversation: Conversation) -> int:
    live = conversation.runs.filter(status__in=LIVE).values_list("pk", flat=True)
    return sum(transitions.cancel(run_id, user) for run_id in live)


def _check(
    gate: Gate,
    conversation: Conversation,
    text: str,
    tools: Sequence[str],
    configuration: Configuration,
) -> Model:
    model = conversation.subject_model
    is_own = conversation.requester_id == gate.access.user.pk
    subject = gate.access.record(model, conversation.subject_id) if model and is_own else None
    if subject is None:
        raise Declined(unseen_record())
    if not 0 < len(text.strip()) <= MAX_TASK_LENGTH or "\x00" in text:
        message = gettext("Describe the task in up to %(length)d characters.")
        raise Declined(message % {"length": MAX_TASK_LENGTH})
    refusals = [gate.configuration_refusal(configuration)]
    refusals += [gate.refusal(name, configuration) for name in tools]
    if refusal := next(filter(None, refusals), ""):
        raise Declined(refusal)
    return subject


def _readers(gate: Gate, tools: Sequence[str]) -> list[str]:
    found = filter(None, map(gate.policy.tool, tools))
    return [tool.name for tool in found if tool.effect is Effect.READ]


def _recall(run: Run) -> dict[str, str]:
    return {
        "task": run.note[:EARLIER_LENGTH],
        run.role: run.explanation[:EARLIER_LENGTH],
        "outcome": run.outcome.value,
    }


def _last_plan(earlier: list[Run]) -> str:
    """The plan of the task being continued, unless it was denied."""
    planner = next((run for run in reversed(earlier) if run.role == Role.PLANNER), None)
    scopes = [run.options.get("scope") for run in earlier if "scope" in run.options]
    return plan_of(planner) if planner and planner.options["scope"] == scopes[-1] else ""
