"""When a holder must stop believing in its lease, although the server has not said that it ended.

warmpod does not count an outage of its own against a lease, so renewals that get no answer prove nothing. One that it
refuses is no outage: the lease will expire, and the same refusal keeps the holder from hearing of it.
"""

from __future__ import annotations

import math
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from .errors import Forbidden, InvalidArgument, Unauthenticated, WarmpodError
from .models import Lease, LeaseState

# InvalidArgument is for a token file that cannot be read.
REFUSALS = (Unauthenticated, Forbidden, InvalidArgument)
# After an outage of this many seconds, the server gives every lease one whole ttl.
OUTAGE = 3.0
# A holder is warned in the last tenth of a lease's longest life, and at most this many seconds before its end.
LONGEST_WARNING = 300.0


def _renewed_at(lease: Lease) -> datetime:
    """The server's time at the grant or the last renewal, unless maxDuration cut that short."""
    return max(lease.expires_at - lease.ttl, lease.created_at)


class Expiry:
    """Each `now` is from time.monotonic."""

    def __init__(self, lease: Lease, now: float) -> None:
        # One moment on this machine's clock and on the server's, since the two need not agree.
        self._clocks = (now, _renewed_at(lease))
        # A lease that a key found was renewed at an unknown time, so until the next renewal the clocks must agree.
        self._found_at = None if lease.created else datetime.now(timezone.utc)
        self._failure: WarmpodError | None = None
        self._failing_since = now
        # On the server's clock: until when the outage before a refusal may have put the expiry off.
        self._put_off_until = lease.created_at

    def renewed(self, lease: Lease, now: float) -> None:
        if lease.expires_at < lease.max_expires_at:
            self._clocks, self._found_at = (now, _renewed_at(lease)), None
        self._failure = None

    def failed(self, lease: Lease, error: WarmpodError, sent: float, now: float) -> None:
        """A refusal stays until a renewal succeeds."""
        if self._failure is None:
            self._failing_since = sent
        was_refused = isinstance(self._failure, REFUSALS)
        if isinstance(error, REFUSALS) and not was_refused and now - self._failing_since >= OUTAGE:
            here, there = self._clocks
            self._put_off_until = there + timedelta(seconds=now - here) + lease.ttl
        if isinstance(error, REFUSALS) or not was_refused:
            self._failure = error

    def lost_at(self, lease: Lease) -> float:
        """When the lease is over unless a renewal succeeds first. It is infinite while the renewals succeed."""
        here, there = self._clocks
        return math.inf if self._failure is None else here + (self._end(lease) - there).total_seconds()

    def loss(self, lease: Lease, now: float) -> Lease | None:
        """The lease as lost, if it must be over by now."""
        if now < self.lost_at(lease):
            return None
        if isinstance(self._failure, REFUSALS):
            reason, what = "RenewalRefused", "its renewals were refused until it expired"
        else:
            reason, what = "MaxDuration", "it reached its maxDuration while renewals failed"
        message = f"{what}: {self._failure}"
        return replace(lease, state=LeaseState.LOST, reason=reason, message=message, ended_at=self._end(lease))

    def time_left(self, lease: Lease, now: float) -> float:
        """The seconds until the lease's maxDuration."""
        return max(self._max_at(lease) - now, 0.0)

    def warn_at(self, lease: Lease) -> float:
        life = (lease.max_expires_at - lease.created_at).total_seconds()
        return self._max_at(lease) - min(life / 10, LONGEST_WARNING)

    def _max_at(self, lease: Lease) -> float:
        here, there = self._clocks
        return here + (lease.max_expires_at - (self._found_at or there)).total_seconds()

    def _end(self, lease: Lease) -> datetime:
        if isinstance(self._failure, REFUSALS):
            return min(max(lease.expires_at, self._put_off_until), lease.max_expires_at)
        return lease.max_expires_at
