"""Runs whose process has died."""

from contextlib import suppress

from django.db.models import Q
from django.utils import timezone, translation
from django.utils.translation import gettext

from agent_runtime.budgets.charges import Charge, settling
from agent_runtime.models import Event, Run
from agent_runtime.runs import transitions
from agent_runtime.runs.retries import MOST_RETRIES
from agent_runtime.runs.rework import end_or_restore
from agent_runtime.runs.states import Ended, Status, Termination


def recover_abandoned() -> list[Run]:
    """Take back each run whose lease has ended, and return those."""
    recovered = []
    is_abandoned = Q(status=Status.RUNNING) | Q(status=Status.QUEUED, background=False)
    for run in Run.objects.filter(is_abandoned, deadline__lt=timezone.now()):
        reserved = run.reserved_tokens
        charge = Charge.of_unanswered(run, reserved) if reserved else Charge(requests=0)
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
        end_or_restore(run, Ended(Termination.INTERRUPTED, interruption()))
