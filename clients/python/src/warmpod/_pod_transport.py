"""The way from a holder to its pod. It ends with the lease, since the pod's address may then pass to another."""

from __future__ import annotations

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, suppress
from typing import TypeVar

import anyio
import httpx

from . import errors
from ._held_lease import HeldLease

T = TypeVar("T")

TIMEOUT = httpx.Timeout(60, connect=5)
# A dying pod drops its connections at about the time that warmpod hears of it.
VERDICT_WAIT = 1.0


class PodTransport(httpx.AsyncBaseTransport):
    """No proxy variable applies to it."""

    def __init__(self, held: HeldLease) -> None:
        self._held = held
        self._config = held.api.config
        self.base_url = httpx.URL(self._config.gateway_url or f"http://{held.lease.address}")
        self._inner = httpx.AsyncHTTPTransport(verify=self._config.tls, trust_env=False)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        routed = self._route(request)
        response = await self.guarded(lambda: self._inner.handle_async_request(routed))
        if self._config.gateway_url and "warmpod-error" in response.headers:
            raise await self._refusal(response)
        assert isinstance(response.stream, httpx.AsyncByteStream)
        response.stream = _GuardedStream(self, response.stream)
        return response

    async def aclose(self) -> None:
        await self._inner.aclose()

    async def guarded(self, step: Callable[[], Awaitable[T]]) -> T:
        try:
            with self._held.guard():
                return await step()
        except (httpx.NetworkError, httpx.RemoteProtocolError, httpx.ConnectTimeout):
            with self._held.guard():
                await anyio.sleep(VERDICT_WAIT)
            await self._held.refresh()
            self._held.check()
            raise

    def _route(self, request: httpx.Request) -> httpx.Request:
        """A copy, so that the caller's token is not in the request that a response or an error shows."""
        lease, url, headers = self._held.lease, request.url, request.headers.copy()
        if not self._config.gateway_url:
            if url.host == self.base_url.host:
                # After its node's reboot, a pod has a new address.
                url = url.copy_with(host=httpx.URL(f"http://{lease.address}").host)
        elif (url.scheme, url.netloc) == (self.base_url.scheme, self.base_url.netloc):
            headers.update(self._config.headers())
            headers.update({"warmpod-namespace": lease.namespace, "warmpod-lease": lease.id})
        return httpx.Request(request.method, url, headers=headers, stream=request.stream, extensions=request.extensions)

    async def _refusal(self, response: httpx.Response) -> errors.WarmpodError:
        async with aclosing(response):
            await self.guarded(response.aread)
        await self._held.refresh()
        self._held.check()
        with suppress(ValueError):
            if refusal := errors.from_json(response.json(), response.headers.get("retry-after", "")):
                return refusal
        # The reply to a HEAD has no body.
        return errors.because(response.headers["warmpod-error"], "the gateway refused the request")


class _GuardedStream(httpx.AsyncByteStream):
    def __init__(self, transport: PodTransport, stream: httpx.AsyncByteStream) -> None:
        self._transport = transport
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        chunks = aiter(self._stream)
        while (chunk := await self._transport.guarded(lambda: anext(chunks, None))) is not None:
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()
