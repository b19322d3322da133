"""The provider that needs no key. It is not a language model: it can only quote the record."""

import html
import re
from collections.abc import Iterator
from itertools import chain

from django.utils.translation import gettext as _

from agent_runtime.providers import extracts, wire
from agent_runtime.providers.base import Provider
from agent_runtime.providers.messages import Message, Reply, Request, ToolCall, ToolSpec, Usage
from agent_runtime.providers.wire import Json

DEFAULT_LENGTH = 160
TITLE_LENGTH = 70
TITLE_NAME = re.compile(r"(^|_)(title|header|heading|headline|name)(_[a-z]{2})?$")


class CannotQuote(Exception):
    pass


class Offline(Provider):
    is_language_model = False

    def countable_text(self, request: Request) -> str:
        return wire.dump([request.system, *(message.as_json() for message in request.messages)])

    def send(self, request: Request) -> Reply:
        try:
            message = _answer(request)
        except CannotQuote as reason:
            message = Message(role="assistant", text=str(reason))
        return Reply(message=message, usage=Usage(input_tokens=0, output_tokens=0))


def _answer(request: Request) -> Message:
    opening = wire.load(next((m.text for m in request.messages if m.role == "user"), ""))
    brief = opening if isinstance(opening, dict) else {}
    record = _flat(brief["record"]) if isinstance(brief.get("record"), dict) else {}
    earlier = [call for message in request.messages for call in message.calls]
    writers = [tool for tool in request.tools if tool.writes]
    # Only a planner is told of tools that it cannot call.
    if "tools" in brief:
        return Message(role="assistant", text=_plan(brief))
    if not writers and not earlier:
        raise _needs_a_model()

    reasons = []
    for tool in _due(request, writers, each_once="task" in brief):
        try:
            arguments = _arguments(tool, record, [c for c in earlier if c.name == tool.name])
        except CannotQuote as reason:
            reasons.append(reason)
            continue
        call = ToolCall(id=f"call{len(earlier) + 1:05}", name=tool.name, arguments=arguments)
        return Message(role="assistant", calls=(call,))
    if reasons and (not earlier or "task" not in brief):
        raise reasons[0]
    return Message(role="assistant", text=_("That is all that can be done by quoting the record."))


def _flat(record: Json) -> Json:
    """Lift the fields of related records up, as `elements__text`."""
    flat: Json = {}
    for name, value in record.items():
        if isinstance(value, list) and all(isinstance(each, dict) for each in value):
            for inner, text in (pair for each in value for pair in _flat(each).items()):
                flat.setdefault(f"{name}__{inner}", []).append(text)
        else:
            flat[name] = value
    return flat


def _due(request: Request, writers: list[ToolSpec], *, each_once: bool) -> list[ToolSpec]:
    """The tools to try next. A comment or an error asks for the last call again."""
    called = [call.name for message in request.messages for call in message.calls]
    if not called:
        return writers
    last = request.messages[-1]
    is_reopened = last.role == "user" or (last.is_error and not each_once)
    again = [tool for tool in writers if is_reopened and tool.name == called[-1]]
    return again + [tool for tool in writers if each_once and tool.name not in called]


def _plan(brief: Json) -> str:
    task = extracts.shorten(" ".join(str(brief["task"]).split()), DEFAULT_LENGTH)
    tools = brief["tools"] if isinstance(brief["tools"], list) else []
    # Each comes as "Label (name)", and a person reads this plan.
    labels = [tool.rsplit(" (", 1)[0] for tool in tools]
    steps = [
        _("Read the record for this task: %(task)s") % {"task": task},
        *(_("Use “%(tool)s” if it applies.") % {"tool": label} for label in labels),
        _("Report what was done."),
    ]
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, 1))


def _arguments(tool: ToolSpec, record: Json, earlier: list[ToolCall]) -> str:
    if not tool.extractive:
        raise _needs_a_model()
    schemas = {name: _text_schema(tool, name) for name in tool.schema.get("required", ())}
    offered = [wire.replayed_arguments(call) for call in earlier]
    arguments = {}
    for name, schema in schemas.items():
        candidates = _candidates(name, schema, record)
        first = next(candidates, None)
        if first is None:
            raise CannotQuote(_("This record has no text to quote."))
        used = [each.get(name) for each in offered]
        arguments[name] = next((c for c in chain([first], candidates) if c not in used), first)
    if arguments in offered:
        raise CannotQuote(_("This record has no other text to quote."))
    return wire.dump(arguments)


def _text_schema(tool: ToolSpec, name: str) -> Json:
    schema: Json = tool.schema["properties"][name]
    for option in schema.get("anyOf", [schema]):
        if option.get("type") == "string" and not option.keys() & {"enum", "const", "format"}:
            return {**schema, **option}
    raise _needs_a_model()


def _candidates(name: str, schema: Json, record: Json) -> Iterator[str]:
    """Values for one property, best first."""
    fields = {key: extracts.paragraphs(value) for key, value in record.items() if key != name}
    titles = [text for key in fields if TITLE_NAME.search(key) for text in fields[key]]
    body = [text for key in fields if not TITLE_NAME.search(key) for text in fields[key]]
    sentences = extracts.sentences(body)
    if TITLE_NAME.search(name):
        limit = schema.get("maxLength", TITLE_LENGTH)
        shortened = (extracts.shorten(title, limit) for title in titles)
        texts: Iterator[str] = chain(shortened, extracts.phrases(sentences, limit))
    else:
        limit = schema.get("maxLength", DEFAULT_LENGTH)
        texts = extracts.passages(sentences, limit)
    if schema.get("contentMediaType") == "text/html":
        return filter(None, (_as_html(text, schema.get("maxLength")) for text in texts))
    return texts


def _as_html(text: str, limit: int | None) -> str:
    """A paragraph that fits `limit` with its tags and entities, or "" if none can."""
    while len(text) > 1:
        markup = f"<p>{html.escape(text, quote=False)}</p>"
        if limit is None or len(markup) <= limit:
            return markup
        text = extracts.shorten(text, max(len(text) * limit // len(markup), 1))
    return ""


def _needs_a_model() -> CannotQuote:
    return CannotQuote(_("This needs a language model, and none is connected."))
