from agent_runtime.models.budgets import Budget, Meter, ReservationLock, Root
from agent_runtime.models.configurations import Configuration, LanguageModel, ToolSetting
from agent_runtime.models.conversations import Conversation
from agent_runtime.models.paces import Pace
from agent_runtime.models.proposals import MAX_PLAN_LENGTH, PLAN_KEY, Proposed
from agent_runtime.models.runs import HAS_CARD, Event, Reservation, Run
from agent_runtime.models.states import (
    LIVE,
    WORKING,
    Declined,
    Ended,
    Outcome,
    Status,
    Termination,
    Written,
    outcome_of,
)
from agent_runtime.models.subjects import has_plain_key, is_subject, unseen_record

__all__ = [
    "HAS_CARD",
    "LIVE",
    "MAX_PLAN_LENGTH",
    "PLAN_KEY",
    "WORKING",
    "Budget",
    "Configuration",
    "Conversation",
    "Declined",
    "Ended",
    "Event",
    "LanguageModel",
    "Meter",
    "Outcome",
    "Pace",
    "Proposed",
    "Reservation",
    "ReservationLock",
    "Root",
    "Run",
    "Status",
    "Termination",
    "ToolSetting",
    "Written",
    "has_plain_key",
    "is_subject",
    "outcome_of",
    "unseen_record",
]
