"""One step of a run: database work, a provider call with no transaction open, database work."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db import DatabaseError, transaction
from django.utils import timezone, translation
from django.utils.translation import gettext

from agent_runtime.budgets.calibration import Observation, calibrate
from agent_runtime.budgets.charges import Charge, settle
from agent_runtime.budgets.limits import OUT_OF_TIME, OUT_OF_TOKENS, Limits
from agent_runtime.engine import transitions
from agent_runtime.engine.job import Job
from agent_runtime.engine.retries import retry_delay
from agent_runtime.models import Reservation, Run
from agent_runtime.models.proposals import Proposed
from agent_runtime.models.states import Declined, Ended, Termination
from agent_runtime.providers.errors import BrokenReply, ProviderError
from agent_runtime.providers.messages import Reply, Request, Usage
from agent_runtime.providers.tokens import rough_tokens

logger = logging.getLogger("agent_runtime")


@dataclass(slots=True, eq=False)
class Step:
    job: Job[Any]
    request: Request
    input_tokens: int
    is_wrap_up: bool = False
    # On the monotonic clock.
    not_before: float = field(default_factory=time.monotonic)
    reservation: Reservation | None = None

    @property
    def run(self) -> Run:
        return self.job.run


@dataclass(frozen=True, slots=True)
class Answer:
    step: Step
    result: Reply | ProviderError
    sent_at: datetime
    seconds: float


# What an answer leads to: a card, the run's end, or another step after that many seconds.
Sequel = Proposed | Ended | float


def prepare(job: Job[Any]) -> Step | None:
    """Build the next request, or end the run."""
    run = job.run
    try:
        with translation.override(run.language), ending_on_errors(run):
            configuration = job.configuration
            if 0 < Limits(**run.limits).rounds <= run.rounds:
                raise Ended(Termination.ROUND_LIMIT)
            if configuration.model is None and configuration.provider.backend.is_language_model:
                message = gettext("The configuration “%(configuration)s” names no language model.")
                raise Ended(Termination.FAILED, message % {"configuration": configuration})
            run.provider = configuration.provider_name
            return Step(job, *job.next_request())
    except Ended as ended:
        if not run.rounds:
            # It was never sent, and may hold the very credential that stopped it.
            run.transcript = []
        end(job, ended)
        return None


def end(job: Job[Any], ended: Ended) -> None:
    with suppress(transitions.Lost), translation.override(job.run.language):
        job.end(ended)


def send(step: Step) -> Answer:
    """Runs on another thread, and so touches no database."""
    sent_at, started = timezone.now(), time.monotonic()
    result: Reply | ProviderError
    with translation.override(step.run.language):
        try:
            result = step.job.configuration.provider.backend.send(step.request)
        except ProviderError as error:
            result = error
        except Exception:
            logger.exception("The provider of run %s raised an error.", step.run.pk)
            result = BrokenReply(_unexpected_error())
    return Answer(step, result, sent_at, time.monotonic() - started)


def conclude(answers: Sequence[Answer]) -> list[tuple[Step, float]]:
    """Charge the requests and move their runs on, in one transaction.

    Returns the steps whose runs go on, each with the seconds to wait.
    """
    judged = []
    for answer in answers:
        started = time.monotonic()
        sequel = _sequel(answer)
        charge = _charge(answer, answer.seconds + time.monotonic() - started)
        judged.append((answer.step, sequel, charge))
    # Before the reservations go, since other processes then send by these figures.
    calibrate(
        Observation(model, each.step.request, each.step.input_tokens, each.result.usage)
        for each in answers
        if isinstance(each.result, Reply) and (model := each.step.job.configuration.model)
    )
    going_on, charged = [], []
    with transitions.together():
        for step, sequel, charge in judged:
            charge.add_to(step.run)
            # Whoever has taken the run over has charged its reservation instead.
            with suppress(transitions.Lost), translation.override(step.run.language):
                if (delay := _store(step.job, sequel)) is not None:
                    going_on.append((step, delay))
                charged.append((step.run, charge))
        settle(charged)
    return going_on


@contextmanager
def ending_on_errors(run: Run) -> Iterator[None]:
    """Whatever a job, a tool or a host raises ends its own run and no other."""
    try:
        yield
    except Ended:
        raise
    except Declined as error:
        raise Ended(Termination.NOT_AVAILABLE, str(error)) from error
    except Exception as error:
        logger.exception("Run %s raised an error.", run.pk or "(not started)")
        raise Ended(Termination.FAILED, _unexpected_error()) from error


def _sequel(answer: Answer) -> Sequel:
    step, run, result = answer.step, answer.step.run, answer.result
    try:
        with translation.override(run.language), ending_on_errors(run):
            if isinstance(result, ProviderError):
                if step.request.timeout is not None and answer.seconds >= step.request.timeout:
                    raise Ended(Termination.BUDGET_EXHAUSTED, str(OUT_OF_TIME))
                return float(retry_delay(run, result, is_patient=step.job.is_patient))
            run.append(result.message)
            if step.is_wrap_up:
                return Ended(
                    Termination.BUDGET_EXHAUSTED, f"{OUT_OF_TOKENS}\n\n{result.message.text}"
                )
            run.rounds, run.failed_attempts = run.rounds + 1, 0
            return step.job.take_reply(result) or 0.0
    except Ended as ended:
        return ended


def _store(job: Job[Any], sequel: Sequel) -> float | None:
    try:
        if isinstance(sequel, Ended):
            raise sequel
        if isinstance(sequel, Proposed):
            _suspend(job.run, sequel)
            return None
        if sequel and job.run.background:
            # It waits in the queue, where no process has to stay with it.
            transitions.requeue(job.run, sequel)
            return None
        transitions.carry_on(job.run)
        return sequel
    except Ended as ended:
        job.end(ended)
        return None


def _suspend(run: Run, proposed: Proposed) -> None:
    try:
        with transaction.atomic():
            transitions.suspend(run, proposed)
    except (DatabaseError, TypeError, ValueError) as error:
        logger.exception("The proposal of run %s could not be stored.", run.pk)
        run.transcript = run.as_stored["transcript"]
        raise Ended(Termination.FAILED, gettext("The proposal could not be stored.")) from error


def _charge(answer: Answer, seconds: float) -> Charge:
    step, result = answer.step, answer.result
    assert step.reservation
    prices = step.job.configuration.prices
    if result.usage:
        return Charge.of(result.usage, prices, seconds, estimated=False)
    if isinstance(result, BrokenReply):
        return Charge.of_unanswered(step.reservation, seconds)
    if isinstance(result, ProviderError):
        # The provider served nothing.
        return Charge(requests=0, seconds=seconds)
    output = rough_tokens(result.message.text + "".join(c.arguments for c in result.message.calls))
    usage = Usage(
        input_tokens=step.reservation.input_tokens,
        output_tokens=min(output, step.reservation.output_tokens),
    )
    return Charge.of(usage, prices, seconds, estimated=True)


def _unexpected_error() -> str:
    return gettext("An unexpected error occurred. The site's log has the details.")
