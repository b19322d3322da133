"""Trying a language model with one small run, which the budgets admit and charge like any other."""

from dataclasses import replace
from typing import NoReturn

from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits
from agent_runtime.engine.creation import store
from agent_runtime.engine.retries import MOST_RETRIES
from agent_runtime.engine.scheduling import execute_here
from agent_runtime.hosts.access import Access
from agent_runtime.jobs.agent import AgentJob, AgentState
from agent_runtime.models import Configuration, LanguageModel, Run
from agent_runtime.models.states import Ended, Status, Termination
from agent_runtime.providers.messages import Reply, Request, ToolSpec
from agent_runtime.tools.gate import Gate

PROMPT = "This is a connection test. Call the tool with the word OK."
TOOL = ToolSpec(
    name="confirm",
    description="Confirm the connection.",
    schema={"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]},
)
# Enough to reason a little first.
OUTPUT_CEILING = 1024
# Below the 30 after which gunicorn ends a request.
SECONDS = 25


class NotConnected(Exception):
    """The message says why, and never holds a key."""


class ConnectionTest(AgentJob[AgentState]):
    """Offers a tool as an action does, since some servers refuse only such requests."""

    is_patient = False
    is_narrow = True

    def build_request(self) -> Request:
        model = self.configuration.model
        json_mode = bool(model and not model.calls_tools)
        return replace(
            super().build_request(), tools=(TOOL,), single_call=True, json_mode=json_mode
        )

    def take_reply(self, reply: Reply) -> NoReturn:
        raise Ended(Termination.FINISHED)


def try_connection(access: Access, model: LanguageModel) -> Run:
    """Return the run if the model answered."""
    gate = Gate(access)
    default = gate.policy.default_configuration
    # Never saved: it has the default's budget, but this model and none of the prompts.
    configuration = Configuration(
        pk=default.pk, name=default.name, model=model, max_output_tokens=OUTPUT_CEILING
    )
    if refusal := gate.configuration_refusal(configuration):
        raise NotConnected(refusal)
    if not configuration.provider.backend.is_language_model:
        raise NotConnected(gettext("The provider is Offline, which is not a language model."))
    limits = Limits(root_seconds=SECONDS)
    job = ConnectionTest.new(gate, configuration, None, AgentState(), limits, note=PROMPT)
    run = job.run
    # With its retries used up, since a retry would go to the stored configuration's model.
    run.corrected, run.failed_attempts = True, MOST_RETRIES[False]
    store([run], Status.RUNNING)
    execute_here([job])
    if not run.rounds:
        raise NotConnected(run.explanation)
    return run


def ignored_tool(run: Run) -> str:
    """A warning if the model answered the test without calling its tool, or ""."""
    if run.messages[-1].calls:
        return ""
    return gettext(
        "But it did not call the test’s tool, as actions need it to. "
        "If it cannot, switch off “Calls tools”."
    )
