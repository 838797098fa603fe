"""One exception for each of the API's reasons."""

from __future__ import annotations

from typing import Any

from .models import Lease


class WarmpodError(Exception):
    """Raised as it is only for a reason that this release does not know."""

    reason = "UNKNOWN"
    retry_after: float | None = None
    """The seconds after which another try may help, if the server said."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.message = message

    def __str__(self) -> str:
        return f"{self.message} ({self.reason})"


class NotFound(WarmpodError):
    """The pool, pod or lease is not known."""


class NoPod(WarmpodError):
    """There was no pod for this call. A later one may get one."""


class Unavailable(WarmpodError):
    """warmpod cannot serve calls now."""


class InvalidArgument(WarmpodError):
    """The message names the argument or setting."""

    reason = "INVALID_ARGUMENT"


class RequestTooLarge(InvalidArgument):
    """The message gives the limit."""

    reason = "REQUEST_TOO_LARGE"


class Unauthenticated(WarmpodError):
    """There is no token, or it is not for the audience `warmpod`."""

    reason = "UNAUTHENTICATED"


class Forbidden(WarmpodError):
    """The message names the missing verb."""

    reason = "FORBIDDEN"


class PoolNotFound(NotFound):
    """The namespace has no such pool."""

    reason = "POOL_NOT_FOUND"


class PodNotFound(NotFound):
    """There is no record of that pod."""

    reason = "POD_NOT_FOUND"


class LeaseNotFound(NotFound):
    """There is no record of that lease."""

    reason = "LEASE_NOT_FOUND"


class RouteNotFound(WarmpodError):
    """The URL is wrong, or the server is older than this client."""

    reason = "ROUTE_NOT_FOUND"


class MethodNotAllowed(WarmpodError):
    """The route does not take that method."""

    reason = "METHOD_NOT_ALLOWED"


class PoolInvalid(WarmpodError):
    """The pool has no usable spec."""

    reason = "POOL_INVALID"


class PoolDeleting(WarmpodError):
    """The pool grants nothing more."""

    reason = "POOL_DELETING"


class LeaseEnded(WarmpodError):
    """The lease was released, expired or lost its pod."""

    reason = "LEASE_ENDED"


class HookFailed(WarmpodError):
    """The pool's onLease hook failed on several pods."""

    reason = "HOOK_FAILED"


class PoolAtMax(NoPod):
    """The pool cannot grow."""

    reason = "POOL_AT_MAX"


class CallerAtMax(NoPod):
    """The caller already holds as many leases as the pool allows one identity."""

    reason = "CALLER_AT_MAX"


class QueueFull(NoPod):
    """Too many callers wait, or watch."""

    reason = "QUEUE_FULL"


class PoolStarting(NoPod):
    """No pod was ready in time."""

    reason = "POOL_STARTING"


class PoolUnhealthy(NoPod):
    """The message says what ails the pods."""

    reason = "POOL_UNHEALTHY"


class MetadataPending(NoPod):
    """The labels and annotations did not reach the pod in time."""

    reason = "METADATA_PENDING"


class ViewStale(Unavailable):
    """warmpod has had no word from Kubernetes for too long."""

    reason = "VIEW_STALE"


class StoreUnavailable(Unavailable):
    """warmpod cannot reach its database."""

    reason = "STORE_UNAVAILABLE"


class AuthUnavailable(Unavailable):
    """warmpod cannot check the token."""

    reason = "AUTH_UNAVAILABLE"


class ShuttingDown(Unavailable):
    """The replica is stopping."""

    reason = "SHUTTING_DOWN"


class Unreachable(Unavailable):
    """No answer came from warmpod."""

    reason = "UNREACHABLE"
    connected = True
    """False if no connection was made, so the request cannot have taken effect."""


class PoolNotShared(WarmpodError):
    """The gateway takes a call by pool only for a shared one."""

    reason = "POOL_NOT_SHARED"


class PodFailed(WarmpodError):
    """The gateway could not reach the pod, or the pod broke off the call."""

    reason = "POD_FAILED"


class DeadlineExceeded(WarmpodError):
    """The gateway stopped waiting for the pod."""

    reason = "DEADLINE_EXCEEDED"


class ResponseTooLarge(WarmpodError):
    """The message gives the limit."""

    reason = "RESPONSE_TOO_LARGE"


class Internal(WarmpodError):
    """A bug in the server, whose log has the cause."""

    reason = "INTERNAL"


class PodLost(LeaseEnded):
    """A held lease ended without its holder's doing. `lease.state` and `lease.reason` say how."""

    def __init__(self, lease: Lease) -> None:
        cause = ": ".join(filter(None, [lease.state.name, lease.reason, lease.message]))
        super().__init__(f"lease {lease.id} of pod {lease.pod.name} has ended as {cause}")
        self.lease = lease

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.lease,)


_BY_REASON = {
    kind.reason: kind
    for kind in list(globals().values())
    if isinstance(kind, type) and issubclass(kind, WarmpodError) and "reason" in vars(kind)
}


def because(reason: str, message: str) -> WarmpodError:
    error = _BY_REASON.get(reason, WarmpodError)(message)
    error.reason = reason
    return error


def from_json(body: object, retry_after: str = "") -> WarmpodError | None:
    """The error that a reply's body describes, if it is one of the API's."""
    match body:
        case {"error": {"reason": str(reason), "message": str(message)}}:
            error = because(reason, message)
            error.retry_after = float(retry_after) if retry_after.isdecimal() else None
            return error
    return None
