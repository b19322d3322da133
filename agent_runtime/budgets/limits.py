from dataclasses import dataclass, replace
from typing import Self

from django.utils.translation import gettext_lazy as _

from agent_runtime.models import Configuration

OUT_OF_TOKENS = _("The token limit is reached.")
OUT_OF_TIME = _("The time limit is reached.")


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    """The snapshot that a run keeps for life. 0 means no limit."""

    root_tokens: int = 0
    root_seconds: int = 0
    run_tokens: int = 0
    rounds: int = 0

    @classmethod
    def of(cls, configuration: Configuration) -> Self:
        return cls(
            root_tokens=configuration.root_token_limit,
            root_seconds=configuration.root_time_limit,
            run_tokens=configuration.run_token_limit,
            rounds=configuration.round_limit,
        )

    def under(self, root: "RootScope") -> Self:
        """A run's own limits, with those of the root that it charges."""
        return replace(self, root_tokens=root.tokens, root_seconds=root.seconds)

    def within(self, parent: "Limits") -> Self:
        return type(self)(
            **{
                name: strictest(value, getattr(parent, name))
                for name, value in self.as_json().items()
            }
        )

    def as_json(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.__slots__}


@dataclass(frozen=True, slots=True, kw_only=True)
class RootScope:
    """A root's counter and one snapshot of its limits. It carries no rights and no cancellation."""

    root_id: int
    tokens: int
    seconds: int

    def override(self, **limits: int) -> Self:
        return replace(self, **limits)


def strictest(*limits: int) -> int:
    return min(filter(None, limits), default=0)
