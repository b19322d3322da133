"""Limits on spend, and what is left of them."""

from agent_runtime.budgets.allowances import PERIODS, Allowance, Spend, allowances_of, today
from agent_runtime.budgets.limits import Limits, strictest
from agent_runtime.budgets.room import OverBudget, Room

__all__ = [
    "PERIODS",
    "Allowance",
    "Limits",
    "OverBudget",
    "Room",
    "Spend",
    "allowances_of",
    "strictest",
    "today",
]
