"""What each action has cost, and what became of its proposals."""

from decimal import Decimal

from django.db.models import Q

from agent_runtime.models import Run
from agent_runtime.runs.states import Termination

RECENT_RUNS = 100


def past_cost_per_record(action: str) -> Decimal | None:
    """The mean of the action's recent runs. None if there are none, or if a cost is unknown."""
    # Told from the usage index alone, which does not hold the number of requests.
    sent = ~Q(cost=0) | Q(termination_reason__in=(Termination.FINISHED, Termination.DENIED))
    recent = Run.objects.filter(sent, action=action).order_by("-pk").values_list("cost", flat=True)
    costs = list(recent[:RECENT_RUNS])
    known = [cost for cost in costs if cost is not None]
    return sum(known, Decimal(0)) / len(known) if known and known == costs else None
