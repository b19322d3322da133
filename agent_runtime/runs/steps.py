"""One step of a run: database work, a provider call with no transaction open, database work."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from django.db import DatabaseError, InterfaceError, OperationalError, transaction
from django.utils import translation
from django.utils.translation import gettext

from agent_runtime.budgets.charges import Charge, settling
from agent_runtime.budgets.limits import OUT_OF_TIME, OUT_OF_TOKENS, Limits
from agent_runtime.budgets.tokens import rough_tokens
from agent_runtime.models import Run
from agent_runtime.providers.errors import BrokenReply, ProviderError
from agent_runtime.providers.messages import Reply, Request, Usage
from agent_runtime.records.access import Access
from agent_runtime.runs import transitions
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.opening import guard_opening, open_run, reopen
from agent_runtime.runs.replies import take_reply
from agent_runtime.runs.requests import input_bound, next_request, wrap_up
from agent_runtime.runs.retries import retry_delay
from agent_runtime.runs.rework import end_or_restore
from agent_runtime.runs.states import Ended, Termination
from agent_runtime.tools.contract import Declined

logger = logging.getLogger("agent_runtime")


@dataclass(slots=True, kw_only=True)
class Step:
    active: ActiveRun
    request: Request
    input_tokens: int
    is_wrap_up: bool = False
    not_before: float = 0

    @property
    def run(self) -> Run:
        return self.active.run

    def as_wrap_up(self) -> "Step":
        request = wrap_up(self.request)
        tokens = input_bound(self.active, request)
        return replace(self, request=request, input_tokens=tokens, is_wrap_up=True)


@dataclass(frozen=True, slots=True)
class Answer:
    result: Reply | ProviderError
    seconds: float


def prepare(run: Run, active: ActiveRun | None = None, access: Access | None = None) -> Step | None:
    """Build the next request, or end the run. Without `active`, the gate is asked afresh."""
    try:
        with _ending_on_errors(run):
            return _prepare(active or ActiveRun.load(run, access=access))
    except Ended as ended:
        if not run.rounds:
            # Never sent, and it may hold the very credential that stopped it.
            run.transcript = []
        end_or_restore(run, ended)
        return None


def send(step: Step) -> Answer:
    """Runs on another thread, and so touches no database."""
    started = time.monotonic()
    result: Reply | ProviderError
    with translation.override(step.run.language):
        try:
            result = step.active.configuration.provider.backend.send(step.request)
        except ProviderError as error:
            result = error
        except Exception:
            logger.exception("The provider of run %s raised an error.", step.run.pk)
            result = BrokenReply(unexpected_error())
    return Answer(result, time.monotonic() - started)


def conclude(step: Step, answer: Answer) -> float | None:
    """Settle the request and move the run on. Returns the wait before its next step, if any."""
    run, result, started = step.run, answer.result, time.monotonic()
    proposal, delay, ended = None, 0.0, None
    try:
        with _ending_on_errors(run):
            if isinstance(result, ProviderError):
                _stop_at_time_limit(step, answer)
                delay = retry_delay(run, result)
            elif step.is_wrap_up:
                run.append(result.message)
                notice = str(OUT_OF_TOKENS)
                raise Ended(Termination.BUDGET_EXHAUSTED, f"{notice}\n\n{result.message.text}")
            else:
                proposal = take_reply(step.active, result)
    except Ended as error:
        ended = error
    with settling(run, _charge(step, result, answer.seconds + time.monotonic() - started)):
        ended = ended or _store(run, proposal)
        if ended:
            end_or_restore(run, ended)
    return None if ended or proposal else delay


def unexpected_error() -> str:
    return gettext("An unexpected error occurred. The site's log has the details.")


def _prepare(active: ActiveRun) -> Step:
    run, configuration = active.run, active.configuration
    if 0 < Limits(**run.limits).rounds <= run.rounds:
        raise Ended(Termination.ROUND_LIMIT)
    if configuration.model is None and configuration.provider.backend.is_language_model:
        message = gettext("The configuration “%(configuration)s” names no language model.")
        raise Ended(Termination.FAILED, message % {"configuration": configuration})
    if not run.transcript:
        open_run(active)
    elif run.is_being_reworked and run.transcript[-1]["role"] == "user":
        reopen(active)
    run.provider = configuration.provider_name
    # Stored, since the alias may name a real language model by the time the card is read.
    is_offline = not configuration.provider.backend.is_language_model
    if is_offline != run.options.get("offline", False):
        run.options = {**run.options, "offline": is_offline}
    request = next_request(active)
    if not run.rounds:
        guard_opening(active, request.system)
    return Step(active=active, request=request, input_tokens=input_bound(active, request))


def _store(run: Run, proposal: dict[str, object] | None) -> Ended | None:
    try:
        if proposal is None:
            transitions.carry_on(run)
        else:
            _suspend(run, proposal)
    except Ended as ended:
        return ended
    return None


def _suspend(run: Run, proposal: dict[str, object]) -> None:
    try:
        with transaction.atomic():
            transitions.suspend(run, proposal)
    except DatabaseError as error:
        logger.exception("The proposal of run %s could not be stored.", run.pk)
        run.transcript = run.as_stored["transcript"]
        raise Ended(Termination.FAILED, gettext("The proposal could not be stored.")) from error


def _stop_at_time_limit(step: Step, answer: Answer) -> None:
    if step.request.timeout is not None and answer.seconds >= step.request.timeout:
        notice = str(OUT_OF_TIME)
        raise Ended(Termination.BUDGET_EXHAUSTED, notice)


def _charge(step: Step, result: Reply | ProviderError, seconds: float) -> Charge:
    prices = step.active.configuration.prices
    if isinstance(result, Reply) and result.usage:
        return Charge.of(result.usage, prices, seconds, estimated=False)
    if isinstance(result, BrokenReply):
        return Charge.of_unanswered(step.run, step.input_tokens, seconds)
    if isinstance(result, ProviderError):
        # The provider served nothing.
        return Charge(requests=0, seconds=seconds)
    message = result.message
    output = rough_tokens(message.text + "".join(call.arguments for call in message.calls))
    usage = Usage(
        input_tokens=step.input_tokens,
        output_tokens=min(output, step.run.reserved_tokens - step.input_tokens),
    )
    return Charge.of(usage, prices, seconds, estimated=True)


@contextmanager
def _ending_on_errors(run: Run) -> Iterator[None]:
    """A fault in a tool or an admin ends its own run only. A lost database is for the sweep."""
    try:
        yield
    except Declined as error:
        raise Ended(Termination.NOT_AVAILABLE, str(error)) from error
    except (Ended, InterfaceError, OperationalError):
        raise
    except Exception as error:
        logger.exception("Run %s raised an error.", run.pk)
        raise Ended(Termination.FAILED, unexpected_error()) from error
