"""One acquire: its retries, whether the lease is its own, and taking it back."""

from __future__ import annotations

import logging
import time
import uuid
from dataclasses import replace
from datetime import datetime, timezone

import anyio

from ._api import Api, Patience, lease_path, pool_path, read_lease
from ._options import AcquireOptions, acquire_fields, seconds
from .errors import (
    Internal,
    InvalidArgument,
    LeaseEnded,
    MetadataPending,
    ShuttingDown,
    StoreUnavailable,
    Unreachable,
    WarmpodError,
)
from .models import Lease

log = logging.getLogger("warmpod")

DEFAULT_WAIT = 30.0
# After its wait, the server may still probe a pod and call its hook, for 30 s each, and wait for its labels.
SLACK = 90.0
# A grant that was under way when its connection closed may still commit.
LATE_COMMIT = 0.5
# No pool allows warmpod's own prefix, so an acquire with this label can find a lease, but never spends a pod.
NEVER_GRANTED = {"warmpod.dev/look-up": ""}
UNDO_DEADLINE = 10.0


def may_have_granted(error: WarmpodError) -> bool:
    if isinstance(error, Unreachable):
        return error.connected
    return isinstance(error, StoreUnavailable | MetadataPending | Internal | ShuttingDown)


def age_at_renewal(renewed: Lease) -> float:
    """In seconds. A renewal shows the server's clock, so this machine's matters only at the lease's upper limit."""
    capped = renewed.expires_at >= renewed.max_expires_at
    now = datetime.now(timezone.utc) if capped else renewed.expires_at - renewed.ttl
    return (now - renewed.created_at).total_seconds()


class Acquisition:
    def __init__(self, api: Api, pool: str, options: AcquireOptions) -> None:
        self._api = api
        self._path = f"{pool_path(pool)}/leases"
        self._fields = acquire_fields(options)
        self._named = bool(options.get("key"))
        self._key = options.get("key") or str(uuid.uuid4())
        wait = options.get("wait")
        self._wait = DEFAULT_WAIT if wait is None else seconds("wait", wait)
        self._began = 0.0
        self._in_doubt = False
        self._lease: Lease | None = None

    async def run(self) -> Lease:
        self._began, left = time.monotonic(), self._wait
        patience = Patience(self._api.config.retry_for)
        while True:
            sent, doubted = time.monotonic(), self._in_doubt
            # It stays so if this attempt is cancelled.
            self._in_doubt = True
            try:
                lease = await self._api.attempt(
                    read_lease, "POST", self._path, {**self._fields, "key": self._key, "wait": left}, left + SLACK
                )
            except WarmpodError as error:
                self._in_doubt = doubted or may_have_granted(error)
                # A call that stood in the queue before its replica stopped was not failing all that time.
                if left > time.monotonic() - sent > self._api.config.retry_for:
                    patience.restore()
                await patience.bear(error)
                left = max(0.0, self._wait - (time.monotonic() - self._began))
            else:
                own = lease.created or not self._named or (doubted and await self._is_new(lease))
                self._lease = replace(lease, created=own)
                self._fields = {}
                return self._lease

    async def undo(self) -> None:
        """Releases the lease that this made or may have made, for a caller who will never see it."""
        self._fields = {}
        why = "no reply in time"
        with anyio.move_on_after(UNDO_DEADLINE):
            try:
                lease = self._lease or (await self._search() if self._in_doubt else None)
                if lease and lease.created:
                    await self._api.release(lease.id, discard=False)
                return
            except WarmpodError as error:
                why = str(error)
        log.warning("an unfinished acquire may have left a lease, which will expire: %s", why)

    async def _search(self) -> Lease | None:
        lease = await self._look_up()
        if self._named:
            # There is no second look, which might find the lease of the caller's next try.
            return lease and replace(lease, created=await self._is_new(lease))
        if lease is None:
            await anyio.sleep(LATE_COMMIT)
            lease = await self._look_up()
        return lease and replace(lease, created=True)

    async def _look_up(self) -> Lease | None:
        """The key's lease. Unlike a list, this waits for one whose hook is still running."""
        fields = {"key": self._key, "wait": 0, "labels": NEVER_GRANTED}
        try:
            return await self._api.attempt(read_lease, "POST", self._path, fields)
        except InvalidArgument:
            return None

    async def _is_new(self, lease: Lease) -> bool:
        """Whether a lease that the key found is younger than this acquire, so that a lost attempt made it."""
        patience = Patience(self._api.config.retry_for)
        while True:
            sent = time.monotonic()
            try:
                renewed = await self._api.attempt(read_lease, "POST", f"{lease_path(lease.id)}/renew", {})
                return age_at_renewal(renewed) < (sent + time.monotonic()) / 2 - self._began
            except LeaseEnded:
                return False
            except WarmpodError as error:
                await patience.bear(error)
