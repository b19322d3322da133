"""What a run does with the model's answer."""

from typing import Any

from django.utils.translation import gettext

from agent_runtime.guardrails.checks import guard_output
from agent_runtime.models import Event
from agent_runtime.providers.messages import Reply, Stop
from agent_runtime.records.changes import Change
from agent_runtime.runs.active import ActiveRun
from agent_runtime.runs.states import Ended, Role, Termination
from agent_runtime.tools.contract import Declined, Invalid
from agent_runtime.tools.executor import answer_calls, refuse_calls
from agent_runtime.tools.preview import preview

MAX_CORRECTION_LENGTH = 500
MAX_PLAN_LENGTH = 10_000
MAX_EXPLANATION_LENGTH = 10_000

Proposal = dict[str, Any]


def take_reply(active: ActiveRun, reply: Reply) -> Proposal | None:
    """Return a proposal to suspend with, or None to ask again. Raises `Ended`."""
    run = active.run
    run.rounds += 1
    run.failed_attempts = 0
    run.append(reply.message)
    text = reply.message.text.strip()[:MAX_EXPLANATION_LENGTH]
    if run.role == Role.ACTION and run.written:
        raise Ended(Termination.FINISHED, text)
    if reply.stop is Stop.REFUSED:
        raise Ended(Termination.NOTHING_PROPOSED, text or gettext("The model refused to answer."))
    try:
        if reply.stop is Stop.CUT_OFF:
            raise Invalid("The answer was cut off at the output limit. Give a shorter one.")
        proposal = _take_calls(active, reply) if reply.message.calls else _take_text(active, reply)
    except Invalid as error:
        problem = str(error)[:MAX_CORRECTION_LENGTH]
        if run.options.get("raw"):
            # A raw planner is one request. Its executor can do without a plan.
            message = gettext("The model's plan was not valid: %(problem)s")
            raise Ended(Termination.FAILED, message % {"problem": problem}) from error
        if run.corrected:
            raise _still_invalid(problem) from error
        run.corrected = True
        run.log(Event.Kind.CORRECTION, problem=problem)
        refuse_calls(run, problem)
        return None
    run.corrected = False
    return proposal


def plan_proposal(active: ActiveRun, plan: str) -> Proposal:
    if not 0 < len(plan) <= MAX_PLAN_LENGTH or "\x00" in plan:
        message = gettext("The plan must be text of 1 to %(length)d characters.")
        raise Invalid(message % {"length": MAX_PLAN_LENGTH})
    guard_output([plan], active.configuration)
    return {"changes": [Change(model="", field="plan", after=plan, editable=True).as_json()]}


def _take_calls(active: ActiveRun, reply: Reply) -> Proposal | None:
    is_action = active.run.role == Role.ACTION
    try:
        if not is_action:
            _check_writers(active, reply)
        turn = preview(active, reply.message.calls)
    except Declined as error:
        if is_action:
            raise
        refuse_calls(active.run, str(error))
        return None
    if turn.rows:
        return turn.as_proposal()
    if is_action:
        raise Ended(Termination.NOTHING_TO_CHANGE)
    answer_calls(active, turn)
    return None


def _check_writers(active: ActiveRun, reply: Reply) -> None:
    """An action's run asks before it starts. Here an earlier turn may have changed the answer."""
    called = {call.name for call in reply.message.calls}
    for tool in active.writers:
        if tool.name in called:
            tool.check(active.context)


def _take_text(active: ActiveRun, reply: Reply) -> Proposal:
    run, text = active.run, reply.message.text.strip()
    if run.role == Role.PLANNER:
        proposal = plan_proposal(active, text)
        if run.options["review"]:
            return proposal
    text = text[:MAX_EXPLANATION_LENGTH]
    if run.role == Role.ACTION:
        if (correction := run.messages[-2]).is_error:
            raise _still_invalid(correction.text)
        raise Ended(Termination.NOTHING_PROPOSED, text or gettext("The model gave no answer."))
    raise Ended(Termination.FINISHED, text)


def _still_invalid(problem: str) -> Ended:
    message = gettext("The model's answer was still not valid after a retry: %(problem)s")
    return Ended(Termination.FAILED, message % {"problem": problem})
