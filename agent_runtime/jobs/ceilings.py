"""How many output tokens a narrow job asks for. Budgets and the estimate allow for all of them."""

from typing import Any, NamedTuple

from agent_runtime.providers.messages import Request
from agent_runtime.providers.tokens import rough_tokens

# Reasoning counts as output. By effort.
REASONING_TOKENS = {"none": 0, "low": 1500, "medium": 6000, "high": 24_000}
# The call itself, or the model's words instead of one.
FRAME_TOKENS = 256
SCALAR_TOKENS = 32
LEAST_FREE_TOKENS = 1024
WIDENING = 3


class Ceilings(NamedTuple):
    """0 means no ceiling."""

    first: int
    # Once an answer has been cut off.
    widened: int


def fitted_ceilings(request: Request, most: int) -> Ceilings:
    # A translation can take twice the tokens of its original.
    free = max(2 * rough_tokens(request.messages[0].text), LEAST_FREE_TOKENS)
    fields = (each for tool in request.tools for each in tool.schema["properties"].values())
    answer = FRAME_TOKENS + sum(_tokens_for(schema, free) for schema in fields)
    wanted = answer + REASONING_TOKENS[request.effort]
    return Ceilings(min(wanted, most), min(wanted * WIDENING, most))


def _tokens_for(schema: dict[str, Any], free: int) -> int:
    """`free` is for a value of any length."""
    if "anyOf" in schema:
        return max(_tokens_for(option, free) for option in schema["anyOf"])
    is_scalar = schema.get("type") in ("boolean", "integer", "null", "number")
    if is_scalar or schema.keys() & {"const", "enum", "format"}:
        return SCALAR_TOKENS
    # In some scripts each character is a token.
    return min(int(schema.get("maxLength", free)), free)
