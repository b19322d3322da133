"""What a batch will cost, counted from the requests that it would really send."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from django.utils.translation import gettext

from agent_runtime.budgets import Room
from agent_runtime.models import Configuration
from agent_runtime.providers.messages import Message, Request, ToolCall, Usage
from agent_runtime.providers.tokens import count_tokens, has_tokenizer, tokens_of_images
from agent_runtime.tools import Gate
from editor_actions.batches.cover import Cover, RunSize, action_spend, budget_cover
from editor_actions.job import ActionJob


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


def estimate(
    gate: Gate, configuration: Configuration, sample: Sequence[ActionJob], runs: int
) -> Estimate:
    first_requests = [job.request.request for job in sample]
    sent = [each for request in first_requests for each in _certain(configuration, request)]
    backend = configuration.provider.backend
    counted = sum(count_tokens(backend.countable_text(r)) + tokens_of_images(r) for r in sent)
    input_tokens = counted * runs // len(sample) if sample else 0
    sizes = [RunSize(job.most_input_tokens, *job.ceilings(job.request.request)) for job in sample]
    largest = RunSize.largest(sizes)
    per_run = 2 if configuration.closing_reply else 1

    low = high = None
    why_no_price = _why_no_price(configuration, is_countable=bool(sample) or not runs)
    if not why_no_price and (prices := configuration.prices):
        low = prices.cost(Usage(input_tokens=input_tokens, output_tokens=0))
        room, high = Room(configuration, []), Decimal(0)
        counts = Counter(sizes) if len(sizes) == runs else {largest: runs}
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
        cover=budget_cover(gate, configuration, sizes, runs),
        is_rough=not has_tokenizer(),
        is_sampled=len(sample) < runs,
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
