"""What a batch will cost, counted from the requests that it would really send."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from django.utils.translation import gettext

from agent_runtime.budgets import Room
from agent_runtime.models import Configuration
from agent_runtime.providers import wire
from agent_runtime.providers.messages import Message, Request, ToolCall, Usage
from agent_runtime.providers.tokens import (
    count_tokens,
    has_tokenizer,
    rough_tokens,
    tokens_of_images,
)
from agent_runtime.tools import Gate
from editor_actions.batches.cover import Cover, RunSize, action_spend, budget_cover
from editor_actions.job import ActionJob, note_in_opening

# Counted by itself, a note may come to a few tokens less than it adds to a request.
NOTE_MARGIN = 2


@dataclass(frozen=True, slots=True, kw_only=True)
class Estimate:
    runs: int
    # A corrective retry comes on top.
    requests: int
    input_tokens: int
    # The largest of the first requests'. 0 means no ceiling.
    output_ceiling: int
    # Both None, with the reason in `why_no_price`, if either is unknown.
    price_low: Decimal | None
    price_high: Decimal | None
    why_no_price: str
    # None if no budget applies.
    cover: Cover | None
    is_rough: bool
    is_sampled: bool

    @property
    def covered(self) -> int | None:
        """How many runs the budget is sure to cover."""
        return self.cover.sure if self.cover else None


class Sizes(NamedTuple):
    """All that an estimate needs to know of the records, so that they are read only once."""

    runs: int
    note: str
    # For each sampled run: the tokens of the requests it is sure to send, and the most it can take.
    counted: list[int]
    bounds: list[RunSize]

    def with_note(self, note: str, configuration: Configuration) -> "Sizes":
        old, new = _as_sent(self.note), _as_sent(note)
        margin = 0 if note == self.note else NOTE_MARGIN
        counted = count_tokens(new) - count_tokens(old) + margin
        counted *= 2 if configuration.closing_reply else 1
        bound = rough_tokens(new) - rough_tokens(old) + margin
        bounds = [RunSize(first + bound, *answers) for first, *answers in self.bounds]
        return Sizes(self.runs, note, [each + counted for each in self.counted], bounds)


def _as_sent(note: str) -> str:
    """It is part of a JSON message, which is a string in a JSON body."""
    return wire.dump(note_in_opening(note))[1:-1]


def measure(
    configuration: Configuration, sample: Sequence[ActionJob], runs: int, note: str
) -> Sizes:
    text_of = configuration.provider.backend.countable_text
    sent = [_certain(configuration, job.request.request) for job in sample]
    counted = [sum(count_tokens(text_of(r)) + tokens_of_images(r) for r in each) for each in sent]
    bounds = [RunSize(job.most_input_tokens, *job.ceilings(job.request.request)) for job in sample]
    return Sizes(runs, note, counted, bounds)


def estimate(gate: Gate, configuration: Configuration, sizes: Sizes) -> Estimate:
    runs, bounds = sizes.runs, sizes.bounds
    input_tokens = sum(sizes.counted) * runs // len(bounds) if bounds else 0
    largest = RunSize.largest(bounds)
    per_run = 2 if configuration.closing_reply else 1

    low = high = None
    why_no_price = _why_no_price(configuration, is_countable=bool(bounds) or not runs)
    if not why_no_price and (prices := configuration.prices):
        low = prices.cost(Usage(input_tokens=input_tokens, output_tokens=0))
        room, high = Room(configuration, []), Decimal(0)
        counts = Counter(bounds) if len(bounds) == runs else {largest: runs}
        for size, count in counts.items():
            high += count * (action_spend(room, size, retries=1).cost or 0)

    return Estimate(
        runs=runs,
        requests=runs * per_run,
        input_tokens=input_tokens,
        output_ceiling=largest.output or configuration.max_output_tokens,
        price_low=low,
        price_high=high,
        why_no_price=why_no_price,
        cover=budget_cover(gate, configuration, bounds, runs),
        is_rough=not has_tokenizer(),
        is_sampled=len(bounds) < runs,
    )


def _certain(configuration: Configuration, request: Request) -> list[Request]:
    """The requests that an approved run sends, as far as they are known before its answer."""
    if not configuration.closing_reply:
        return [request]
    (tool,) = request.tools
    arguments = str(dict.fromkeys(tool.schema["properties"], ""))
    call = Message(role="assistant", calls=(ToolCall(id="1", name=tool.name, arguments=arguments),))
    result = Message(role="tool", call_id="1", text="Approved and saved.")
    messages = (*request.messages, call, result)
    return [request, replace(request, messages=messages, tools=(), json_mode=False)]


def _why_no_price(configuration: Configuration, *, is_countable: bool) -> str:
    if configuration.model is None:
        return gettext("The configuration names no language model.")
    if configuration.prices is None:
        return gettext("The language model needs both an input and an output price.")
    if not configuration.max_output_tokens:
        return gettext("With no output ceiling there is no highest price.")
    return "" if is_countable else gettext("None of the sampled records is suitable.")
