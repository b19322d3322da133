"""Reworking a card. The run keeps the card until it has a new one to show."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from django.utils.translation import gettext

from agent_runtime.engine import transitions
from agent_runtime.guardrails.checks import guard_input
from agent_runtime.jobs import opening
from agent_runtime.models import Event
from agent_runtime.models.proposals import Rework
from agent_runtime.models.states import Ended, Termination
from agent_runtime.providers.messages import Message
from agent_runtime.records.refusals import Refused, Why
from agent_runtime.serialization import to_json
from agent_runtime.tools.calls import refuse_calls

if TYPE_CHECKING:
    from agent_runtime.jobs.base import ToolJob


def begin_rework(job: "ToolJob[Any]", comment: str) -> None:
    """Send the approver's comment, after any earlier one that has led to no new card."""
    run = job.run
    try:
        guard_input([comment], job.configuration)
    except Ended as blocked:
        raise Refused(Why.INVALID, blocked.explanation) from blocked
    request = f"{run.proposed.unanswered}The approver asks for changes: {comment}"
    fingerprint = job.state.opening.fingerprint
    rework = Rework(messages=len(run.transcript), fingerprint=fingerprint, request=request)
    run.proposal = to_json(replace(run.proposed, rework=rework, setback=""))
    if run.messages[-1].calls:
        refuse_calls(run, "Not saved.")
    run.append(Message(role="user", text=request))
    transitions.requeue(run)


def reopen(job: "ToolJob[Any]") -> None:
    """Replace the opening with the record as it is now, which is what the approver has read."""
    run = job.run
    first, *rest = earlier = run.transcript
    try:
        job.open()
        opening.guard(job, "")
    except BaseException:
        run.transcript = earlier
        raise
    if run.transcript != [first]:
        # A provider's signatures on its earlier turns hold only for the earlier opening.
        rest = [{key: value for key, value in each.items() if key != "echo"} for each in rest]
    run.transcript = [*run.transcript, *rest]
    job.forget_request()


def restore_card(job: "ToolJob[Any]", ended: Ended) -> None:
    run, rework, last = job.run, job.run.proposed.rework, job.run.messages[-1]
    assert rework
    reply = last.text if last.role == "assistant" else ""
    if reply and job.has_private_replies:
        setback = gettext("The model made no new proposal.")
    elif reply and ended.reason == Termination.NOTHING_PROPOSED:
        setback = gettext("The model replied: %(reply)s") % {"reply": ended.explanation}
    else:
        setback = ended.explanation or f"{ended.reason.label}."
    unanswered = f"{rework.request}\n" + (reply and f"You replied: {reply}\n")
    card = replace(run.proposed, rework=None, setback=setback, unanswered=unanswered)
    run.transcript, run.corrected, run.failed_attempts = run.transcript[: rework.messages], False, 0
    job.keep(replace(job.state, opening=replace(job.state.opening, fingerprint=rework.fingerprint)))
    try:
        transitions.suspend(run, card, Event.Kind.RESTORED, problem=setback)
    except Ended as cancelled:
        transitions.finish(run, cancelled.reason)
