"""Trying a language model with one small run, which the budgets admit and charge like any other."""

from django.utils.translation import gettext

from agent_runtime.budgets.limits import Limits
from agent_runtime.engine.creation import store
from agent_runtime.engine.retries import MOST_RETRIES
from agent_runtime.engine.scheduling import execute_here
from agent_runtime.hosts.access import Access
from agent_runtime.jobs.agent import AgentJob, AgentState
from agent_runtime.models import Configuration, LanguageModel, Run
from agent_runtime.models.states import Status
from agent_runtime.tools.gate import Gate

PROMPT = "This is a connection test. Answer with the word OK."
OUTPUT_CEILING = 128
SECONDS = 30


class NotConnected(Exception):
    """The message says why, and never holds a key."""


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
    job: AgentJob[AgentState] = AgentJob.new(
        gate, configuration, None, AgentState(), limits, note=PROMPT
    )
    run = job.run
    # With its retries used up, since a retry would go to the stored configuration's model.
    run.corrected, run.failed_attempts = True, MOST_RETRIES[False]
    store([run], Status.RUNNING)
    execute_here([job])
    if not run.rounds:
        raise NotConnected(run.explanation)
    return run
