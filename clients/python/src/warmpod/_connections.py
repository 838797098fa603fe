"""One event loop's connections to warmpod."""

from __future__ import annotations

import socket
import ssl
import time

import httpx

from ._pool import IDLE_LIMIT, ConnectionPool

# An acquire may wait in silence for an hour, and should notice within 20 s that its replica's node has died.
KEEPALIVE = [(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)] + [
    (socket.IPPROTO_TCP, int(getattr(socket, name)), value)
    for name, value in (("TCP_KEEPIDLE", 10), ("TCP_KEEPINTVL", 5), ("TCP_KEEPCNT", 2))
    if hasattr(socket, name)
]


class Connections:
    def __init__(self, tls: ssl.SSLContext) -> None:
        # Each waiting acquire and each watch occupies a connection, and a renewal must never queue behind them.
        self._pools = [ConnectionPool(tls, kept=kept, options=KEEPALIVE) for kept in (20, 0)]
        self._kept, self.fresh = (httpx.AsyncClient(transport=pool, trust_env=False) for pool in self._pools)
        self._doubted_until = 0.0

    @property
    def for_calls(self) -> httpx.AsyncClient:
        return self.fresh if time.monotonic() < self._doubted_until else self._kept

    def doubt(self) -> None:
        """Gives each call a new connection, until those that are kept have lapsed.

        A Service picks a replica for each connection, so only a new one gets away from a replica that is frozen or has
        lost its database.
        """
        self._doubted_until = time.monotonic() + IDLE_LIMIT

    async def aclose(self) -> None:
        for pool in self._pools:
            await pool.aclose()
