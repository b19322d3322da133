"""Starting, continuing and cancelling the tasks of a conversation."""

from collections.abc import Sequence
from uuid import UUID, uuid4

from django.db import IntegrityError
from django.db.models import Model, QuerySet
from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits
from agent_runtime.coordinator.handover import (
    calls_for_executor,
    hand_over,
    is_approved,
    is_handing_over,
    plan_of,
)
from agent_runtime.coordinator.scopes import latest_scope, task_ends, task_runs
from agent_runtime.coordinator.toolsets import shared_configuration
from agent_runtime.coordinator.turns import Turn, started_with, still_working
from agent_runtime.models import Configuration, Conversation, Run
from agent_runtime.records.access import Access
from agent_runtime.records.fields import as_typed
from agent_runtime.records.rights import field_refusal, later_refusal, unseen_record
from agent_runtime.records.sites import site_name_for
from agent_runtime.runs import transitions
from agent_runtime.runs.scheduling import resume
from agent_runtime.runs.states import LIVE, Role
from agent_runtime.tools.contract import Declined
from agent_runtime.tools.gate import Gate, Policy
from agent_runtime.users import User


def open_conversation(user: User | Access, subject: Model) -> Conversation:
    conversation = _new_conversation(user, subject)
    _subject(_access(user, conversation), conversation)
    conversation.save()
    return conversation


def start_task(
    user: User | Access,
    about: Conversation | Model,
    text: str,
    tools: Sequence[str],
    *,
    plan: bool = True,
    plan_only: bool = False,
    scope: str = "",
    configuration: Configuration | None = None,
    limits: Limits | None = None,
    key: UUID | None = None,
    origin: str = "",
) -> Run:
    """Prepare the root, then plan and execute. Returns the first run, or raises `Declined`.

    `about` is a conversation, or a record to open one on. The `scope` of the conversation's last
    task keeps that task's root. A `key` used before starts nothing.
    """
    conversation = about if isinstance(about, Conversation) else _new_conversation(user, about)
    gate = Gate(_access(user, conversation))
    subject = _subject(gate.access, conversation)
    configuration = shared_configuration(gate.policy, tools, configuration)
    is_planned = plan_only or (plan and configuration.planner != Configuration.Planner.NONE)
    turn = Turn(
        gate=gate,
        conversation=conversation,
        subject=subject,
        text=as_typed(text),
        tools=tools,
        scope=scope or uuid4().hex,
        configuration=configuration,
        own_limits=limits,
        plan=None if is_planned else "",
        plan_only=plan_only,
        waives_plan=not (plan or plan_only),
        key=key or uuid4(),
        origin=origin,
    )
    return _take(turn)


def continue_task(
    user: User | Access,
    conversation: Conversation,
    text: str = "",
    *,
    scope: str = "",
    limits: Limits | None = None,
    key: UUID | None = None,
) -> Run:
    """Go on with the latest task, or the one of this `scope`: same tools, same root.

    `text` is added to its request.
    """
    gate = Gate(_access(user, conversation))
    subject = _subject(gate.access, conversation)
    runs = task_runs(conversation, scope or latest_scope(conversation))
    last = runs.last()
    if key and (repeated := started_with(key, conversation)):
        return repeated
    if last is None:
        raise Declined(gettext("There is no task to continue."))
    if last.is_live or is_handing_over(last, gate.policy):
        raise Declined(still_working())
    task = last.options["task"]
    chosen = gate.policy.configurations.get(task["configuration_id"])
    if chosen is None:
        raise Declined(gettext("The run's configuration has been deleted."))
    configuration = shared_configuration(gate.policy, task["tools"], chosen)
    turn = Turn(
        gate=gate,
        conversation=conversation,
        subject=subject,
        text=as_typed(text),
        tools=task["tools"],
        scope=task["scope"],
        configuration=configuration,
        own_limits=limits or (Limits(**task["limits"]) if task["limits"] else None),
        plan=_cleared_plan(last, runs, configuration, gate.policy),
        waives_plan=task.get("waives_plan", False),
        follows=last,
        key=key or uuid4(),
        origin=task["origin"],
    )
    return _take(turn)


def cancel_tasks(user: User, conversation: Conversation, *, scope: str = "") -> int:
    """Stop the conversation's tasks, or the one of this `scope`.

    Runs that merely charge a task's root go on.
    """
    if conversation.requester_id != user.pk:
        raise Declined(unseen_record())
    runs = task_runs(conversation, scope) if scope else conversation.runs.all()
    stopped = _cancel_live(user, runs)
    # A planner that had just ended would otherwise still start its executor.
    lasts = [task["last"] for task in task_ends(runs)]
    for planner in runs.filter(pk__in=lasts, role=Role.PLANNER):
        hand_over(planner)
    return len(stopped | _cancel_live(user, runs))


def _take(turn: Turn) -> Run:
    try:
        run = turn.queue()
    except IntegrityError:
        if repeated := started_with(turn.key, turn.conversation):
            return repeated
        raise
    resume(run, turn.gate.access)
    return Run.objects.get(pk=run.pk)


def _cleared_plan(
    last: Run, runs: QuerySet[Run], configuration: Configuration, policy: Policy
) -> str | None:
    """The plan to go on with. None where that would get round a denial or the plan's review."""
    plan = plan_of(last)
    if last.role == Role.PLANNER:
        if calls_for_executor(last, policy):
            return plan
        return None if configuration.review_plan else plan or None
    has_planner = configuration.planner != Configuration.Planner.NONE
    is_planned = plan or (has_planner and not last.options["task"].get("waives_plan"))
    if not (configuration.review_plan and is_planned):
        return plan
    # Review may have been off when the executor started.
    planner = runs.filter(role=Role.PLANNER).last()
    return plan_of(planner) if planner and is_approved(planner) else None


def _cancel_live(user: User, runs: QuerySet[Run]) -> set[int]:
    live = runs.filter(status__in=LIVE, cancel_requested=False)
    return {pk for pk in live.values_list("pk", flat=True) if transitions.cancel(pk, user)}


def _new_conversation(user: User | Access, subject: Model) -> Conversation:
    access = user if isinstance(user, Access) else Access(user, site_name_for(type(subject)))
    return Conversation(
        requester_id=access.user.pk,
        admin_site=access.site_name,
        subject_type=subject._meta.label_lower,
        subject_id=str(subject.pk),
    )


def _access(user: User | Access, conversation: Conversation) -> Access:
    site = conversation.admin_site
    return user.on(site) if isinstance(user, Access) else Access(user, site)


def _subject(access: Access, conversation: Conversation) -> Model:
    model = conversation.subject_model
    is_own = conversation.requester_id == access.user.pk
    subject = access.record(model, conversation.subject_id) if model and is_own else None
    if subject is None:
        raise Declined(unseen_record())
    if refusal := field_refusal(access, subject, ()) or later_refusal(access, subject, ()):
        raise Declined(refusal)
    return subject
