"""Whether one more request fits. Reservations and the estimate both ask here."""

from dataclasses import dataclass
from decimal import Decimal

from django.utils.translation import gettext

from agent_runtime.budgets.allowances import Allowance, Spend
from agent_runtime.budgets.limits import OUT_OF_TOKENS, strictest
from agent_runtime.models import Configuration

# An answer shorter than this is of no use.
MIN_OUTPUT_TOKENS = 64
# Sent when there is no ceiling but a limit calls for one. Providers reject very large ones.
FALLBACK_CEILING = 8192


class OverBudget(Exception):
    pass


class OverRootLimit(OverBudget):
    pass


@dataclass(frozen=True, slots=True, kw_only=True)
class Grant:
    """The most that a request can spend, and the ceiling that makes it so."""

    spend: Spend
    ceiling: int


class Room:
    def __init__(self, configuration: Configuration, allowances: list[Allowance]) -> None:
        self.configuration = configuration
        self.prices = configuration.prices
        self.allowances = allowances

    def grant(self, input_tokens: int, tokens_left: int | None = None, wanted: int = 0) -> Grant:
        """Size a request against what is settled.

        `tokens_left` is what its root allows, and `wanted` the request's own ceiling.
        """
        if self.prices is None and any(each.unit == "cost" for each in self.allowances):
            raise OverBudget(
                gettext(
                    "A cost limit applies, but this model has no prices. "
                    "Ask an administrator to enter its input and output price."
                )
            )
        ceiling = self._ceiling(input_tokens, tokens_left, wanted)
        output = ceiling or self._context_left(input_tokens)
        cost = self.prices.highest_cost(input_tokens, output) if self.prices else None
        spend = Spend(1, input_tokens + output, cost)
        for allowance in self.allowances:
            if getattr(spend, allowance.unit) > allowance.left:
                raise OverBudget(allowance.refusal(getattr(spend, allowance.unit)))
        return Grant(spend=spend, ceiling=ceiling)

    def hold(self, spend: Spend) -> bool:
        """Set `spend` aside, unless open reservations leave no room for it."""
        if any(getattr(spend, each.unit) > each.left - each.held for each in self.allowances):
            return False
        for allowance in self.allowances:
            allowance.held += getattr(spend, allowance.unit)
        return True

    def is_needed_for_retries(self, spend: Spend) -> bool:
        """Whether a new record could leave too little for each started one to try again."""
        return any(
            each.held and 2 * (each.held + getattr(spend, each.unit)) > each.left
            for each in self.allowances
        )

    def _context_left(self, input_tokens: int) -> int:
        return max(self.configuration.context_size - input_tokens, MIN_OUTPUT_TOKENS)

    def _ceiling(self, input_tokens: int, tokens_left: int | None, wanted: int) -> int:
        ceiling = strictest(self.configuration.max_output_tokens, wanted)
        context_left = self._context_left(input_tokens)
        bounds = []
        if tokens_left is not None:
            if tokens_left - input_tokens < min(ceiling or MIN_OUTPUT_TOKENS, MIN_OUTPUT_TOKENS):
                raise OverRootLimit(str(OUT_OF_TOKENS))
            bounds.append(tokens_left - input_tokens)
        if ceiling:
            return strictest(ceiling, context_left, *bounds)
        for allowance in self.allowances:
            affordable = self._affordable(allowance, input_tokens)
            if affordable is not None:
                bounds.append(max(affordable, MIN_OUTPUT_TOKENS))
        if all(bound >= context_left for bound in bounds):
            return 0
        return min(FALLBACK_CEILING, *bounds)

    def _affordable(self, allowance: Allowance, input_tokens: int) -> int | None:
        if allowance.unit == "tokens":
            return int(allowance.left) - input_tokens
        if allowance.unit == "cost" and self.prices:
            return self.prices.output_affordable(Decimal(allowance.left), input_tokens)
        return None
