"""Runs whose process has died."""

from contextlib import suppress

from django.utils import timezone, translation
from django.utils.translation import gettext

from agent_runtime.budgets.charges import Charge, settling
from agent_runtime.models import Event, Run
from agent_runtime.runs import transitions
from agent_runtime.runs.retries import MOST_RETRIES
from agent_runtime.runs.states import Ended, Status, Termination


def recover_abandoned() -> list[Run]:
    """Take back each run whose lease has ended, and return those."""
    recovered = []
    for run in Run.objects.filter(status=Status.RUNNING, deadline__lt=timezone.now()):
        charge = Charge.of_abandoned(run) if run.reserved_tokens else Charge(requests=0)
        with suppress(transitions.Lost), translation.override(run.language), settling(run, charge):
            _recover(run)
            recovered.append(run)
    return recovered


def interruption() -> str:
    return gettext("The process that was working on this run stopped. Try again.")


def _recover(run: Run) -> None:
    run.log(Event.Kind.RECOVERED)
    run.failed_attempts += 1
    if run.cancel_requested:
        transitions.finish(run, Termination.CANCELLED)
    # The count keeps a record that kills its worker from going round for ever.
    elif run.background and run.failed_attempts <= MOST_RETRIES[True]:
        try:
            transitions.requeue(run)
        except Ended as ended:
            transitions.finish(run, ended.reason)
    else:
        transitions.finish(run, Termination.INTERRUPTED, interruption())
