"""The headers with which a request reaches a lease's pod through the gateway, as it would without it."""

from __future__ import annotations

import httpx

from .models import Lease

# The longest that the gateway takes.
NO_TIMEOUT = 365 * 86_400
# The gateway waits this much longer than the caller, so that a timeout is httpx's own, as it is without a gateway.
MARGIN = 5


def gateway_headers(request: httpx.Request, lease: Lease, own: httpx.Headers) -> httpx.Headers:
    """`own` has the client's token and trace. The request must not get the token, since a response shows it."""
    headers = request.headers.copy()
    if "authorization" in headers:
        headers.setdefault("warmpod-pod-authorization", headers.pop("authorization"))
    for name, value in own.items():
        headers.setdefault(name, value)
    headers.setdefault("warmpod-timeout", f"{_timeout(request):.3f}")
    if lease.agent_token:
        # A gateway that checks no callers asks for it. Every gateway keeps it from all ports but the agent's.
        headers.setdefault("x-access-token", lease.agent_token)
    headers.update({"warmpod-namespace": lease.namespace, "warmpod-lease": lease.id})
    return headers


def _timeout(request: httpx.Request) -> float:
    """The gateway has one limit on silence, where httpx has one for the upload and one for the reply."""
    limits: list[float | None] = [request.extensions.get("timeout", {}).get(name) for name in ("write", "read")]
    return min(max(NO_TIMEOUT if limit is None else limit for limit in limits) + MARGIN, NO_TIMEOUT)
