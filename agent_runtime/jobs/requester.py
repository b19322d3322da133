"""A job that works for a requester, on their subject and within their rights."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, Self, TypeVar

from django.conf import settings
from django.db.models import Model
from django.utils import translation
from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits
from agent_runtime.engine.job import Job
from agent_runtime.hosts.access import Access
from agent_runtime.jobs.state import ToolState
from agent_runtime.models import Configuration, Run
from agent_runtime.models.states import Declined
from agent_runtime.models.subjects import unseen_record
from agent_runtime.tools.contract import Context, Tool, WriteTool
from agent_runtime.tools.gate import Gate
from agent_runtime.users import display_name

State = TypeVar("State", bound=ToolState)


class RequesterJob(Job[State]):
    """Configuration and subject are looked up on first use, which may raise `Declined`."""

    def __init__(self, run: Run, gate: Gate | None = None) -> None:
        """`gate` is the requester's, where the caller has it at hand."""
        super().__init__(run)
        self._gate = gate

    @classmethod
    def new(
        cls,
        gate: Gate,
        configuration: Configuration,
        subject: Model | None,
        state: State,
        limits: Limits | None = None,
        **columns: Any,
    ) -> Self:
        """With a run that is not stored yet. The caller has checked the rights."""
        run = Run(
            job=cls.name,
            requester_id=gate.access.user.pk,
            requester_name=display_name(gate.access.user),
            host=gate.access.host_name,
            language=translation.get_language() or settings.LANGUAGE_CODE,
            configuration_id=configuration.pk,
            provider=configuration.provider_name,
            subject_type=subject._meta.label_lower if subject else "",
            subject_id=str(subject.pk) if subject else "",
            limits=(limits or Limits.of(configuration)).as_json(),
            **columns,
        )
        job = cls(run, gate)
        job.keep(state)
        job.configuration, job.subject = configuration, subject
        return job

    @classmethod
    def load_together(cls, jobs: Sequence[Self]) -> None:
        for _, group in groupby(jobs, lambda job: (job.run.host, job.run.subject_type)):
            first, *_ = alike = list(group)
            model, keys = first.run.subject_model, [job.run.subject_id for job in alike]
            subjects = first.access.records(model, keys) if model else {}
            for job in alike:
                job._gate = first.gate
                if subject := subjects.get(job.run.subject_id):
                    job.subject = subject

    def afresh(self, run: Run) -> Self:
        return type(self)(run, self._gate and Gate(self._gate.access))

    @property
    def gate(self) -> Gate:
        self._gate = self._gate or Gate(Access(self.run.requester, self.run.host))
        return self._gate

    @property
    def access(self) -> Access:
        return self.gate.access

    @cached_property
    def configuration(self) -> Configuration:
        if refusal := self.refusal(self.gate):
            raise Declined(refusal)
        return self.gate.policy.configurations[self.run.configuration_id]

    @cached_property
    def subject(self) -> Any:
        return self._load_subject(lock=False)

    def lock_subject(self) -> None:
        self.subject = self._load_subject(lock=True)

    @property
    def context(self) -> Context:
        return self.context_for(self.access, self.subject)

    def context_for(self, access: Access, subject: Model | None) -> Context:
        return Context(access=access, subject=subject, note=self.run.note)

    @cached_property
    def tools(self) -> Mapping[str, Tool]:
        """Those of the run's tools that pass the gate and can work on the subject."""
        model = type(self.subject) if self.subject else None
        return {
            tool.name: tool
            for tool in filter(None, map(self.gate.policy.tool, self.state.tools))
            if (not isinstance(tool, WriteTool) or tool.binds_to(model))
            and not self.gate.refusal(tool.name, self.configuration)
        }

    @property
    def writers(self) -> list[WriteTool]:
        return [tool for tool in self.tools.values() if isinstance(tool, WriteTool)]

    def refusal(self, gate: Gate) -> str:
        """Why the gate's user could not go on with this run, whatever its record, or ""."""
        configuration = gate.policy.configurations.get(self.run.configuration_id)
        if configuration is None:
            return gettext("The run's configuration has been deleted.")
        refusals = (gate.refusal(name, configuration) for name in self.needed_tools)
        return gate.configuration_refusal(configuration) or next(filter(None, refusals), "")

    @property
    @abstractmethod
    def needed_tools(self) -> Iterable[str]:
        """The tools without which the run cannot go on."""

    def _load_subject(self, *, lock: bool) -> Model | None:
        model, load = self.run.subject_model, self.access.locked if lock else self.access.record
        subject = load(model, self.run.subject_id) if model else None
        if self.run.subject_type and subject is None:
            raise Declined(unseen_record())
        return subject
