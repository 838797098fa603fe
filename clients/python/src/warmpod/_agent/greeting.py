"""The check that a new connection leads to the lease's pod.

Whatever else has its address, as a host on a laptop's own network or a later pod may, gets no token, command or file.
"""

from __future__ import annotations

from contextlib import aclosing

import httpcore
import httpx

from .._pool import TIMEOUT


async def greet(
    pod_uid: str,
    connection: httpcore.AsyncConnectionInterface,
    origin: httpcore.Origin,
    timeout: httpx.Timeout = TIMEOUT,
) -> None:
    url = httpcore.URL(scheme=origin.scheme, host=origin.host, port=origin.port, target=b"/health")
    request = httpcore.Request("GET", url, headers={"host": "warmpod-agent"}, extensions={"timeout": timeout.as_dict()})
    async with aclosing(await connection.handle_async_request(request)) as reply:
        if reply.status != 204 or (b"warmpod-pod-uid", pod_uid.encode()) not in reply.headers:
            raise httpcore.ConnectError("what answers there is not the lease's pod")
        await reply.aread()
    if not connection.is_available():
        raise httpcore.RemoteProtocolError("the agent closed the connection")
