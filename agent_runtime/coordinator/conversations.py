"""Starting, continuing and cancelling the tasks of a conversation."""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID, uuid4

from django.db import IntegrityError
from django.db.models import Model, QuerySet
from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits
from agent_runtime.coordinator.jobs import task_job
from agent_runtime.coordinator.scopes import latest_scope, task_ends, task_runs
from agent_runtime.coordinator.state import TaskOrder
from agent_runtime.coordinator.toolsets import shared_configuration
from agent_runtime.coordinator.turns import Turn, started_with, still_working
from agent_runtime.database import primary
from agent_runtime.engine import transitions
from agent_runtime.engine.scheduling import resume
from agent_runtime.hosts.access import Access
from agent_runtime.models import Configuration, Conversation, Run
from agent_runtime.models.states import LIVE, Declined
from agent_runtime.models.subjects import unseen_record
from agent_runtime.records.rights import field_refusal, later_refusal
from agent_runtime.text.typed import as_typed
from agent_runtime.tools.gate import Gate
from agent_runtime.users import User


@primary()
def open_conversation(user: User | Access, subject: Model) -> Conversation:
    conversation = _new_conversation(user, subject)
    _subject(Access.for_user(user).at(conversation), conversation)
    conversation.save()
    return conversation


@primary()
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
    background: bool = False,
) -> Run:
    """Prepare the root, then plan and execute. Returns the first run, or raises `Declined`.

    `about` is a conversation, or a record to open one on. The `scope` of the conversation's last
    task keeps that task's root. A `key` used before starts nothing.
    """
    conversation = about if isinstance(about, Conversation) else _new_conversation(user, about)
    gate = Gate(Access.for_user(user).at(conversation))
    subject = _subject(gate.access, conversation)
    configuration = shared_configuration(gate.policy, tools, configuration)
    is_planned = plan_only or (plan and configuration.planner != Configuration.Planner.NONE)
    turn = Turn(
        gate=gate,
        conversation=conversation,
        subject=subject,
        text=as_typed(text),
        task=TaskOrder(
            key=(key or uuid4()).hex,
            scope=scope or uuid4().hex,
            tools=tuple(tools),
            configuration_id=configuration.pk,
            limits=limits,
            waives_plan=not (plan or plan_only),
            origin=origin,
        ),
        configuration=configuration,
        plan=None if is_planned else "",
        plan_only=plan_only,
        background=background,
    )
    return _take(turn)


@primary()
def continue_task(
    user: User | Access,
    conversation: Conversation,
    text: str = "",
    *,
    scope: str = "",
    limits: Limits | None = None,
    key: UUID | None = None,
    background: bool = False,
) -> Run:
    """Go on with the latest task, or the one of this `scope`: same tools, same root.

    `text` is added to its request.
    """
    gate = Gate(Access.for_user(user).at(conversation))
    subject = _subject(gate.access, conversation)
    runs = task_runs(conversation, scope or latest_scope(conversation))
    last = runs.last()
    if key and (repeated := started_with(key.hex, conversation)):
        return repeated
    if last is None:
        raise Declined(gettext("There is no task to continue."))
    job = task_job(last)
    if last.is_live or job.is_handing_over(gate.policy):
        raise Declined(still_working())
    task = job.state.task
    if (chosen := gate.policy.configurations.get(task.configuration_id)) is None:
        raise Declined(gettext("The run's configuration has been deleted."))
    configuration = shared_configuration(gate.policy, task.tools, chosen)
    turn = Turn(
        gate=gate,
        conversation=conversation,
        subject=subject,
        text=as_typed(text),
        task=replace(task, key=(key or uuid4()).hex, limits=limits or task.limits, continues=True),
        configuration=configuration,
        plan=job.plan_to_continue(list(runs), configuration, gate.policy),
        follows=last,
        background=background,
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
    for last in runs.filter(pk__in=lasts):
        task_job(last).successor()
    return len(stopped | _cancel_live(user, runs))


def _take(turn: Turn) -> Run:
    try:
        job = turn.queue()
    except IntegrityError:
        if repeated := started_with(turn.task.key, turn.conversation):
            return repeated
        raise
    resume(job)
    return Run.objects.get(pk=job.run.pk)


def _cancel_live(user: User, runs: QuerySet[Run]) -> set[int]:
    live = runs.filter(status__in=LIVE, cancel_requested=False)
    return {pk for pk in live.values_list("pk", flat=True) if transitions.cancel(pk, user)}


def _new_conversation(user: User | Access, subject: Model) -> Conversation:
    access = Access.for_user(user, type(subject))
    return Conversation(
        requester_id=access.user.pk,
        host=access.host_name,
        subject_type=subject._meta.label_lower,
        subject_id=str(subject.pk),
    )


def _subject(access: Access, conversation: Conversation) -> Model:
    model = conversation.subject_model
    is_own = conversation.requester_id == access.user.pk
    subject = access.record(model, conversation.subject_id) if model and is_own else None
    if subject is None:
        raise Declined(unseen_record())
    if refusal := field_refusal(access, subject, ()) or later_refusal(access, subject, ()):
        raise Declined(refusal)
    return subject
