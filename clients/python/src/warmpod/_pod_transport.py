"""The way from a holder to its pod. It ends with the lease, since the pod's address may then pass to another."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import TypeVar

import anyio
import httpx

from . import errors
from ._agent.tunnels import Tunnels
from ._gateway import gateway_headers
from ._held_lease import HeldLease
from ._per_loop import PerLoop
from ._pool import ConnectionPool

T = TypeVar("T")

# A dying pod drops its connections at about the time that warmpod hears of it.
VERDICT_WAIT = 1.0
BREAKS = (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout, errors.PodFailed)


class PodTransport(httpx.AsyncBaseTransport):
    def __init__(self, held: HeldLease) -> None:
        self._held = held
        self._config = held.api.config
        self.base_url = httpx.URL(self._config.gateway_url or f"http://{held.lease.address}")
        self._pools = PerLoop(self._new_pool)

    def _new_pool(self) -> ConnectionPool:
        backend = Tunnels(self._held) if self._held.lease.recycled else None
        return ConnectionPool(self._config.tls, most=100, kept=20, backend=backend)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        response = await guarded(self._held, partial(self._send, request))
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _GuardedStream(self._held, response.stream)
        return response

    async def aclose(self) -> None:
        await self._pools.get().aclose()

    async def _send(self, request: httpx.Request) -> httpx.Response:
        lease, url, headers = self._held.lease, request.url, request.headers
        is_gateway = self._config.gateway_url and (url.scheme, url.netloc) == (
            self.base_url.scheme,
            self.base_url.netloc,
        )
        if is_gateway:
            headers = gateway_headers(request, lease, self._config.headers())
        elif not self._config.gateway_url and url.host == self.base_url.host:
            # After its node's reboot, a pod has a new address.
            url = url.copy_with(host=httpx.URL(f"http://{lease.address}").host)
        copy = httpx.Request(request.method, url, headers=headers, stream=request.stream, extensions=request.extensions)
        response = await self._pools.get().handle_async_request(copy)
        if is_gateway and "warmpod-error" in response.headers:
            raise await _refusal(response)
        return response


async def guarded(held: HeldLease, step: Callable[[], Awaitable[T]]) -> T:
    """Raises PodLost in place of an error that the lease's end explains."""
    if held.is_stale:
        await held.refresh()
    try:
        with held.guard():
            return await step()
    except (*BREAKS, errors.LeaseEnded, errors.LeaseNotFound) as error:
        if isinstance(error, errors.PodLost) or (held.is_let_go and isinstance(error, errors.LeaseEnded)):
            raise
        if isinstance(error, BREAKS):
            with held.guard():
                await anyio.sleep(VERDICT_WAIT)
        await held.refresh()
        held.check()
        raise


async def _refusal(response: httpx.Response) -> errors.WarmpodError:
    # The header is enough, if the reply is to a HEAD or the connection broke in its body.
    with suppress(ValueError, httpx.RequestError):
        async with aclosing(response):
            await response.aread()
        if refusal := errors.from_json(response.json(), response.headers.get("retry-after", "")):
            return refusal
    return errors.because(response.headers["warmpod-error"], "the gateway refused the request")


class _GuardedStream(httpx.AsyncByteStream):
    def __init__(self, held: HeldLease, stream: httpx.AsyncByteStream) -> None:
        self._held = held
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        while (chunk := await guarded(self._held, lambda: anext(chunks, None))) is not None:
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
