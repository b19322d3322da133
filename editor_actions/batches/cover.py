"""How many of a batch's runs the budget covers, after the runs that are under way."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cache
from itertools import cycle, islice
from typing import Any, NamedTuple, Self

from django.db.models import Count, Max, OuterRef, Q, Subquery

from agent_runtime.budgets import Allowance, OverBudget, Room, Spend, allowances_of, strictest
from agent_runtime.jobs import MAX_CORRECTION_LENGTH
from agent_runtime.models import WORKING, Configuration, Run
from agent_runtime.tools import Gate
from editor_actions.models import Batch

UNLIMITED = 10**12


@dataclass(frozen=True, slots=True)
class Cover:
    # Even if every run, here or under way, needs its corrective retry.
    sure: int
    without_retries: int
    # Why not even one more request fits, if waiting would not help.
    refusal: str
    runs_ahead: int


class RunSize(NamedTuple):
    """The most tokens of a run's first request, of its answer, and of a retry's answer."""

    input: int
    output: int
    retry_output: int

    @classmethod
    def largest(cls, sizes: Sequence[Self]) -> Self:
        return cls(*map(max, zip(*sizes, strict=True))) if sizes else cls(0, 0, 0)


class _Ahead(NamedTuple):
    """Queued and running runs that are alike."""

    requester_id: Any
    configuration_id: int
    is_action: bool
    runs: int
    # The input tokens of the largest, as far as it is known.
    size: int


def budget_cover(
    gate: Gate, configuration: Configuration, sizes: Sequence[RunSize], runs: int
) -> Cover | None:
    """`sizes` are those of each run, or of a sample. None if no budget applies."""
    user_id, largest = gate.access.user.pk, RunSize.largest(sizes)
    # Read before the spend, so that a run that ends in between is counted twice, not missed.
    ahead = list(_runs_ahead(user_id, configuration.pk, largest.input))
    limits = allowances_of(user_id, configuration.pk)
    if not limits:
        return None

    def draws_on(group: _Ahead, limit: Allowance) -> bool:
        if limit.is_personal:
            return bool(group.requester_id == user_id)
        return group.configuration_id == configuration.pk

    def covered(sizes: Iterable[RunSize], retries: int) -> tuple[int, str]:
        for limit in limits:
            limit.held = 0
        for group in ahead:
            theirs = gate.policy.configurations.get(group.configuration_id, configuration)
            if group.is_action:
                size = RunSize(group.size, theirs.max_output_tokens, theirs.max_output_tokens)
                spend = action_spend(Room(theirs, []), size, retries)
            else:
                spend = _open_ended_spend(theirs)
            for limit in limits:
                if draws_on(group, limit):
                    limit.held += group.runs * (getattr(spend, limit.unit) or 0)
        return _fit(Room(configuration, limits), islice(cycle(sizes), runs), runs, retries)

    sure, _ = covered(sizes if len(sizes) == runs else [largest], retries=1)
    without_retries, refusal = covered(sizes or [largest], retries=0)
    competing = sum(group.runs for group in ahead if any(draws_on(group, each) for each in limits))
    return Cover(sure, without_retries, refusal, competing)


def _runs_ahead(user_id: Any, configuration_id: int, usual_size: int) -> Iterator[_Ahead]:
    batch_size = Batch.objects.filter(pk=OuterRef("batch_id")).values("largest_input")
    groups = (
        Run.objects.filter(Q(requester=user_id) | Q(configuration=configuration_id))
        .filter(status__in=WORKING)
        .values_list("requester_id", "configuration_id", "batch_id")
        .annotate(
            Count("pk", distinct=True),
            Max("reservations__input_tokens"),
            planned=Max(Subquery(batch_size)),
        )
    )
    for requester_id, configuration, batch_id, runs, reserved, planned in groups:
        yield _Ahead(
            requester_id, configuration, bool(batch_id), runs, planned or reserved or usual_size
        )


def _fit(room: Room, sizes: Iterable[RunSize], runs: int, retries: int) -> tuple[int, str]:
    spend_of = cache(lambda size: action_spend(room, size, retries))
    for covered, size in enumerate(sizes):
        try:
            if not room.hold(spend_of(size)):
                return covered, ""
        except OverBudget as refusal:
            return covered, str(refusal)
    return runs, ""


def action_spend(room: Room, size: RunSize, retries: int) -> Spend:
    """Each further request repeats the last, with its answer and a correction or a result."""
    closing = [size.output] if room.configuration.closing_reply else []
    outputs = [size.output, *[size.retry_output] * retries, *closing]
    tokens, cost, input_tokens = 0, Decimal(0), size.input
    for output in outputs:
        spend = room.grant(input_tokens, wanted=output).spend
        tokens, cost = tokens + spend.tokens, cost + (spend.cost or 0)
        input_tokens = spend.tokens + MAX_CORRECTION_LENGTH
    return Spend(len(outputs), tokens, cost)


def _open_ended_spend(configuration: Configuration) -> Spend:
    """The model decides how long a task goes on, so only its limits bound it."""
    tokens = strictest(configuration.root_token_limit, configuration.run_token_limit) or UNLIMITED
    prices = configuration.prices
    cost = max(prices.highest_cost(tokens, 0), prices.highest_cost(0, tokens)) if prices else None
    # A planner's rounds and an executor's.
    return Spend(2 * configuration.round_limit or UNLIMITED, tokens, cost)
