"""What a job is: the part of a run that decides what to ask and what an answer means."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from agent_runtime.engine import transitions
from agent_runtime.models import Configuration, Run
from agent_runtime.models.proposals import Proposed
from agent_runtime.models.states import Ended
from agent_runtime.providers.messages import Reply, Request
from agent_runtime.providers.tokens import rough_tokens, tokens_of_images
from agent_runtime.serialization import to_json

if TYPE_CHECKING:
    from django_stubs_ext import StrOrPromise

State = TypeVar("State")
J = TypeVar("J", bound="type[Job[Any]]")
job_classes: dict[str, "type[Job[Any]]"] = {}


class SizedRequest(NamedTuple):
    request: Request
    # A quick count that errs high.
    input_tokens: int


class Job(ABC, Generic[State]):
    """An instance serves one step, so it may remember what it has looked up."""

    # Stored with each run.
    name: ClassVar[str]
    label: ClassVar["StrOrPromise"]
    # A frozen dataclass of all that the job keeps from step to step.
    state_class: type[State]

    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def is_patient(self) -> bool:
        """False where a person would rather have an error now than an answer much later."""
        return not self.run.is_being_reworked

    @cached_property
    def state(self) -> State:
        return self.run.parsed("state", self.state_class)

    def keep(self, state: State) -> None:
        """It is stored with the run's next transition."""
        self.state, self.run.state = state, to_json(state)

    def savepoint(self) -> Callable[[], None]:
        """Returns a function that takes the run in memory back to this point."""
        run, values = self.run, dict(vars(self.run))
        values.update(as_stored=dict(run.as_stored), unsaved_events=list(run.unsaved_events))

        def roll_back() -> None:
            vars(run).update(values)
            vars(self).pop("state", None)

        return roll_back

    @classmethod
    def load_together(cls, jobs: Sequence[Self]) -> None:
        """Look up in bulk what these jobs, of one requester and configuration, will need."""

    def afresh(self, run: Run) -> Self:
        """This job for the run's next step, with nothing looked up yet."""
        return type(self)(run)

    @property
    @abstractmethod
    def configuration(self) -> Configuration: ...

    @abstractmethod
    def next_request(self) -> SizedRequest:
        """Raises `Ended` if there is nothing more to ask."""

    @abstractmethod
    def take_reply(self, reply: Reply) -> Proposed | None:
        """Return what is to wait for a verdict, or None to ask again. Raises `Ended`."""

    def wrap_up(self, request: Request) -> SizedRequest | None:
        """A smaller, final request for when this one exceeds the run's token limit."""
        return None

    def end(self, ended: Ended) -> None:
        transitions.finish(self.run, ended.reason, ended.explanation)

    def stop_related(self, explanation: str) -> None:
        """A budget or the provider has refused this run, and would refuse any like it."""

    @classmethod
    def report_progress(cls, jobs: Sequence[Self]) -> None:
        """A runner or the sweep has moved these runs on."""

    def successor(self) -> "Job[Any] | None":
        """Once the run has ended: queue the run that follows it, if there is one."""
        return None

    def sized(self, request: Request) -> SizedRequest:
        text = self.configuration.provider.backend.countable_text(request)
        return SizedRequest(request, rough_tokens(text) + tokens_of_images(request))


def register_job(job_class: J) -> J:
    job_classes[job_class.name] = job_class
    return job_class


def job_for(run: Run) -> Job[Any]:
    return job_classes[run.job](run)
