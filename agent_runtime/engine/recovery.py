"""Runs whose process has died."""

from django.utils import timezone, translation
from django.utils.translation import gettext

from agent_runtime.budgets.charges import Charge, settle
from agent_runtime.engine import transitions
from agent_runtime.engine.job import job_for
from agent_runtime.engine.retries import MOST_RETRIES
from agent_runtime.models import Event, Run
from agent_runtime.models.states import Ended, Termination


def recover_abandoned() -> int:
    """Take back each run whose process has let its lease end. Returns how many there were."""
    overdue = Run.objects.filter(lease_ends_at__lt=timezone.now())
    return sum(map(_recover, list(overdue.values_list("pk", flat=True))))


def _recover(run_id: int) -> bool:
    with transitions.together():
        if (run := transitions.claim_abandoned(run_id)) is None:
            return False
        charges = [Charge.of_unanswered(each) for each in run.reservations.all()]
        for charge in charges:
            charge.add_to(run)
        with translation.override(run.language):
            _move_on(run)
        settle([(run, charge) for charge in charges])
    job = job_for(run)
    job.report_progress([job])
    return True


def _move_on(run: Run) -> None:
    run.log(Event.Kind.RECOVERED)
    run.failed_attempts += 1
    if run.cancel_requested:
        transitions.finish(run, Termination.CANCELLED)
    # The count keeps a record that kills its worker from going round for ever.
    elif run.background and run.failed_attempts <= MOST_RETRIES[True]:
        transitions.requeue(run)
    else:
        message = gettext("The process that was working on this run stopped. Try again.")
        job_for(run).end(Ended(Termination.INTERRUPTED, message))
