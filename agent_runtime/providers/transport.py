"""One HTTP exchange, bounded in time and memory."""

import contextlib
import math
import socket
import ssl
import time
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any
from urllib.request import getproxies, proxy_bypass

import httpx
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_variables

from agent_runtime.providers.endpoint import Endpoint
from agent_runtime.providers.errors import BrokenReply, ProviderError, TimedOut, Unreachable
from agent_runtime.providers.watchdog import watchdog

MAX_BODY_BYTES = 4_000_000
CONNECT_SECONDS = 10
# Requests sent within this time may reach a server's queue in any order.
TOGETHER_SECONDS = 2


@dataclass(frozen=True, slots=True, repr=False)
class Response:
    status: int
    headers: httpx.Headers
    text: str


class Connection:
    """A kept-alive connection that serves one thread at a time and can be cut by another."""

    def __init__(self, tls: ssl.SSLContext, proxy: str | None) -> None:
        self.http = httpx.HTTPTransport(verify=tls, proxy=proxy)
        self.is_cut = False
        self._socket: socket.socket | None = None

    def trace(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket = info["return_value"].get_extra_info("socket")
            if self.is_cut:
                self.cut()

    def cut(self) -> None:
        self.is_cut = True
        if self._socket:
            with contextlib.suppress(OSError):
                # SSLSocket.shutdown() would take the TLS state away from the reading thread.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class Transport:
    """Keeps a stack of idle connections.

    A shared `httpx.Client` scans its whole pool under a lock on each request, which costs more
    the more connections lie idle. It also logs each URL, and a URL may hold a key.
    """

    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._endpoint = endpoint
        self._timeout = timeout
        # When each request in flight was sent, and when it ends at the latest.
        self._in_flight: dict[Connection, tuple[float, float]] = {}
        self._restarted_at = -math.inf
        self._proxy = None
        if endpoint.url.scheme == "https":
            self._tls = httpx.create_ssl_context()
            if not proxy_bypass(endpoint.url.host):
                self._proxy = getproxies().get("https")
        else:
            # Never used, but without one httpx loads every root certificate for each connection.
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._idle: deque[Connection] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def post(self, content: bytes, limit: float = math.inf) -> Response:
        """`limit` is in seconds, and holds however long the server's queue is."""
        return self._send("POST", self._endpoint.url, content, limit)

    def get(self, path: str, limit: float) -> Response:
        return self._send("GET", self._endpoint.url.copy_with(path=path), b"", limit)

    def _send(self, method: str, url: httpx.URL, content: bytes, limit: float) -> Response:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(self._tls, self._proxy)
        sent, seconds = time.monotonic(), min(limit, self._timeout)
        self._in_flight[connection] = sent, sent + limit
        try:
            # httpx times each read separately, so a server that drips bytes would never time out.
            with watchdog.watch(sent + seconds, connection.cut):
                response = self._exchange(connection, method, url, content, seconds)
            if connection.is_cut:
                raise _too_slow(seconds)
            if response.status == 200:
                self._restart_timeouts(sent)
            return response
        except httpx.TransportError as error:
            # Not chained: httpx quotes what the server sent, which may repeat the key.
            raise self._explain(error, seconds, late=connection.is_cut) from None
        finally:
            del self._in_flight[connection]
            if connection.is_cut:
                connection.http.close()
            else:
                self._idle.append(connection)

    def _restart_timeouts(self, answered: float) -> None:
        """Requests may have been waiting in the server's queue for the one sent at `answered`."""
        if (now := time.monotonic()) - self._restarted_at < self._timeout / 100:
            # It would hardly move them, and takes time with a hundred in flight.
            return
        self._restarted_at, deadline = now, now + self._timeout
        earliest = answered - min(TOGETHER_SECONDS, self._timeout / 2)
        for connection, (sent, latest_end) in self._in_flight.copy().items():
            if sent >= earliest:
                watchdog.postpone(connection.cut, min(deadline, latest_end))

    @sensitive_variables()
    def _exchange(
        self, connection: Connection, method: str, url: httpx.URL, content: bytes, seconds: float
    ) -> Response:
        # Once there is a connection, the watchdog ends the exchange.
        timeout = httpx.Timeout(None, connect=min(seconds, CONNECT_SECONDS))
        request = httpx.Request(
            method,
            url,
            headers=self._endpoint.headers,
            content=content,
            extensions={"timeout": timeout.as_dict(), "trace": connection.trace},
        )
        body = bytearray()
        with contextlib.closing(connection.http.handle_request(request)) as response:
            for chunk in response.iter_raw():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise BrokenReply(
                        _("The provider’s answer is larger than %(megabytes)d MB.")
                        % {"megabytes": MAX_BODY_BYTES // 1_000_000}
                    )
        return Response(response.status_code, response.headers, body.decode(errors="replace"))

    def _explain(self, error: httpx.TransportError, seconds: float, *, late: bool) -> ProviderError:
        facts = {
            "address": self._endpoint.address,
            "reason": self._endpoint.redact(str(error))[:200],
        }
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.ProxyError):
            return Unreachable(_("Could not connect to %(address)s: %(reason)s") % facts)
        if late or isinstance(error, httpx.TimeoutException):
            return _too_slow(seconds)
        return BrokenReply(_("The connection to %(address)s broke: %(reason)s") % facts)


def _too_slow(seconds: float) -> TimedOut:
    return TimedOut(
        _("The provider did not finish its answer within %(seconds)s seconds.")
        % {"seconds": f"{round(seconds, 1):g}"}
    )


def _close_all(connections: deque[Connection]) -> None:
    for connection in connections:
        connection.http.close()
