"""A pool of HTTP/1.1 connections, as a transport for httpx.

httpx's own pool keeps a connection for ever if its request is cancelled at the wrong step, until it has no place left.
It also takes no other network backend, and each of its requests visits every connection.
"""

from __future__ import annotations

import ssl
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import anyio
import httpcore
import httpx

from ._network import Backend

# Of a request to a pod.
TIMEOUT = httpx.Timeout(60, connect=5)
# How long a connection is kept for the next call.
IDLE_LIMIT = 5.0
# An agent closes the oldest of more than 256 connections that have not shown it a token yet.
GREETINGS_AT_ONCE = 32
ERRORS = (httpcore.TimeoutException, httpcore.NetworkError, httpcore.ProtocolError)

Greet = Callable[[httpcore.AsyncHTTPConnection, httpcore.Origin], Awaitable[None]]


@contextmanager
def _as_httpx_errors() -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        raise getattr(httpx, type(error).__name__, httpx.TransportError)(str(error)) from error


async def _acquire(semaphore: anyio.Semaphore, wait: float | None) -> None:
    with anyio.move_on_after(wait) as scope:
        await semaphore.acquire()
    if scope.cancelled_caught:
        raise httpx.PoolTimeout(f"no connection came free within {wait:g} s")


class ConnectionPool(httpx.AsyncBaseTransport):
    """No proxy variable applies to it."""

    def __init__(
        self,
        tls: ssl.SSLContext,
        *,
        kept: int,
        most: int = sys.maxsize,
        options: Iterable[httpcore.SOCKET_OPTION] = (),
        greet: Greet | None = None,
        backend: Backend | None = None,
    ) -> None:
        """At most `most` requests are under way, and `kept` connections idle.

        A connection carries no request until `greet` has returned for it.
        """
        self._tls = tls
        self._kept = kept
        self._options = options
        self._greet = greet
        self._backend = backend or Backend()
        self._greetings = anyio.Semaphore(GREETINGS_AT_ONCE)
        self._greeted: WeakSet[httpcore.AsyncHTTPConnection] = WeakSet()
        self._places = anyio.Semaphore(most)
        self._idle: list[httpcore.AsyncHTTPConnection] = []
        self._busy: set[httpcore.AsyncHTTPConnection] = set()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        if url.scheme not in ("http", "https", "ws", "wss"):
            raise httpx.UnsupportedProtocol(f"the URL's scheme must be http or https, and is {url.scheme!r}")
        target = httpcore.URL(scheme=url.raw_scheme, host=url.raw_host, port=url.port, target=url.raw_path)
        sent = httpcore.Request(
            request.method, target, headers=request.headers.raw, content=request.stream, extensions=request.extensions
        )
        wait = request.extensions.get("timeout", {}).get("pool")
        connection = await self._take(target.origin, wait)
        try:
            with _as_httpx_errors():
                await self._greet_once(connection, target.origin, wait)
                response = await connection.handle_async_request(sent)
        except BaseException:
            await self.give_back(connection)
            raise
        body = _Body(self, connection, response.stream)
        return httpx.Response(response.status, headers=response.headers, stream=body, extensions=response.extensions)

    async def give_back(self, connection: httpcore.AsyncHTTPConnection) -> None:
        """No cancellation can stop it, since a connection is closed before its `aclose` first waits."""
        self._places.release()
        self._busy.discard(connection)
        if connection.is_available() and len(self._idle) < self._kept:
            self._idle.append(connection)
        else:
            await connection.aclose()

    async def aclose(self) -> None:
        """It can still be used afterwards."""
        connections, self._idle = [*self._idle, *self._busy], []
        with anyio.CancelScope(shield=True):
            for connection in connections:
                await connection.aclose()

    async def _greet_once(
        self, connection: httpcore.AsyncHTTPConnection, origin: httpcore.Origin, wait: float | None
    ) -> None:
        if not self._greet or connection in self._greeted:
            return
        await _acquire(self._greetings, wait)
        try:
            await self._greet(connection, origin)
        finally:
            self._greetings.release()
        self._greeted.add(connection)

    async def _take(self, origin: httpcore.Origin, wait: float | None) -> httpcore.AsyncHTTPConnection:
        await _acquire(self._places, wait)
        try:
            while expired := next((idle for idle in self._idle if idle.has_expired()), None):
                self._idle.remove(expired)
                await expired.aclose()
        except BaseException:
            self._places.release()
            raise
        if connection := next((idle for idle in reversed(self._idle) if idle.can_handle_request(origin)), None):
            self._idle.remove(connection)
        else:
            connection = httpcore.AsyncHTTPConnection(
                origin, self._tls, IDLE_LIMIT, network_backend=self._backend, socket_options=self._options
            )
        self._busy.add(connection)
        return connection


class _Body(httpx.AsyncByteStream):
    def __init__(self, pool: ConnectionPool, connection: httpcore.AsyncHTTPConnection, stream: Any) -> None:
        self._pool = pool
        self._connection = connection
        self._stream = stream
        self._is_closed = False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            with _as_httpx_errors():
                async for chunk in self._stream:
                    yield chunk
        except BaseException:
            await self.aclose()
            raise

    async def aclose(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            try:
                await self._stream.aclose()
            finally:
                await self._pool.give_back(self._connection)
