"""Counting what a request really spent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

from django.db import connection
from django.db.models import F

from agent_runtime.budgets.allowances import today
from agent_runtime.models import Event, Meter, Reservation, Root, Run
from agent_runtime.providers.messages import Usage
from agent_runtime.providers.prices import Prices


@dataclass(frozen=True, slots=True, kw_only=True)
class Charge:
    requests: int = 1
    input_tokens: int = 0
    output_tokens: int = 0
    cost: Decimal | None = Decimal(0)
    seconds: float = 0
    estimated: bool = False

    @classmethod
    def of(cls, usage: Usage, prices: Prices | None, seconds: float, *, estimated: bool) -> Self:
        return cls(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cost=prices.cost(usage) if prices else None,
            seconds=seconds,
            estimated=estimated,
        )

    @classmethod
    def of_unanswered(cls, reservation: Reservation, seconds: float = 0) -> Self:
        """Nobody saw the answer, so only the whole reservation is sure to cover it."""
        return cls(
            input_tokens=reservation.input_tokens,
            output_tokens=reservation.output_tokens,
            cost=reservation.cost,
            seconds=seconds,
            estimated=True,
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def add_to(self, run: Run) -> None:
        """It is stored with the run's next transition."""
        run.requests += self.requests
        run.input_tokens += self.input_tokens
        run.output_tokens += self.output_tokens
        run.cost = None if run.cost is None or self.cost is None else run.cost + self.cost
        run.seconds += self.seconds
        run.estimated |= self.estimated
        if self.requests:
            details = {
                "input_tokens": self.input_tokens,
                "output_tokens": self.output_tokens,
                "cost": None if self.cost is None else f"{self.cost:f}",
                "seconds": round(self.seconds, 3),
                "estimated": self.estimated,
            }
            # The request came before whatever its answer led to.
            event = Event(run_id=run.pk, kind=Event.Kind.REQUEST, details=details)
            run.unsaved_events.insert(0, event)


def settle(charged: Sequence[tuple[Run, Charge]]) -> None:
    """Replace the runs' reservations with these charges, in the transaction that moved them on."""
    Reservation.objects.filter(run__in=[run.pk for run, _ in charged]).delete()
    served = defaultdict(list)
    # Every process locks roots and meters in the same order, so that no two deadlock.
    for run, charge in sorted(charged, key=lambda each: each[0].root_id or 0):
        if charge.requests:
            served[run.requester_id, run.configuration_id].append(charge)
        if run.root_id:
            Root.objects.filter(pk=run.root_id).update(
                tokens=F("tokens") + charge.tokens, seconds=F("seconds") + charge.seconds
            )
    for payer in sorted(served, key=str):
        _add_to_meter(*payer, served[payer])


def _add_to_meter(user_id: Any, configuration_id: int | None, charges: list[Charge]) -> None:
    key = {"day": today(), "user_id": user_id, "configuration_id": configuration_id}
    amounts = {
        "requests": len(charges),
        "tokens": sum(charge.tokens for charge in charges),
        "cost": sum(charge.cost or 0 for charge in charges),
        "unpriced_requests": sum(charge.cost is None for charge in charges),
    }
    if None in key.values():
        # A deleted user's rows are no longer unique, and each would be charged.
        Meter.objects.create(**key, **amounts)
        return
    added = {name: F(name) + amount for name, amount in amounts.items() if amount}
    while not Meter.objects.filter(**key).update(**added):
        # Not `ignore_conflicts`: on MariaDB that takes a shared lock, and the updates deadlock.
        has_target = connection.features.supports_update_conflicts_with_target
        Meter.objects.bulk_create(
            [Meter(**key)],
            update_conflicts=True,
            update_fields=["day"],
            unique_fields=["day", "user", "configuration"] if has_target else None,
        )
