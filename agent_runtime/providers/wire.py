"""JSON as it goes to a provider and comes back."""

import json
import re
from typing import Any

from agent_runtime.providers.messages import ToolCall, Usage

Json = dict[str, Any]

MAX_PLAUSIBLE_TOKENS = 100_000_000

# An escaped backslash or a whole surrogate pair is matched first, so that it stays as it is.
UNSTORABLE_ESCAPE = re.compile(
    r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\u0000|\\ud[89a-f][0-9a-f]{2}",
    re.IGNORECASE,
)


def dump(value: Any) -> str:
    source = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # UTF-8 cannot carry a lone surrogate.
    return source.encode(errors="replace").decode()


def load(source: str) -> Any:
    """The value in `source`, or None if it is not JSON."""
    try:
        return json.loads(storable(source), parse_constant=_refuse)
    except (ValueError, RecursionError):
        return None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def storable(source: str) -> str:
    """JSON source without NUL and lone surrogates, both of which PostgreSQL refuses."""
    return UNSTORABLE_ESCAPE.sub(r"\1", source)


def string(value: Any) -> str:
    if not isinstance(value, str | None):
        raise TypeError("Expected a string")
    return value or ""


def read_call(call_id: Any, name: Any, arguments: Any) -> ToolCall:
    if not string(name):
        raise ValueError("A call has no name")
    source = arguments if isinstance(arguments, str) else dump(arguments or {})
    return ToolCall(id=str(call_id or ""), name=name, arguments=storable(source).strip() or "{}")


def replayed_arguments(call: ToolCall) -> Json:
    """Servers parse the calls in a history, and fail on any that is not a JSON object."""
    arguments = load(call.arguments)
    return arguments if isinstance(arguments, dict) else {"invalid_json": call.arguments}


def plausible(usage: Usage) -> bool:
    cached = (usage.cache_read_tokens, usage.cache_write_tokens)
    counts = (usage.input_tokens, usage.output_tokens, *cached)
    return (
        all(type(count) is int and 0 <= count <= MAX_PLAUSIBLE_TOKENS for count in counts)
        # Servers that do not count report zero.
        and usage.input_tokens >= max(sum(cached), 1)
    )


def marked_for_cache(text: str) -> list[Json]:
    """Claude caches only what is marked, also behind a gateway."""
    return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]


def fill_outline(outline: list[Json], calls: list[Json], call_type: str) -> list[Json]:
    """An assistant turn in its first order. An outline marks only where each call stood."""
    waiting = iter(calls)
    turn = []
    for part in outline:
        if part["type"] != call_type:
            turn.append(part)
        elif call := next(waiting, None):
            turn.append(part | call)
    return [*turn, *waiting]
