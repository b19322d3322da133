"""One request of an editor, and the first run that it leads to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits, RootScope
from agent_runtime.conf import settings
from agent_runtime.coordinator.recall import recall
from agent_runtime.coordinator.roots import prepare_root
from agent_runtime.coordinator.scopes import task_runs
from agent_runtime.coordinator.toolsets import described, planner_tools
from agent_runtime.guardrails.checks import guard_input
from agent_runtime.models import Configuration, Conversation, Run
from agent_runtime.runs.creation import new_run, store
from agent_runtime.runs.states import Ended, Role, Status
from agent_runtime.tools.contract import Declined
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
    tools: Sequence[str]
    scope: str
    configuration: Configuration
    # None for the configuration's limits as they are at this turn.
    own_limits: Limits | None
    # None to have one written, or "" to work without one.
    plan: str | None
    plan_only: bool = False
    # The program that started the task asked for no plan, so there is none to review.
    waives_plan: bool
    # The run that it continues, which must still be its task's last.
    follows: Run | None = None
    key: UUID
    origin: str

    @property
    def limits(self) -> Limits:
        return self.own_limits or Limits.of(self.configuration)

    @property
    def request(self) -> str:
        return f"{self.follows.note}\n\n{self.text}".strip() if self.follows else self.text

    def queue(self) -> Run:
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
        refusals += [self.gate.refusal(name, self.configuration) for name in self.tools]
        if refusal := next(filter(None, refusals), ""):
            raise Declined(refusal)

    def _check_addition(self) -> None:
        if len(self.request) > MAX_REQUEST_LENGTH:
            raise Declined(gettext("The request has grown too long. Start a new task."))
        try:
            # Once in the request, blocked text would stop every later turn of the task.
            guard_input([self.text], self.configuration)
        except Ended as blocked:
            raise Declined(blocked.explanation) from blocked

    @transaction.atomic
    def _store(self) -> Run:
        conversation = self.conversation
        if conversation.pk is None:
            conversation.save()
        root = prepare_root(conversation, self.scope, self.limits, follows=self.follows)
        last = task_runs(conversation, self.scope).last()
        run = self._first_run(root, recall(conversation, self.configuration))
        # `open_key` is unique while a run is live. Looking after the insert covers the rest.
        store([run], Status.QUEUED)
        if started_with(self.key, conversation) != run:
            raise IntegrityError("The key has been used.")
        if self.follows and self.follows != last:
            raise Declined(still_working())
        return run

    def _first_run(self, root: RootScope, earlier: list[dict[str, Any]]) -> Run:
        policy, configuration = self.gate.policy, self.configuration
        task = {
            "key": self.key.hex,
            "scope": self.scope,
            "tools": list(self.tools),
            "configuration_id": configuration.pk,
            "limits": self.own_limits and self.own_limits.as_json(),
            "continues": self.follows is not None,
            "waives_plan": self.waives_plan,
            "origin": self.origin,
        }
        if self.plan is not None:
            options = {"task": task, "brief": {"earlier": earlier, "plan": self.plan}}
            return self._run(Role.EXECUTOR, configuration, self.limits, root, self.tools, options)
        planning = policy.configurations.get(configuration.planner_configuration_id, configuration)
        is_raw = configuration.planner != Configuration.Planner.TOOLS
        executor = {
            "tools": list(self.tools),
            "limits": self.limits.under(root).as_json(),
            "configuration_id": configuration.pk,
            "provider": configuration.provider_name,
        }
        return self._run(
            Role.PLANNER,
            planning,
            self.limits if planning == configuration else Limits.of(planning),
            root,
            [] if is_raw else planner_tools(policy, self.tools, planning),
            {
                "task": task,
                "brief": {"earlier": earlier, "tools": described(policy, self.tools) or "none"},
                "raw": is_raw,
                "review": configuration.review_plan and not self.plan_only,
                "executor": None if self.plan_only else executor,
            },
        )

    def _run(
        self,
        role: Role,
        configuration: Configuration,
        limits: Limits,
        root: RootScope,
        tools: Sequence[str],
        options: dict[str, Any],
    ) -> Run:
        return new_run(
            self.gate.access,
            configuration,
            self.subject,
            limits.under(root),
            role=role,
            note=self.request,
            tools=list(tools),
            options=options,
            conversation_id=self.conversation.pk,
            root_id=root.root_id,
            open_key=self.key.hex,
            background=settings.USE_CELERY,
        )


def started_with(key: UUID, conversation: Conversation) -> Run | None:
    """The first run that the requester has started with this key on the same record."""
    alike = Conversation.objects.filter(
        requester=conversation.requester_id, subject_id=conversation.subject_id
    )
    runs = Run.objects.filter(conversation__in=alike, options__task__key=key.hex)
    return runs.order_by("pk").first()


def still_working() -> str:
    return gettext("The task is still under way. Wait for it, or cancel it.")
