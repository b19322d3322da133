"""Which of the prepared requests may leave now, by the budgets and the provider's pace."""

from dataclasses import dataclass, field

from django.utils import translation

from agent_runtime.budgets.reservations import Reservations, reservations
from agent_runtime.budgets.room import OverBudget, OverRootLimit
from agent_runtime.engine import pacing, transitions
from agent_runtime.engine.steps import Step
from agent_runtime.models import Pace, Reservation
from agent_runtime.models.states import Ended, Termination


@dataclass
class Admission:
    pace: Pace
    # Their reservations are stored.
    admitted: list[Step] = field(default_factory=list)
    ended: list[tuple[Step, Ended]] = field(default_factory=list)
    # The step that a budget has refused. It would refuse the later ones as well.
    over_budget: tuple[Step, Ended] | None = None


def admit(steps: list[Step]) -> Admission:
    """In order, for runs of one requester and configuration. The others have to wait."""
    run, configuration = steps[0].run, steps[0].job.configuration
    with (
        reservations(run, configuration) as room,
        pacing.locked_pace(run.provider) as pace,
        translation.override(run.language),
    ):
        admission, slots = Admission(pace), pacing.sendable(pace, room.in_flight)
        for step in steps[:slots]:
            try:
                if not _reserve(room, step):
                    break
                admission.admitted.append(step)
            except OverBudget as refusal:
                ended = Ended(Termination.BUDGET_EXHAUSTED, str(refusal))
                admission.ended.append((step, ended))
                if not isinstance(refusal, OverRootLimit):
                    admission.over_budget = step, ended
                    break
        _drop_stopped(admission)
        if admission.admitted:
            Reservation.objects.bulk_create(
                filter(None, (s.reservation for s in admission.admitted))
            )
            pacing.note_sent(pace, len(admission.admitted))
    return admission


def _reserve(room: Reservations, step: Step) -> bool:
    try:
        reserved = room.reserve(step.run, step.request, step.input_tokens)
    except OverRootLimit:
        if (last := step.job.wrap_up(step.request)) is None:
            raise
        (step.request, step.input_tokens), step.is_wrap_up = last, True
        return _reserve(room, step)
    if reserved:
        step.request, step.reservation = reserved
    return bool(reserved)


def _drop_stopped(admission: Admission) -> None:
    """Nothing is sent for a run that has been cancelled or taken over meanwhile."""
    if transitions.renew([step.run for step in admission.admitted], cancel_requested=False):
        return
    for step in list(admission.admitted):
        if not transitions.renew([step.run], cancel_requested=False):
            admission.admitted.remove(step)
            admission.ended.append((step, Ended(Termination.CANCELLED)))
