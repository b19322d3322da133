from dataclasses import dataclass
from decimal import ROUND_UP, Decimal

from agent_runtime.providers.messages import Usage

MILLION = 1_000_000
SMALLEST_COST = Decimal("1e-9")
# Vendors cache no shorter input, and those that bill for writing to the cache add a quarter.
SHORTEST_CACHED = 1024
CACHE_WRITE_FACTOR = Decimal("1.25")


@dataclass(frozen=True, slots=True)
class Prices:
    """Per million tokens."""

    input: Decimal
    output: Decimal
    cache_read: Decimal | None = None
    cache_write: Decimal | None = None

    def cost(self, usage: Usage) -> Decimal:
        cached = [
            (usage.cache_read_tokens, self.cache_read),
            (usage.cache_write_tokens, self._cache_write(usage.input_tokens)),
        ]
        total = usage.input_tokens * self.input + usage.output_tokens * self.output
        total += sum(tokens * (price - self.input) for tokens, price in cached if price is not None)
        return _per_million(total)

    def highest_cost(self, input_tokens: int, output_tokens: int) -> Decimal:
        dearest_input = max(self.input, self.cache_read or 0, self._cache_write(input_tokens))
        return _per_million(input_tokens * dearest_input + output_tokens * self.output)

    def output_affordable(self, money: Decimal, input_tokens: int) -> int | None:
        """The output tokens that `money` buys after the input. None means any number."""
        rest = money - self.highest_cost(input_tokens, 0)
        if rest < 0:
            return 0
        return int(rest * MILLION / self.output) if self.output else None

    def _cache_write(self, input_tokens: int) -> Decimal:
        if self.cache_write is not None:
            return self.cache_write
        return self.input * (CACHE_WRITE_FACTOR if input_tokens >= SHORTEST_CACHED else 1)


def _per_million(amount: Decimal) -> Decimal:
    return (amount / MILLION).quantize(SMALLEST_COST, ROUND_UP)
