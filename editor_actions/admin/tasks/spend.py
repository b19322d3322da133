"""What a task has spent of its root's limits, and who spent it."""

from dataclasses import dataclass
from typing import Self

from django.db.models import Count, F, Q, Sum

from agent_runtime.budgets import Limits
from agent_runtime.coordinator import ExecutorJob, PlannerJob
from agent_runtime.engine import job_classes
from agent_runtime.models import Run


@dataclass(frozen=True, slots=True)
class Share:
    label: str
    tokens: int = 0
    seconds: float = 0
    # The provider reported no usage, so `tokens` is what was charged in its place.
    estimated: bool = False


@dataclass(frozen=True, slots=True)
class RootSpend:
    root_id: int | None
    limits: Limits
    shares: list[Share]

    @classmethod
    def of(cls, root_id: int | None, limits: Limits) -> Self:
        """After a reset there is no root until the next turn, and so nothing is spent."""
        shares = {job.name: Share(str(job.label)) for job in (PlannerJob, ExecutorJob)}
        runs = Run.objects.filter(root=root_id)
        rows = runs.values_list("job").annotate(
            spent=Sum(F("input_tokens") + F("output_tokens")),
            worked=Sum("seconds"),
            estimates=Count("pk", filter=Q(estimated=True)),
        )
        for name, tokens, seconds, estimates in rows if root_id else ():
            shares[name] = Share(str(job_classes[name].label), tokens, seconds, bool(estimates))
        return cls(root_id, limits, list(shares.values()))

    @property
    def tokens(self) -> int:
        return sum(share.tokens for share in self.shares)

    @property
    def seconds(self) -> float:
        return sum(share.seconds for share in self.shares)

    @property
    def estimated(self) -> bool:
        return any(share.estimated for share in self.shares)
