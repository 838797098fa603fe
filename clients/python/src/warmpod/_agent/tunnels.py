"""The connections to a recycled pod's ports.

Such a pod may serve its next lease before this client hears that its own has ended. So each connection is a tunnel that
the agent opens for the lease's token, and cuts when the lease ends.
"""

from __future__ import annotations

from collections.abc import Iterable

import anyio
import httpcore
import httpx

from .._held_lease import HeldLease
from .._network import Backend
from .._pool import GREETINGS_AT_ONCE
from ..errors import LeaseEnded
from ..models import Lease
from .greeting import greet

PORT_NAME = "warmpod-agent"


def check_for_end(lease: Lease, reply: httpx.Headers) -> None:
    """`reply` is the agent's, to a call with the lease's token."""
    if lease.recycled and "warmpod-token" in reply:
        raise LeaseEnded(f"lease {lease.id} has ended")


class Tunnels(Backend):
    def __init__(self, held: HeldLease) -> None:
        self._held = held
        self._dials = anyio.Semaphore(GREETINGS_AT_ONCE)

    async def connect_tcp(
        self,
        host: str,
        port: int,
        timeout: float | None = None,
        local_address: str | None = None,
        socket_options: Iterable[httpcore.SOCKET_OPTION] | None = None,
    ) -> httpcore.AsyncNetworkStream:
        lease = self._held.lease
        agent = httpcore.URL(f"http://{lease.endpoints[PORT_NAME]}").origin
        if host.encode() != agent.host or port == agent.port:
            return await super().connect_tcp(host, port, timeout, local_address, socket_options)
        async with self._dials:
            stream = await super().connect_tcp(host, agent.port, timeout, local_address, socket_options)
            try:
                connection = httpcore.AsyncHTTP11Connection(agent, stream)
                return await _upgrade(connection, agent, lease, port, httpx.Timeout(timeout))
            except BaseException as error:
                await stream.aclose()
                # The caller's request has not been sent, so to the caller this is a failure to connect.
                if isinstance(error, httpcore.TimeoutException):
                    message = f"the agent did not open a tunnel to port {port} within {timeout} s"
                    raise httpcore.ConnectTimeout(message) from error
                raise


async def _upgrade(
    connection: httpcore.AsyncHTTP11Connection, agent: httpcore.Origin, lease: Lease, port: int, timeout: httpx.Timeout
) -> httpcore.AsyncNetworkStream:
    await greet(lease.pod.uid, connection, agent, timeout)
    url = httpcore.URL(scheme=agent.scheme, host=agent.host, port=agent.port, target=f"/ports/{port}")
    headers = {"host": PORT_NAME, "connection": "upgrade", "upgrade": "tcp", "x-access-token": lease.agent_token}
    request = httpcore.Request("GET", url, headers=[*headers.items()], extensions={"timeout": timeout.as_dict()})
    reply = await connection.handle_async_request(request)
    check_for_end(lease, httpx.Headers(reply.headers))
    if reply.status == 502:
        raise httpcore.ConnectError(f"nothing listens on port {port} of the pod's loopback")
    if reply.status != 101:
        raise httpcore.ConnectError(f"the agent refused a tunnel to port {port}, with status {reply.status}")
    tunnel: httpcore.AsyncNetworkStream = reply.extensions["network_stream"]
    return tunnel
