"""A run together with the rights, subject and tools that it has at this moment."""

from functools import cached_property
from typing import Self

from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.models import Configuration, Run
from agent_runtime.providers.messages import Image
from agent_runtime.records.access import Access
from agent_runtime.records.images import UnusableImage, load_image
from agent_runtime.records.rights import unseen_record
from agent_runtime.records.sources import Source
from agent_runtime.records.writing import locked
from agent_runtime.runs.states import Ended, Role, Termination
from agent_runtime.tools.contract import Context, Declined, Tool, WriteTool
from agent_runtime.tools.gate import Gate, Policy

MAX_IMAGES = 4


class ActiveRun:
    def __init__(
        self, run: Run, gate: Gate, configuration: Configuration, subject: Model | None
    ) -> None:
        self.run = run
        self.gate = gate
        self.configuration = configuration
        self.subject = subject

    @classmethod
    def load(
        cls,
        run: Run,
        policy: Policy | None = None,
        *,
        access: Access | None = None,
        lock: bool = False,
    ) -> Self:
        """Ask the requester's rights afresh. Raises `Ended` if the run can no longer go on."""
        gate = Gate(access or Access(run.requester, run.admin_site), policy)
        if refusal := run_refusal(run, gate):
            raise Ended(Termination.NOT_AVAILABLE, refusal)
        subject = None
        if model := run.subject_model:
            if not lock:
                subject = gate.access.record(model, run.subject_id)
            elif (record := locked(model, run.subject_id)) and gate.access.as_listed(record):
                subject = record
        if run.subject_type and subject is None:
            raise Ended(Termination.NOT_AVAILABLE, unseen_record())
        return cls(run, gate, gate.policy.configurations[run.configuration_id], subject)

    @property
    def context(self) -> Context:
        return Context(
            access=self.gate.access,
            subject=self.subject,
            choices=self.run.choices,
            note=self.run.note,
            keep=self.run.options.get("keep", ()),
        )

    @cached_property
    def tools(self) -> dict[str, Tool]:
        """Those of the run's tools that pass the gate."""
        passed = (name for name in self.run.tools if not self.refusal(name))
        return {name: tool for name in passed if (tool := self.gate.policy.tool(name))}

    @property
    def writers(self) -> list[WriteTool]:
        return [tool for tool in self.tools.values() if isinstance(tool, WriteTool)]

    def refusal(self, name: str) -> str:
        tool = self.gate.policy.tool(name)
        model = type(self.subject) if self.subject else None
        if isinstance(tool, WriteTool) and not tool.binds_to(model):
            message = gettext("The tool “%(tool)s” cannot work on this record.")
            return message % {"tool": self.gate.policy.label(name)}
        return self.gate.refusal(name, self.configuration, self.run.tools)

    @cached_property
    def images(self) -> tuple[Image, ...]:
        """Read again for a later request, since a transcript does not keep them."""
        if not (self.subject and self.run.options.get("images")):
            return ()
        sources = (tool.sources(self.gate.access, [self.subject])[0] for tool in self.writers)
        return next((self.load_images(source) for source in sources if source.images), ())

    def load_images(self, source: Source) -> tuple[Image, ...]:
        if not source.images:
            return ()
        if not (self.configuration.model and self.configuration.model.sees_images):
            raise Declined(gettext("This needs a language model that sees images."))
        if len(source.images) > MAX_IMAGES:
            raise Declined(gettext("The record has more than %(n)d images.") % {"n": MAX_IMAGES})
        try:
            return tuple(map(load_image, source.images))
        except UnusableImage as error:
            raise Declined(str(error)) from error


def run_refusal(run: Run, gate: Gate) -> str:
    """Why the gate's user could not go on with this run, whatever its record, or ""."""
    configuration = gate.policy.configurations.get(run.configuration_id)
    if configuration is None:
        return gettext("The run's configuration has been deleted.")
    if run.role == Role.ACTION:
        return gate.refusal(run.action, configuration)
    refusals = (gate.refusal(name, configuration) for name in run.proposal.get("tools", ()))
    return gate.configuration_refusal(configuration) or next(filter(None, refusals), "")
