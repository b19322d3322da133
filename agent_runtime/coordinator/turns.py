"""One request of an editor, and the first run that it leads to."""

from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits, RootScope
from agent_runtime.conf import settings
from agent_runtime.coordinator.jobs import ExecutorJob, PlannerJob, TaskJob
from agent_runtime.coordinator.recall import recall
from agent_runtime.coordinator.roots import prepare_root
from agent_runtime.coordinator.scopes import task_runs
from agent_runtime.coordinator.state import PlannerState, TaskOrder, TaskState
from agent_runtime.coordinator.toolsets import described, planner_tools
from agent_runtime.engine.creation import store
from agent_runtime.guardrails.checks import guard_input
from agent_runtime.models import Configuration, Conversation, Run
from agent_runtime.models.states import Declined, Ended, Status
from agent_runtime.tools.gate import Gate

MAX_TASK_LENGTH = 4000
# With all that has been added by continuing.
MAX_REQUEST_LENGTH = 3 * MAX_TASK_LENGTH


@dataclass(frozen=True, slots=True, kw_only=True)
class Turn:
    gate: Gate
    conversation: Conversation
    subject: Model
    # The request, or what a continuation adds to it.
    text: str
    task: TaskOrder
    configuration: Configuration
    # None to have one written, or "" to work without one.
    plan: str | None
    plan_only: bool = False
    # The run that it continues, which must still be its task's last.
    follows: Run | None = None
    background: bool

    @property
    def limits(self) -> Limits:
        return self.task.limits or Limits.of(self.configuration)

    @property
    def request(self) -> str:
        return f"{self.follows.note}\n\n{self.text}".strip() if self.follows else self.text

    def queue(self) -> TaskJob[Any]:
        """Prepare the root and store the first run. A used key raises `IntegrityError`."""
        self._check()
        return self._store()

    def _check(self) -> None:
        if not self.request or len(self.text) > MAX_TASK_LENGTH or "\x00" in self.text:
            message = gettext("Describe the task in up to %(length)d characters.")
            raise Declined(message % {"length": MAX_TASK_LENGTH})
        if self.follows:
            self._check_addition()
        refusals = [self.gate.configuration_refusal(self.configuration)]
        refusals += [self.gate.refusal(name, self.configuration) for name in self.task.tools]
        if refusal := next(filter(None, refusals), ""):
            raise Declined(refusal)

    def _check_addition(self) -> None:
        if len(self.request) > MAX_REQUEST_LENGTH:
            raise Declined(gettext("The request has grown too long. Start a new task."))
        try:
            # Checked now, since stored text that is blocked would stop every later turn.
            guard_input([self.text], self.configuration)
        except Ended as blocked:
            raise Declined(blocked.explanation) from blocked

    @transaction.atomic
    def _store(self) -> TaskJob[Any]:
        conversation, scope = self.conversation, self.task.scope
        if conversation.pk is None:
            conversation.save()
        root = prepare_root(conversation, scope, self.limits, follows=self.follows)
        last = task_runs(conversation, scope).last()
        job = self._first_job(root, recall(conversation, self.configuration))
        # `open_key` is unique while a run is live. Looking after the insert covers the rest.
        store([job.run], Status.QUEUED)
        if started_with(self.task.key, conversation) != job.run:
            raise IntegrityError("The key has been used.")
        if self.follows and self.follows != last:
            raise Declined(still_working())
        return job

    def _first_job(self, root: RootScope, earlier: tuple[dict[str, Any], ...]) -> TaskJob[Any]:
        gate, task, configuration, limits = self.gate, self.task, self.configuration, self.limits
        columns: dict[str, Any] = {
            "note": self.request,
            "conversation_id": self.conversation.pk,
            "root_id": root.root_id,
            "open_key": task.key,
            "background": self.background or settings.USE_CELERY,
        }
        if self.plan is not None:
            state = TaskState(tools=task.tools, task=task, earlier=earlier, plan=self.plan)
            return ExecutorJob.new(
                gate, configuration, self.subject, state, limits.under(root), **columns
            )
        planning = gate.policy.configurations.get(
            configuration.planner_configuration_id, configuration
        )
        is_raw = configuration.planner != Configuration.Planner.TOOLS
        state = PlannerState(
            tools=() if is_raw else tuple(planner_tools(gate.policy, task.tools, planning)),
            task=task,
            earlier=earlier,
            tool_labels=tuple(described(gate.policy, task.tools)),
            is_raw=is_raw,
            is_reviewed=configuration.review_plan and not self.plan_only,
            executor_limits=None if self.plan_only else limits.under(root),
        )
        own = limits if planning == configuration else Limits.of(planning)
        return PlannerJob.new(gate, planning, self.subject, state, own.under(root), **columns)


def started_with(key: str, conversation: Conversation) -> Run | None:
    """The first run that the requester has started with this key on the same record."""
    alike = Conversation.objects.filter(
        requester=conversation.requester_id, subject_id=conversation.subject_id
    )
    runs = Run.objects.filter(conversation__in=alike, state__task__key=key)
    return runs.order_by("pk").first()


def still_working() -> str:
    return gettext("The task is still under way. Wait for it, or cancel it.")
