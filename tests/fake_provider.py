"""A loopback server that speaks the Chat Completions, Responses and Anthropic formats.

    with FakeProvider() as fake:
        fake.script(error(429, headers={"Retry-After": "0"}), call(teaser="Short."))
        ...  # give `fake.url` to an adapter as its base_url

Each request gets the next scripted answer, or else `fake.answer(body)`. An answer may also be a
function of the request body. For benchmarks: `python -m tests.fake_provider --latency 0.5`.
"""

import argparse
import contextlib
import itertools
import json
import socket
import threading
import uuid
from collections import deque
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

USAGE = (100, 20)
call_numbers = itertools.count(1)


@dataclass(frozen=True)
class Turn:
    """What the model says, in whichever format the request's path asks for."""

    text: str = ""
    calls: tuple = ()
    usage: tuple | None = USAGE
    stop: str = "done"


@dataclass(frozen=True)
class Wire:
    """Bytes sent as they are, with a pause after each chunk. Then the connection closes."""

    chunks: object
    pause: float = 0


def call(name=None, usage=USAGE, **arguments):
    """Call a tool: by default the first one offered, with values that fit its schema."""
    return calls((name, arguments or None), usage=usage)


def calls(*wanted, usage=USAGE):
    """Each call is a `call(...)`, or a pair of name and arguments (a dict, or unparsed text)."""
    pairs = (each.calls[0] if isinstance(each, Turn) else each for each in wanted)
    return Turn(calls=tuple(pairs), usage=usage)


def text(words, usage=USAGE):
    return Turn(text=words, usage=usage)


def cut_off(turn=None):
    return replace(turn or calls((None, '{"text": "The start of a sen')), stop="cut-off")


def refusal(words="I cannot help with that."):
    return Turn(text=words, stop="refused")


def error(status, body=None, headers=None):
    """Any status and body. A string becomes an error message; bytes are sent unchanged."""
    if body is None or isinstance(body, str):
        body = {"error": {"message": body or "Something went wrong."}}
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    return head(status, len(content), headers) + content


def raw(body, headers=None):
    return error(200, body, headers)


def garbage():
    return raw(b"<html>\xff\x00 not JSON")


def hang():
    return Wire([b""], pause=3600)


def drip(pause=0.02, *, headers=False):
    """One byte at a time for ever, of the body or already of the headers."""
    start = b"HTTP/1.1 200 OK\r\nX-Slow: " if headers else head(200, 1_000_000)
    return Wire(itertools.chain([start], itertools.repeat(b"a")), pause)


def cut_connection():
    return Wire([head(200, 1000) + b'{"id": '])


def huge(megabytes=100):
    """A body that does not announce its length."""
    start = b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n"
    return Wire([start, *[b" " * 100_000] * (megabytes * 10)])


def head(status, length, headers=None):
    fields = {"Content-Type": "application/json", "Content-Length": length, **(headers or {})}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"HTTP/1.1 {status} Status\r\n{lines}\r\n".encode()


def offered_tools(body):
    """The schema of each tool in a request, by name."""
    tools = [tool.get("function", tool) for tool in body.get("tools", ())]
    return {tool["name"]: tool.get("parameters") or tool.get("input_schema") for tool in tools}


def answer_schema(body):
    """The schema that a request in JSON mode asks for."""
    wanted = body.get("text") or body.get("output_config") or {}
    wanted = body.get("response_format", {}).get("json_schema") or wanted.get("format", {})
    return wanted.get("schema")


def has_tool_result(body):
    for item in body.get("messages") or body.get("input") or ():
        parts = item["content"] if isinstance(item.get("content"), list) else []
        kinds = {item.get("role"), item.get("type"), *(part.get("type") for part in parts)}
        if kinds & {"tool", "function_call_output", "tool_result"}:
            return True
    return False


def example(schema, root=None):
    """A short value that fits `schema`."""
    root = root or schema
    if "$ref" in schema:
        return example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if "anyOf" in schema:
        return example(schema["anyOf"][0], root)
    if "enum" in schema or "const" in schema:
        return schema["enum"][0] if "enum" in schema else schema["const"]
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        names = schema.get("required") or properties
        return {name: example(properties[name], root) for name in names}
    if schema.get("type") == "array":
        return [example(schema.get("items", {}), root)]
    return {"integer": 1, "number": 1, "boolean": True}.get(schema.get("type"), "Proposed")


def default_answer(body):
    if answer_schema(body) or (offered_tools(body) and not has_tool_result(body)):
        return call()
    return text("Done.")


def resolve(turn, body):
    """Give each call an id, a name and JSON arguments. In JSON mode a call is sent as text."""
    tools, schema = offered_tools(body), answer_schema(body)
    resolved = []
    for name, arguments in turn.calls:
        name = name or next(iter(tools), "no_tool_offered")
        if arguments is None:
            arguments = example(schema or tools.get(name) or {"type": "object"})
        source = arguments if isinstance(arguments, str) else json.dumps(arguments)
        resolved.append((f"call{next(call_numbers):05}", name, source))
    if schema and resolved:
        return replace(turn, text=resolved[0][2], calls=())
    return replace(turn, calls=tuple(resolved))


def usage_as(turn, *names):
    return {"usage": dict(zip(names, turn.usage, strict=True))} if turn.usage else {}


def as_chat(turn):
    message = {"role": "assistant", "content": None}
    message["refusal" if turn.stop == "refused" else "content"] = turn.text or None
    if turn.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for id, name, arguments in turn.calls
        ]
    reason = "length" if turn.stop == "cut-off" else "tool_calls" if turn.calls else "stop"
    choices = [{"index": 0, "message": message, "finish_reason": reason}]
    usage = usage_as(turn, "prompt_tokens", "completion_tokens")
    if usage and all(isinstance(count, int) for count in turn.usage):
        usage["usage"]["total_tokens"] = sum(turn.usage)
    about = {"id": uuid.uuid4().hex, "object": "chat.completion", "model": "fake"}
    return {**about, "created": 1, "choices": choices, **usage}


def as_responses(turn):
    part = {"type": "output_text", "text": turn.text}
    if turn.stop == "refused":
        part = {"type": "refusal", "refusal": turn.text}
    output = [{"type": "message", "role": "assistant", "content": [part]}] if turn.text else []
    output += [
        {"type": "function_call", "call_id": id, "name": name, "arguments": arguments}
        for id, name, arguments in turn.calls
    ]
    state = {"status": "completed", "error": None}
    if turn.stop == "cut-off":
        state |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    return {"output": output, **state, **usage_as(turn, "input_tokens", "output_tokens")}


def as_anthropic(turn):
    content = [{"type": "text", "text": turn.text}] if turn.text else []
    for id, name, arguments in turn.calls:
        block = {"type": "tool_use", "id": id, "name": name, "input": {}}
        with contextlib.suppress(ValueError):
            block["input"] = json.loads(arguments)
        content.append(block)
    finished = "tool_use" if turn.calls else "end_turn"
    reason = {"cut-off": "max_tokens", "refused": "refusal"}.get(turn.stop, finished)
    usage = usage_as(turn, "input_tokens", "output_tokens")
    return {"type": "message", "content": content, "stop_reason": reason, **usage}


FORMATS = {"completions": as_chat, "responses": as_responses, "messages": as_anthropic}


class FakeProvider:
    """`requests`, `headers` and `paths` list what arrived; `peak` is the most in flight."""

    def __init__(self, latency=0, *, port=0, keep_requests=True, tls=None):
        self.latency = latency
        self.answer = default_answer
        # JSON to answer a GET with, by path.
        self.pages = {}
        self.requests, self.headers, self.paths = [], [], []
        self.count = self.connections = self.in_flight = self.peak = 0
        self._keep_requests = keep_requests
        self._tls = tls
        self._script = deque()
        self._sockets = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._listener = socket.create_server(("127.0.0.1", port), backlog=1024)
        self._address = self._listener.getsockname()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._address[1]}/v1"

    def script(self, *answers):
        self._script.extend(answers)

    def __enter__(self):
        self._acceptor.start()
        return self

    def __exit__(self, *exc_info):
        self._closed.set()
        # Wakes the accepting thread.
        socket.create_connection(self._address).close()
        self._acceptor.join()
        self._listener.close()
        for connection in list(self._sockets):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while True:
            connection, _ = self._listener.accept()
            if self._closed.is_set():
                connection.close()
                return
            self.connections += 1
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(
                    connection, server_side=True, do_handshake_on_connect=False
                )
            self._sockets.add(connection)
            threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as incoming:
            while (line := incoming.readline()) and self._exchange(line, incoming, connection):
                pass
        self._sockets.discard(connection)

    def _exchange(self, line, incoming, connection):
        """Answer one request, and say whether the connection stays open."""
        method, path, _ = line.decode().split()
        headers = {}
        while field := incoming.readline().strip():
            name, _, value = field.decode().partition(":")
            headers[name.lower()] = value.strip()
        if method == "GET" and path in self.pages:
            connection.sendall(raw(self.pages[path]))
            return True
        if method == "GET":
            stats = {"requests": self.count, "peak": self.peak, "in_flight": self.in_flight}
            connection.sendall(raw(stats) if path.endswith("/stats") else error(404))
            return True
        length = int(headers.get("content-length", 0))
        content = incoming.read(length)
        if not length or len(content) < length:
            return False
        answer = self._answer(path, headers, json.loads(content))
        if isinstance(answer, bytes):
            connection.sendall(answer)
            return True
        for chunk in answer.chunks:
            connection.sendall(chunk)
            if self._closed.wait(answer.pause):
                break
        return False

    def _answer(self, path, headers, body):
        with self._lock:
            self.count += 1
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
            if self._keep_requests:
                self.requests.append(body)
                self.headers.append(headers)
                self.paths.append(path)
            answer = self._script.popleft() if self._script else self.answer
        try:
            self._closed.wait(self.latency)
            answer = answer(body) if callable(answer) else answer
        finally:
            with self._lock:
                self.in_flight -= 1
        if isinstance(answer, Turn):
            return raw(FORMATS[urlsplit(path).path.rpartition("/")[2]](resolve(answer, body)))
        return answer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve a fake provider on loopback.")
    parser.add_argument("--latency", type=float, default=0, help="seconds before each answer")
    parser.add_argument("--port", type=int, default=0)
    options = parser.parse_args()
    fake = FakeProvider(options.latency, port=options.port, keep_requests=False)
    with fake, contextlib.suppress(KeyboardInterrupt):
        print(fake.url, flush=True)
        threading.Event().wait()
