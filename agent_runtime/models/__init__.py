from agent_runtime.models.budgets import Budget, Meter, ReservationLock, Root
from agent_runtime.models.configurations import Configuration, LanguageModel, ToolSetting
from agent_runtime.models.conversations import Conversation
from agent_runtime.models.runs import Event, Run

__all__ = [
    "Budget",
    "Configuration",
    "Conversation",
    "Event",
    "LanguageModel",
    "Meter",
    "ReservationLock",
    "Root",
    "Run",
    "ToolSetting",
]
