"""What goes to a provider and what comes back, free of any vendor's format."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, Self


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    id: str
    name: str
    # Unparsed, because a model's JSON can be broken and has to be shown back to it.
    arguments: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Image:
    data: bytes
    media_type: str
    width: int
    height: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Message:
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    is_error: bool = False
    images: tuple[Image, ...] = ()
    # Opaque vendor fields of an assistant turn. Only the adapter that wrote them reads them.
    echo: dict[str, Any] | None = None

    def as_json(self) -> dict[str, Any]:
        """The stored form. Images are left out: they are read again for each request."""
        values = {
            "role": self.role,
            "text": self.text,
            "calls": [{"id": c.id, "name": c.name, "arguments": c.arguments} for c in self.calls],
            "call_id": self.call_id,
            "is_error": self.is_error,
            "echo": self.echo,
        }
        return {name: value for name, value in values.items() if value}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Self:
        calls = tuple(ToolCall(**call) for call in values.get("calls", ()))
        return cls(**{**values, "calls": calls})


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]
    # Whether quoting the record makes a fair answer, which is all that `Offline` can do.
    extractive: bool = False
    writes: bool = False


class Cache(StrEnum):
    """Which part of a request is worth a place in the provider's prompt cache."""

    AUTOMATIC = "automatic"
    NOTHING = "nothing"
    # The tools and the system prompt.
    PREFIX = "prefix"


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    model: str
    system: str = ""
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    single_call: bool = False
    force_call: bool = False
    # Ask for the only tool's arguments as a JSON answer, for models without tool calling.
    json_mode: bool = False
    # For reasoning and answer together. 0 means no ceiling.
    max_output_tokens: int = 0
    # "none", "low", "medium" or "high". Empty leaves it to the model.
    effort: str = ""
    cache: Cache = Cache.AUTOMATIC
    # Seconds for the whole exchange. The provider's own timeout applies as well.
    timeout: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Usage:
    """`input_tokens` includes both kinds of cached tokens; `output_tokens` includes reasoning."""

    input_tokens: int
    output_tokens: int
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0


class Stop(StrEnum):
    DONE = "done"
    CUT_OFF = "cut-off"
    REFUSED = "refused"


@dataclass(frozen=True, slots=True, kw_only=True)
class Reply:
    message: Message
    stop: Stop = Stop.DONE
    usage: Usage | None = None
