"""What each action has cost, and what became of its proposals."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal

from django.db.models import Count, Max, Q, Sum

from agent_runtime.models import Run, Termination, Written

RECENT_RUNS = 100
SENT = Q(requests__gt=0)


@dataclass(slots=True)
class ActionUsage:
    runs: int = 0
    last_run: int = 0
    priced_runs: int = 0
    cost: Decimal = Decimal(0)
    # By where each decided run stands now, so an undone run no longer counts as approved.
    decided: Counter[Written | Termination] = field(default_factory=Counter)

    @property
    def unpriced_runs(self) -> int:
        return self.runs - self.priced_runs

    @property
    def cost_per_record(self) -> Decimal | None:
        return self.cost / self.priced_runs if self.priced_runs else None


def past_cost_per_record(action: str) -> Decimal | None:
    """The mean of the action's recent runs. None if there are none, or if a cost is unknown."""
    recent = Run.objects.filter(SENT, action=action).order_by("-pk").values_list("cost", flat=True)
    costs = list(recent[:RECENT_RUNS])
    known = [cost for cost in costs if cost is not None]
    # Trial runs on a free model say nothing about a paid one.
    paid = [cost for cost in known if cost] or known
    return sum(paid, Decimal(0)) / len(paid) if known and known == costs else None


def usage_by_action(start: datetime, end: datetime) -> dict[str, ActionUsage]:
    rows = (
        Run.objects.filter(SENT, action__gt="", created_at__gte=start, created_at__lt=end)
        .values_list("action", "written", "termination_reason")
        .annotate(runs=Count("*"), priced=Count("cost"), total=Sum("cost"), last=Max("pk"))
    )
    found: dict[str, ActionUsage] = {}
    for action, written, reason, runs, priced, total, last in rows:
        usage = found.setdefault(action, ActionUsage())
        usage.runs += runs
        usage.last_run = max(usage.last_run, last)
        usage.priced_runs += priced
        usage.cost += total or 0
        if written or reason == Termination.DENIED:
            usage.decided[Written(written) if written else Termination.DENIED] += runs
    return found
