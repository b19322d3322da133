"""Counting what a request really spent."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import Self

from django.db import connection, transaction

from agent_runtime.budgets.allowances import today
from agent_runtime.budgets.prices import Prices
from agent_runtime.models import Event, Meter, Root, Run
from agent_runtime.providers.messages import Usage
from agent_runtime.statements import update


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
    def of_unanswered(cls, run: Run, input_tokens: int, seconds: float = 0) -> Self:
        """Nobody saw the answer, so only the whole reservation is sure to cover it."""
        return cls(
            input_tokens=input_tokens,
            output_tokens=run.reserved_tokens - input_tokens,
            cost=run.reserved_cost,
            seconds=seconds,
            estimated=True,
        )


@contextmanager
def settling(run: Run, charge: Charge) -> Iterator[None]:
    """Replace the run's reservation with `charge`, together with the transition made inside.

    A worker that has lost the run loses that transition, and so charges nothing.
    """
    _add_to_run(run, charge)
    tokens = charge.input_tokens + charge.output_tokens
    with transaction.atomic():
        yield
        # Last, because every run of a batch waits for these rows.
        if charge.requests:
            _add_to_meter(run, tokens, charge.cost)
        if run.root_id:
            update(Root, {"id": run.root_id}, add={"tokens": tokens, "seconds": charge.seconds})


def _add_to_run(run: Run, charge: Charge) -> None:
    run.reserved_tokens, run.reserved_cost = 0, None
    run.requests += charge.requests
    run.input_tokens += charge.input_tokens
    run.output_tokens += charge.output_tokens
    run.cost = None if run.cost is None or charge.cost is None else run.cost + charge.cost
    run.seconds += charge.seconds
    run.estimated |= charge.estimated
    if charge.requests:
        event = {
            "input_tokens": charge.input_tokens,
            "output_tokens": charge.output_tokens,
            "cost": None if charge.cost is None else f"{charge.cost:f}",
            "seconds": round(charge.seconds, 3),
            "estimated": charge.estimated,
        }
        # The request came before whatever its answer led to.
        run.unsaved_events.insert(0, Event(run_id=run.pk, kind=Event.Kind.REQUEST, details=event))


def _add_to_meter(run: Run, tokens: int, cost: Decimal | None) -> None:
    key = {"day": today(), "user_id": run.requester_id, "configuration_id": run.configuration_id}
    amounts: dict[str, int | Decimal] = {"requests": 1, "tokens": tokens}
    amounts |= {"unpriced_requests": 1} if cost is None else {"cost": cost}
    if None in key.values():
        # A deleted user's rows are no longer unique, and each would be charged.
        Meter.objects.create(**key, **amounts)
        return
    while not update(Meter, key, add=amounts):
        # Not `ignore_conflicts`: on MariaDB that takes a shared lock, and the updates deadlock.
        has_target = connection.features.supports_update_conflicts_with_target
        Meter.objects.bulk_create(
            [Meter(**key)],
            update_conflicts=True,
            update_fields=["day"],
            unique_fields=["day", "user", "configuration"] if has_target else None,
        )
