"""The connections under httpx. Its own asynchronous ones fall short in these ways:

- They lose a reply that comes during an upload, if the server then hangs up, as one does that refuses the upload.
- Their write timeout is for a whole body, however steadily that moves.
- Their errors have no text.
- A forked child shares them: it can read its parent's reply, and it keeps open what its parent closes.
"""

from __future__ import annotations

import os
import selectors
import socket
import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import anyio
import anyio.abc
import anyio.lowlevel
import httpcore
from anyio.streams.tls import TLSAttribute, TLSStream

PIECE = 64 * 1024
BREAKS = (OSError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)


@contextmanager
def _within(timeout: float | None, what: str, late: type[Exception], broken: type[Exception]) -> Iterator[None]:
    with anyio.move_on_after(timeout) as scope:
        try:
            yield
        except BREAKS as error:
            raise broken(str(error) or str(error.__cause__ or "") or "the connection was closed") from error
    if scope.cancelled_caught:
        raise late(f"{what} within {timeout:g} s")


class Backend(httpcore.AsyncNetworkBackend):
    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        with _within(timeout, "no connection", httpcore.ConnectTimeout, httpcore.ConnectError):
            tcp = _Tcp(await anyio.connect_tcp(host, port))
            for option in socket_options or ():
                tcp.socket.setsockopt(*option)
        return _Connection(tcp, tcp)


class _Tcp(anyio.abc.ByteStream):
    """A send that fails only sets `send_error`, since TLS would refuse to read the reply after an exception."""

    def __init__(self, stream: anyio.abc.SocketStream) -> None:
        self.socket = stream.extra(anyio.abc.SocketAttribute.raw_socket)
        self.send_error: Exception | None = None
        self._stream = stream
        self._process = os.getpid()
        # asyncio closes a socket, with all that is unread, when a send fails. This handle is held while sending.
        self._spare: socket.socket | None = None

    def check_process(self) -> None:
        if os.getpid() != self._process:
            raise OSError("the connection was opened before a fork, and belongs to the parent process")

    async def send(self, item: bytes) -> None:
        with suppress(OSError):
            self._spare = self._spare or self.socket.dup()
        try:
            await self._stream.send(item)
        except BREAKS as error:
            self.send_error = error

    async def receive(self, max_bytes: int = PIECE) -> bytes:
        if self._spare:
            # asyncio acts on a failed send in its next step.
            await anyio.lowlevel.checkpoint()
            if not self.send_error and self.socket.fileno() >= 0:
                self._close_spare()
        try:
            return await self._stream.receive(max_bytes)
        except anyio.BrokenResourceError:
            with suppress(OSError):
                if self._spare and (unread := self._spare.recv(max_bytes)):
                    return unread
            raise

    async def send_eof(self) -> None:
        await self._stream.send_eof()

    async def aclose(self) -> None:
        # In a child, closing would take the socket out of the epoll set that the parent's loop still uses.
        if os.getpid() == self._process:
            # While a child has a copy of the socket, only this tells the server that the caller has left.
            with suppress(OSError, TypeError):
                self.socket.shutdown(socket.SHUT_RDWR)
            self._close_spare()
            await self._stream.aclose()

    def is_readable(self) -> bool:
        if self.socket.fileno() < 0:
            return True
        # select() fails on a high descriptor, but it is all that Windows has.
        with getattr(selectors, "PollSelector", selectors.SelectSelector)() as selector:
            selector.register(self.socket.fileno(), selectors.EVENT_READ)
            return bool(selector.select(0))

    def _close_spare(self) -> None:
        if self._spare:
            self._spare.close()
            self._spare = None


class _Connection(httpcore.AsyncNetworkStream):
    def __init__(self, tcp: _Tcp, stream: anyio.abc.ByteStream) -> None:
        """`stream` is `tcp`, or TLS on it."""
        self._tcp = tcp
        self._stream = stream

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        with _within(timeout, "nothing was received", httpcore.ReadTimeout, httpcore.ReadError):
            self._tcp.check_process()
            with suppress(anyio.EndOfStream):
                return await self._stream.receive(max_bytes)
        return b""

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """After a WriteError, httpcore stops sending and reads the reply."""
        for start in range(0, len(buffer), PIECE):
            with _within(timeout, "nothing could be sent", httpcore.WriteTimeout, httpcore.WriteError):
                self._tcp.check_process()
                await self._stream.send(buffer[start : start + PIECE])
                if self._tcp.send_error:
                    raise self._tcp.send_error

    async def aclose(self) -> None:
        await self._tcp.aclose()

    async def start_tls(
        self,
        ssl_context: ssl.SSLContext,
        server_hostname: str | None = None,
        timeout: float | None = None,
    ) -> httpcore.AsyncNetworkStream:
        try:
            with _within(timeout, "no TLS handshake", httpcore.ConnectTimeout, httpcore.ConnectError):
                tls = await TLSStream.wrap(
                    self._tcp,
                    server_side=False,
                    hostname=server_hostname,
                    ssl_context=ssl_context,
                    standard_compatible=False,
                )
        except BaseException:
            await self.aclose()
            raise
        return _Connection(self._tcp, tls)

    def get_extra_info(self, info: str) -> Any:
        match info:
            case "ssl_object":
                return self._stream.extra(TLSAttribute.ssl_object, None)
            case "is_readable":
                return self._tcp.is_readable()
            case "socket":
                return self._tcp.socket
            case "client_addr":
                return self._tcp.socket.getsockname()[:2]
            case "server_addr":
                return self._tcp.socket.getpeername()[:2]
        return None
