"""The exchange that all jobs with tools share: open, ask, check the answer, correct it once."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, cast

from django.utils.translation import gettext

from agent_runtime.budgets.calibration import input_to_reserve
from agent_runtime.engine.job import SizedRequest, job_classes
from agent_runtime.guardrails.checks import guard_output
from agent_runtime.jobs import approval, opening, rework
from agent_runtime.jobs.ceilings import Ceilings, fitted_ceilings
from agent_runtime.jobs.requester import RequesterJob, State
from agent_runtime.jobs.state import Reference
from agent_runtime.models import Event, Run
from agent_runtime.models.proposals import Proposed
from agent_runtime.models.states import Ended, Termination
from agent_runtime.providers.messages import Cache, Image, Message, Reply, Request, Stop, ToolCall
from agent_runtime.providers.prices import SHORTEST_CACHED
from agent_runtime.records.refusals import Invalid, Refused
from agent_runtime.tools.calls import refuse_calls, tool_spec
from agent_runtime.tools.contract import Tool, WriteTool
from agent_runtime.tools.gate import Gate, Policy
from agent_runtime.tools.preview import Preview, preview

MAX_CORRECTION_LENGTH = 500
MAX_EXPLANATION_LENGTH = 10_000
ASK_AGAIN = "The answer was cut off. There is more room now, so give it again in full."
ASK_SHORTER = "The answer was cut off at the output limit. Give a shorter one."


class ToolJob(RequesterJob[State]):
    # Starts the system prompt. Every request pays for these words, so they are few.
    brief: ClassVar[str]
    most_calls: ClassVar[int] = 20
    # It fills in known fields, so it needs little reasoning and an answer of a known size.
    is_narrow: ClassVar[bool] = False
    # Its replies may quote any record that the requester can see.
    has_private_replies: ClassVar[bool] = True
    # Each approval is followed by further cards. Otherwise its cards are versions of one proposal.
    proposes_repeatedly: ClassVar[bool] = True

    @abstractmethod
    def open(self) -> None:
        """Write the first message. Raises `Declined` if the job cannot be done on the subject."""

    @abstractmethod
    def take_calls(self, calls: Sequence[ToolCall]) -> Proposed | None:
        """As `take_reply()`. Raises `Invalid` to have the model try once more."""

    @abstractmethod
    def take_text(self, text: str) -> Proposed:
        """As `take_calls()`, for an answer without any."""

    def next_request(self) -> SizedRequest:
        run, is_offline = self.run, not self.configuration.provider.backend.is_language_model
        if not run.transcript:
            self.open()
        elif run.is_being_reworked and run.transcript[-1]["role"] == "user":
            rework.reopen(self)
        if is_offline != self.state.is_offline:
            self.keep(replace(self.state, is_offline=is_offline))
        request, tokens = self.request
        if not run.rounds:
            opening.guard(self, request.system)
        if tokens >= SHORTEST_CACHED:
            request = replace(request, cache=self.worth_caching(request))
        return SizedRequest(request, tokens)

    def worth_caching(self, request: Request) -> Cache:
        return Cache.AUTOMATIC

    @cached_property
    def request(self) -> SizedRequest:
        return self.sized(self.build_request())

    @property
    def most_input_tokens(self) -> int:
        """Of the next request, by what the model has billed for earlier ones."""
        return input_to_reserve(self.configuration.model, *self.request)

    def sized(self, request: Request) -> SizedRequest:
        hidden = self.configuration.provider.backend.hidden_tokens(request)
        return SizedRequest(request, super().sized(request).input_tokens + hidden)

    def forget_request(self) -> None:
        vars(self).pop("request", None)

    def build_request(self) -> Request:
        return self.request_with(self.tools.values(), instructs_in_tools=True)

    def request_with(self, tools: Collection[Tool], *, instructs_in_tools: bool) -> Request:
        configuration, model, policy = (
            self.configuration,
            self.configuration.model,
            self.gate.policy,
        )
        system = [
            self.brief,
            configuration.system_prompt,
            *(() if instructs_in_tools else map(policy.instruction, self.tools.values())),
            configuration.style_guide and f"Style guide:\n{configuration.style_guide}",
            configuration.glossary and f"Glossary:\n{configuration.glossary}",
        ]
        first, *rest = self.run.messages
        request = Request(
            model=model.name if model else "",
            system="\n".join(filter(None, system)),
            messages=(replace(first, images=self.images), *rest),
            tools=tuple(
                tool_spec(
                    tool, self.context, policy.instruction(tool) if instructs_in_tools else ""
                )
                for tool in tools
            ),
            single_call=self.most_calls == 1,
            json_mode=len(tools) == 1 and bool(model and not model.calls_tools),
            effort=(model.reasoning_effort if model else "") or ("low" if self.is_narrow else ""),
        )
        ceilings, is_widened = self.ceilings(request), tools and self._was_cut_off
        return replace(
            request, max_output_tokens=ceilings.widened if is_widened else ceilings.first
        )

    def ceilings(self, request: Request) -> Ceilings:
        most = self.configuration.max_output_tokens
        return fitted_ceilings(request, most) if self.is_narrow else Ceilings(most, most)

    @property
    def _was_cut_off(self) -> bool:
        return any(message.get("text") == ASK_AGAIN for message in self.run.transcript[1:])

    @cached_property
    def images(self) -> tuple[Image, ...]:
        """Read again for each step, since a transcript does not keep them."""
        if not self.state.opening.has_images:
            return ()
        sources = (tool.sources(self.access, [self.subject])[0] for tool in self.writers)
        return next((opening.images_of(self.configuration, s) for s in sources if s.images), ())

    def take_reply(self, reply: Reply) -> Proposed | None:
        message = reply.message
        if reply.stop is Stop.REFUSED:
            text = as_explanation(message.text) or gettext("The model refused to answer.")
            raise Ended(Termination.NOTHING_PROPOSED, text)
        try:
            if reply.stop is Stop.CUT_OFF:
                raise Invalid(self._remedy_for_cut_off(message))
            calls, text = message.calls, message.text.strip()
            proposed = self.take_calls(calls) if calls else self.take_text(text)
        except Invalid as error:
            self.correct(str(error)[:MAX_CORRECTION_LENGTH])
            return None
        self.run.corrected = False
        return proposed

    def _remedy_for_cut_off(self, message: Message) -> str:
        """Raises `Ended` if asking again would only pay for the same result."""
        request, input_tokens = self.request
        room = min(self.ceilings(request).widened, self.configuration.context_size - input_tokens)
        if not self.run.corrected:
            if room > request.max_output_tokens:
                return ASK_AGAIN
            # A shorter translation or rewrite would be an incomplete one.
            must_be_whole = any(tool.originals(self.subject) for tool in self.writers)
            has_only_reasoned = not (message.text or message.calls)
            if not (must_be_whole or has_only_reasoned):
                return ASK_SHORTER
        explanation = gettext(
            "The model’s answer was cut off at the output limit, which reasoning counts towards. "
            "Ask an administrator to check the output ceiling and the reasoning effort."
        )
        if self.run.corrected:
            raise still_invalid(explanation)
        raise Ended(Termination.FAILED, explanation)

    def correct(self, problem: str) -> None:
        if self.run.corrected:
            raise still_invalid(problem)
        self.run.corrected = True
        self.run.log(Event.Kind.CORRECTION, problem=problem)
        refuse_calls(self.run, problem)

    def preview(self, calls: Sequence[ToolCall], **options: Any) -> Preview:
        """Raises `Invalid`, `Declined`, or `Ended` for a guardrail."""
        if len(calls) > self.most_calls:
            raise Invalid(f"Make at most {self.most_calls} tool call(s) at a time.")
        turn = preview(self.context, self.tools, calls, **options)
        guard_output(
            (c.after for c in turn.changes if isinstance(c.after, str)), self.configuration
        )
        return turn

    def end(self, ended: Ended) -> None:
        if self.run.is_being_reworked and ended.reason != Termination.CANCELLED:
            rework.restore_card(self, ended)
        else:
            super().end(ended)

    # What follows a verdict.

    def approve(self, consent: approval.Consent) -> approval.Approved | Refused:
        """A returned `Refused` comes with a new card or the run's end, which must be kept."""
        return approval.approve_changes(self, consent)

    def after_write(self, turn: Preview, approved: approval.Approved) -> None:
        """Tell the model, which then goes on."""
        approval.report_to_model(self, turn, approved)

    def deny(self, reason: str) -> None:
        super().end(Ended(Termination.DENIED, reason))

    # What pages and the audit ask.

    def title(self, policy: Policy) -> str:
        """What the run is doing, or was."""
        return str(self.label)

    def source_tools(self, policy: Policy) -> list[WriteTool | None]:
        """The tools whose sources the card rests on. None stands for the record's own text."""
        tools = map(policy.tool, self.run.proposed.tools)
        return [None, *(tool for tool in tools if isinstance(tool, WriteTool))]

    @property
    def needed_tools(self) -> Iterable[str]:
        return self.run.proposed.tools

    @property
    def ruling_configuration_id(self) -> int | None:
        """The configuration that says whether a second approver is needed."""
        return self.run.configuration_id

    @property
    def quoted(self) -> Sequence[Reference]:
        """The records besides the subject that its card may quote."""
        return ()

    @property
    def quoted_fields(self) -> Sequence[str]:
        """The subject's fields that its card may quote without changing them."""
        return ()

    @property
    def has_cards_to_come(self) -> bool:
        return self.run.is_live and (self.proposes_repeatedly or not self.run.written)

    def erase(self, *, inputs: bool) -> None:
        """Drop what it has kept of records, and with `inputs` what it was given as well."""

    def forget_earlier_runs(self) -> None:
        """Drop what it was told of them."""


def job_of(run: Run, gate: Gate | None = None) -> ToolJob[Any]:
    return cast("type[ToolJob[Any]]", job_classes[run.job])(run, gate)


def as_explanation(text: str) -> str:
    return text.strip()[:MAX_EXPLANATION_LENGTH]


def still_invalid(problem: str) -> Ended:
    message = gettext("The model's answer was still not valid after a retry: %(problem)s")
    return Ended(Termination.FAILED, message % {"problem": problem})
