"""What all HTTP providers share. A subclass adds one wire format."""

import hashlib
import math
import secrets
import time
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import httpx
from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_variables

from agent_runtime.providers import contexts, wire
from agent_runtime.providers.base import Provider
from agent_runtime.providers.endpoint import Endpoint, parse_base_url
from agent_runtime.providers.errors import BrokenReply, Unavailable, Unreachable
from agent_runtime.providers.failures import Failure
from agent_runtime.providers.messages import Cache, Message, Reply, Request, Stop, ToolCall, Usage
from agent_runtime.providers.portable import portable
from agent_runtime.providers.transport import Transport
from agent_runtime.providers.wire import Json

WRONG_SHAPE = (AttributeError, LookupError, RecursionError, TypeError, ValueError)
# Anthropic explains tools to the model in 290 to 804 tokens, depending on the model.
CLAUDE_TOOL_TOKENS = 804
TOOL_CHOICE = r"tool[_ ]choice"
# What a request can do without: the value that leaves it out, and how a refusal names it.
HINTS: dict[str, tuple[Any, str]] = {
    # Some models take a temperature only while they do not reason.
    "effort": ("", r"effort|reasoning|think|output_config|temperature|top_p"),
    "cache": (Cache.AUTOMATIC, r"prompt_cache|cache_control"),
}


class Adapter(Provider):
    default_base_url: ClassVar[str]
    path: ClassVar[str]
    public_headers: ClassVar[Mapping[str, str]] = {}

    @sensitive_variables()
    def __init__(
        self,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
        timeout: float = 120,
        headers: Mapping[str, str] | None = None,
        extra_body: Mapping[str, Any] | None = None,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout <= 86_400):
            raise ImproperlyConfigured(
                _("The provider’s timeout must be a number of seconds, above 0 and up to a day.")
            )
        url = parse_base_url((base_url or "").strip() or self.default_base_url)
        base_path = self._base_path(url.host, url.path.rstrip("/").removesuffix(self.path))
        api_key = (api_key or "").strip()
        self._endpoint = Endpoint(
            url.copy_with(path=base_path + self.path),
            {**(self._authentication(url, api_key) if api_key else {}), **(headers or {})},
            public_headers=self.public_headers,
        )
        self._transport = Transport(self._endpoint, timeout)
        self._extra_body = dict(extra_body or {})
        self._unforceable_models: set[str] = set()
        # A model's name, a hint, and the value that it has refused.
        self._refused_hints: set[tuple[str, str, Any]] = set()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._endpoint.address}>"

    @property
    def address(self) -> str:
        return self._endpoint.address

    def served_context(self, model: str) -> int | None:
        return contexts.served_context(self._transport, self._endpoint.url, model)

    def hidden_tokens(self, request: Request) -> int:
        return CLAUDE_TOOL_TOKENS if request.tools and self._is_claude(request) else 0

    def countable_text(self, request: Request) -> str:
        messages = tuple(replace(message, images=()) for message in request.messages)
        return wire.dump(self._body(self._portable(replace(request, messages=messages))))

    @sensitive_variables()
    def send(self, request: Request) -> Reply:
        seconds = math.inf if request.timeout is None else request.timeout
        return self._send(self._portable(request), time.monotonic() + seconds)

    @sensitive_variables()
    def _send(self, request: Request, deadline: float) -> Reply:
        if (seconds := deadline - time.monotonic()) <= 0:
            raise Unreachable(_("No time was left to send the request."))
        response = self._transport.post(wire.dump(self._body(request)).encode(), seconds)
        document = wire.load(response.text)
        if document and isinstance(document, list):
            # Gemini wraps errors in an array.
            document = document[0]
        if response.status != 200 or (isinstance(document, dict) and document.get("error")):
            failure = Failure(response, document, self._endpoint.redact)
            if self._note_refused_hint(request, failure):
                # A refusal is not billed, so the same reservation covers the plainer request.
                return self._send(self._without_refused_hints(request), deadline)
            return self._failed(request, failure)
        try:
            reply = replace(self._read(document), usage=self._plausible_usage(document))
        except WRONG_SHAPE:
            raise BrokenReply(
                _("The answer from %(address)s is not in the format that %(backend)s expects.")
                % {"address": self._endpoint.address, "backend": type(self).__name__}
            ) from None
        contexts.require_whole_input(request, reply.usage)
        return self._finish(request, reply)

    @abstractmethod
    def _write(self, request: Request) -> Json:
        """The body for a portable request."""

    @abstractmethod
    def _read(self, document: Json) -> Reply:
        """The reply without its usage. `echo` holds the opaque fields, if there are any."""

    @abstractmethod
    def _read_usage(self, usage: Json) -> Usage: ...

    @abstractmethod
    def _authentication(self, url: httpx.URL, api_key: str) -> dict[str, str]: ...

    def _base_path(self, host: str, path: str) -> str:
        return path or "/v1"

    def _is_claude(self, request: Request) -> bool:
        return "claude" in request.model.lower()

    def _ceiling(self, request: Request) -> int:
        return request.max_output_tokens

    def _echo_scope(self, request: Request) -> list[Any]:
        """What must stay the same for opaque fields to be sent back."""
        return [self._endpoint.address, request.model]

    def _echo_key(self, request: Request) -> str:
        return hashlib.sha256(wire.dump(self._echo_scope(request)).encode()).hexdigest()[:12]

    def _echo(self, request: Request, message: Message) -> Json:
        """The opaque fields that `_read` found in this message, if they are still valid."""
        source = message.echo and message.echo.get(self._echo_key(request))
        return (wire.load(source) or {}) if source else {}

    def _portable(self, request: Request) -> Request:
        if self._extra_body.keys() & {"reasoning", "reasoning_effort", "thinking", "output_config"}:
            # The host has its own say on reasoning.
            request = replace(request, effort="")
        request = self._without_refused_hints(request)
        return portable(request, can_force=request.model not in self._unforceable_models)

    def _without_refused_hints(self, request: Request) -> Request:
        for name, (plain, _words) in HINTS.items():
            if (request.model, name, getattr(request, name)) in self._refused_hints:
                request = replace(request, **{name: plain})
        return request

    def _note_refused_hint(self, request: Request, failure: Failure) -> bool:
        if request.force_call and failure.blames(TOOL_CHOICE):
            # Such a refusal often mentions thinking as well.
            return False
        for name, (plain, words) in HINTS.items():
            if (value := getattr(request, name)) != plain and failure.blames(words):
                self._refused_hints.add((request.model, name, value))
                return True
        return False

    def _body(self, request: Request) -> Json:
        """`extra_body` only adds: it can lift neither the ceiling nor `store: false`."""
        body = self._write(request)
        for name, extra in self._extra_body.items():
            ours = body.setdefault(name, extra)
            if isinstance(ours, dict) and isinstance(extra, dict):
                body[name] = extra | ours
        return body

    def _failed(self, request: Request, failure: Failure) -> Reply:
        facts = {"detail": failure.detail}
        if failure.is_content_filter:
            return _refusal(_("The provider’s content filter objected (%(detail)s).") % facts)
        if request.force_call and failure.blames(TOOL_CHOICE):
            self._unforceable_models.add(request.model)
            raise Unavailable(
                _("This model cannot be made to call a tool (%(detail)s).") % facts, retry_after=0
            )
        raise failure.as_error()

    def _plausible_usage(self, document: Json) -> Usage | None:
        try:
            usage = self._read_usage(document["usage"])
        except WRONG_SHAPE:
            return None
        return usage if wire.plausible(usage) else None

    def _finish(self, request: Request, reply: Reply) -> Reply:
        message, stop, usage = reply.message, reply.stop, reply.usage
        if stop is Stop.REFUSED:
            return _refusal(message.text.strip() or _("The model declined to answer."), usage)
        # llama.cpp can label an answer complete although it ran into the ceiling.
        if usage and 0 < self._ceiling(request) <= usage.output_tokens:
            stop = Stop.CUT_OFF
        text, calls, echo = message.text.strip(), message.calls, None
        if request.json_mode and text:
            arguments = text.removeprefix("```json").removeprefix("```").removesuffix("```")
            text, calls = "", (wire.read_call("", request.tools[0].name, arguments),)
        elif message.echo and (text or calls):
            # Kept as JSON source, because PostgreSQL reorders the keys of an object.
            echo = {self._echo_key(request): wire.dump(message.echo)}
        message = Message(role="assistant", text=text, calls=_identified(calls, request), echo=echo)
        return Reply(message=message, stop=stop, usage=usage)


def _refusal(text: str, usage: Usage | None = None) -> Reply:
    return Reply(message=Message(role="assistant", text=text), stop=Stop.REFUSED, usage=usage)


def _identified(calls: Iterable[ToolCall], request: Request) -> tuple[ToolCall, ...]:
    """Some servers leave ids out, or use the same ones in every turn."""
    taken = {"", *(call.id for message in request.messages for call in message.calls)}
    identified = []
    for call in calls:
        if call.id in taken:
            # Mistral accepts nothing but nine letters or digits.
            call = replace(call, id=secrets.token_hex(5)[:9])
        taken.add(call.id)
        identified.append(call)
    return tuple(identified)
