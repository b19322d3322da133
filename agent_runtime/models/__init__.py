from agent_runtime.models.budgets import Budget, Meter, ReservationLock, Root
from agent_runtime.models.configurations import Configuration, LanguageModel, ToolSetting
from agent_runtime.models.conversations import Conversation
from agent_runtime.models.runs import HAS_CARD, Event, Reservation, Run

__all__ = [
    "HAS_CARD",
    "Budget",
    "Configuration",
    "Conversation",
    "Event",
    "LanguageModel",
    "Meter",
    "Reservation",
    "ReservationLock",
    "Root",
    "Run",
    "ToolSetting",
]
