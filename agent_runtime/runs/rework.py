"""Reworking a card. The run keeps the card until it has a new one to show."""

from django.utils.translation import gettext

from agent_runtime.models import Event, Run
from agent_runtime.providers.messages import Message
from agent_runtime.runs import transitions
from agent_runtime.runs.states import Ended, Role, Termination
from agent_runtime.tools.executor import refuse_calls


def begin_rework(run: Run, comment: str) -> None:
    """Add the approver's comment, after any earlier one that has led to no new card."""
    request = f"{run.proposal.get('unanswered', '')}The approver asks for changes: {comment}"
    rework = {
        "messages": len(run.transcript),
        "fingerprint": run.source_fingerprint,
        "request": request,
    }
    run.proposal = {**run.proposal, "rework": rework, "setback": ""}
    if run.messages[-1].calls:
        refuse_calls(run, "Not saved.")
    run.append(Message(role="user", text=request))


def end_or_restore(run: Run, ended: Ended) -> None:
    """End the run, unless it has a card to go back to."""
    if not run.is_being_reworked or ended.reason == Termination.CANCELLED:
        transitions.finish(run, ended.reason, ended.explanation)
        return
    proposal = dict(run.proposal)
    rework = proposal.pop("rework")
    reply = run.messages[-1].text if run.messages[-1].role == "assistant" else ""
    proposal["setback"] = _setback(run, ended, reply)
    proposal["unanswered"] = f"{rework['request']}\n" + (reply and f"You replied: {reply}\n")
    run.transcript = run.transcript[: rework["messages"]]
    run.source_fingerprint = rework["fingerprint"]
    run.corrected, run.failed_attempts = False, 0
    try:
        transitions.suspend(run, proposal, Event.Kind.RESTORED)
    except Ended as cancelled:
        transitions.finish(run, cancelled.reason)


def _setback(run: Run, ended: Ended, reply: str) -> str:
    if reply and run.role != Role.ACTION:
        # A task's reply may quote records that the approver may not see.
        return gettext("The model made no new proposal.")
    if ended.reason == Termination.NOTHING_PROPOSED and reply:
        return gettext("The model replied: %(reply)s") % {"reply": ended.explanation}
    return ended.explanation or f"{ended.reason.label}."
