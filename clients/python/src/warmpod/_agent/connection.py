"""Calls to one lease's agent, straight or through the gateway.

They bypass httpx's client, so no redirect is followed, no cookie kept and no body decompressed.
"""

from __future__ import annotations

import base64
import contextvars
import json
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from functools import partial
from typing import TypeVar

import anyio
import httpx

from .. import errors
from .._connections import KEEPALIVE
from .._gateway import gateway_headers
from .._held_lease import HeldLease
from .._options import Duration, seconds
from .._per_loop import PerLoop
from .._pod_transport import guarded
from .._pool import TIMEOUT, ConnectionPool
from .._tasks import Job
from ..agent_errors import AgentError, BadReply, FileNotFound, NoAgent
from . import arguments, frames, replies
from .greeting import greet
from .replies import Message
from .tunnels import PORT_NAME, check_for_end

T = TypeVar("T")

REPLY_LIMIT = 1 << 20
# Well within TIMEOUT, so that a quiet command is not taken for a silent pod.
PING_INTERVAL = 15
# How long the end of a body may follow its last frame. Only then can the connection be used again.
BODY_END = 1.0
# For a call that is silent while it works, such as one that waits for a command to read its input.
PATIENT = httpx.Timeout(None, connect=TIMEOUT.connect)


class Agent:
    def __init__(self, held: HeldLease) -> None:
        self.held = held
        self._config = held.api.config
        check = None if self._config.gateway_url else partial(greet, held.lease.pod.uid)
        # No limit, since each command occupies a connection, and the call that kills one must not queue behind them.
        self._pools = PerLoop(partial(ConnectionPool, self._config.tls, kept=20, options=KEEPALIVE, greet=check))
        self._jobs = PerLoop(set[Job])

    def spawn(self, work: Callable[[], Awaitable[None]]) -> Job:
        """A task that ends with the hold at the latest."""
        job, jobs = Job(work, contextvars.copy_context()), self._jobs.get()
        jobs.add(job)
        job.task.add_done_callback(lambda _: jobs.discard(job))
        return job

    async def aclose(self) -> None:
        for job in self._jobs.get().copy():
            await job.finish()
        await self._pools.get().aclose()

    async def call(
        self,
        route: str,
        message: Message,
        *,
        user: str | None = None,
        not_found: type[AgentError] = FileNotFound,
        limit: int = REPLY_LIMIT,
        timeout: httpx.Timeout = TIMEOUT,
    ) -> Message:
        headers = {"content-type": "application/json", **_as_user(user)}
        reply = await self.send("POST", route, headers, _json(message), not_found=not_found, timeout=timeout)
        return await reply.message(limit)

    async def stream(
        self, route: str, message: Message, *, user: str | None = None, not_found: type[AgentError] = FileNotFound
    ) -> Messages:
        headers = {"content-type": "application/connect+json", "keepalive-ping-interval": str(PING_INTERVAL)}
        content = frames.message_frame(_json(message))
        reply = await self.send("POST", route, headers | _as_user(user), content, not_found=not_found)
        return Messages(reply, not_found)

    async def preview(self, port: int, ttl: Duration | None) -> str:
        message: Message = {"port": arguments.number("port", port, 1, 65535)}
        if ttl is not None:
            message["ttl"] = f"{seconds('ttl', ttl):.3f}s"
        self._address()
        if not self._config.gateway_url:
            raise errors.InvalidArgument(
                "only the gateway makes a preview's URL: set gateway_url or WARMPOD_GATEWAY_URL"
            )
        request = httpx.Request("POST", f"{self._config.gateway_url}/.warmpod/previews", json=message)
        reply = await self.guarded(lambda: self._exchange(request, AgentError, TIMEOUT))
        if not (url := replies.field(await reply.message(), "url", "")):
            raise BadReply("the gateway's reply has no URL")
        return url

    async def send(
        self,
        method: str,
        route: str,
        headers: Mapping[str, str],
        content: bytes | AsyncIterable[bytes] = b"",
        *,
        query: Mapping[str, str] | None = None,
        not_found: type[AgentError] = FileNotFound,
        timeout: httpx.Timeout = TIMEOUT,
    ) -> Reply:
        """Raises a refusal. The caller must read the reply to its end, or close it."""

        def exchange() -> Awaitable[Reply]:
            address, gateway_url = self._address(), self._config.gateway_url
            url = (gateway_url or f"http://{address}") + route
            request = httpx.Request(method, url, params=query, headers=headers, content=content)
            request.headers["x-access-token"] = self.held.lease.agent_token
            if gateway_url:
                request.headers["warmpod-port"] = PORT_NAME
            return self._exchange(request, not_found, timeout)

        return await self.guarded(exchange)

    async def guarded(self, step: Callable[[], Awaitable[T]]) -> T:
        """Raises PodLost if the lease's end explains a broken connection, and else PodFailed, as the gateway would."""
        try:
            return await guarded(self.held, step)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if url := self._config.gateway_url:
                raise errors.Unreachable(f"cannot reach the gateway at {url}: {error}") from error
            advice = "set gateway_url, unless the pool's agent.callers admits this caller"
            raise errors.PodFailed(f"cannot reach the agent at {self._address()}: {error}; {advice}") from error
        except httpx.TransportError as error:
            # Its text may quote the pod.
            raise errors.PodFailed(f"the call to the agent broke off: {replies.printable(str(error))}") from None

    def _address(self) -> str:
        self.held.check()
        lease = self.held.lease
        if PORT_NAME not in lease.endpoints or not lease.agent_token:
            raise NoAgent(f"the pods of pool {lease.pool} have no agent: give the pool `agent: {{}}`")
        return lease.endpoints[PORT_NAME]

    async def _exchange(self, request: httpx.Request, not_found: type[AgentError], timeout: httpx.Timeout) -> Reply:
        request.extensions["timeout"] = timeout.as_dict()
        if self._config.gateway_url:
            request.headers = gateway_headers(request, self.held.lease, self._config.headers())
            # The gateway would also count a pause of the caller's own, within a file, as the pod's silence.
            del request.headers["warmpod-timeout"]
        response = await self._pools.get().handle_async_request(request)
        reply = Reply(self, response)
        if response.is_success:
            return reply
        body = Message()
        # The status is enough, if the body is broken.
        with suppress(BadReply, errors.PodFailed):
            body = await reply.message()
        if self._config.gateway_url and (reason := response.headers.get("warmpod-error")):
            refusal = errors.from_json(body, response.headers.get("retry-after", ""))
            raise refusal or errors.because(reason, "the gateway refused the request")
        check_for_end(self.held.lease, response.headers)
        raise replies.refusal(response.status_code, body, not_found)


class Reply:
    def __init__(self, agent: Agent, response: httpx.Response) -> None:
        assert isinstance(response.stream, httpx.AsyncByteStream)
        self.agent = agent
        self.headers = response.headers
        self._stream = response.stream
        self._chunks = aiter(response.stream)

    async def chunk(self) -> bytes | None:
        """None at the body's end."""
        return await self.agent.guarded(lambda: anext(self._chunks, None))

    async def read(self, limit: int = REPLY_LIMIT) -> bytes:
        body = bytearray()
        async with aclosing(self):
            while (chunk := await self.chunk()) is not None:
                body += chunk
                if len(body) > limit:
                    raise BadReply(f"the pod's reply is over the limit of {limit} bytes")
        return bytes(body)

    async def message(self, limit: int = REPLY_LIMIT) -> Message:
        return replies.parse(await self.read(limit))

    async def aclose(self) -> None:
        await self._stream.aclose()


class Messages:
    """The reply of a streaming call."""

    def __init__(self, reply: Reply, not_found: type[AgentError]) -> None:
        self._reply = reply
        self._not_found = not_found
        self._parser = frames.Parser()

    async def next(self) -> Message | None:
        """None at the end of a call that succeeded."""
        while not (frame := self._parser.pop()):
            if (chunk := await self._reply.chunk()) is None:
                chunk = await self._reply.agent.guarded(_cut_short)
            self._parser.push(chunk)
        message = replies.parse(frame.body)
        if not frame.is_end:
            return message
        with anyio.move_on_after(BODY_END), suppress(errors.WarmpodError):
            await self._reply.chunk()
        if message.get("error") is not None:
            raise replies.refusal(200, replies.field(message, "error", Message()), self._not_found)
        return None

    async def aclose(self) -> None:
        await self._reply.aclose()


async def _cut_short() -> bytes:
    raise errors.PodFailed("the call to the agent broke off before its last frame")


def _json(message: Message) -> bytes:
    return json.dumps(message, ensure_ascii=False, separators=(",", ":")).encode()


def _as_user(user: str | None) -> dict[str, str]:
    return {} if user is None else {"authorization": "Basic " + base64.b64encode(f"{user}:".encode()).decode()}
