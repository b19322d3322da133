"""What a waiting run asks for."""

from dataclasses import dataclass

from agent_runtime.fields.changes import Change

MAX_PLAN_LENGTH = 10_000
# Names the plan among an approver's edits.
PLAN_KEY = "plan"


@dataclass(frozen=True, slots=True, kw_only=True)
class Rework:
    """What is needed to go back to the card, if asking for changes brings no new one."""

    messages: int
    fingerprint: str
    request: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Proposed:
    """Changes to records, or a plan."""

    changes: tuple[Change, ...] = ()
    plan: str = ""
    tools: tuple[str, ...] = ()
    # Each call's tool and argument names. They show whether the card still fits its tools.
    arguments: tuple[tuple[str, tuple[str, ...]], ...] = ()
    # The keys of proposed values that the record had already. Later cards leave them out too.
    unchanged: tuple[str, ...] = ()
    rework: Rework | None = None
    # Why the card is back unchanged after an approver asked for changes.
    setback: str = ""
    # What approvers have asked for without getting a new card. The model is told again.
    unanswered: str = ""
