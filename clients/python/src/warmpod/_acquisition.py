"""One acquire, of a lease or a batch: its retries, whether the leases are its own, and taking them back."""

from __future__ import annotations

import logging
import time
import uuid
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

import anyio

from ._api import PAGE_SIZE, Api, Patience, lease_path, pool_path, read_lease
from ._options import AcquireOptions, acquire_fields, seconds
from .errors import (
    CallerAtMax,
    Internal,
    InvalidArgument,
    LeaseEnded,
    MetadataPending,
    PoolAtMax,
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
    def __init__(self, api: Api, pool: str, options: AcquireOptions, batch: Mapping[str, object] | None = None) -> None:
        """`batch` has a batch's own fields."""
        self.is_batch = batch is not None
        self._api = api
        self._path = f"{pool_path(pool)}/leases"
        self._acquire_path = f"{self._path}/batch" if self.is_batch else self._path
        self._fields = {**acquire_fields(options), **(batch or {})}
        self._named = bool(options.get("key"))
        self._key = options.get("key") or str(uuid.uuid4())
        wait = options.get("wait")
        self._wait = DEFAULT_WAIT if wait is None else seconds("wait", wait)
        self._began = 0.0
        self._in_doubt = False
        self._leases: list[Lease] = []

    async def run(self) -> list[Lease]:
        self._began, left = time.monotonic(), self._wait
        patience = Patience(self._api.config.retry_for)
        while True:
            sent, doubted = time.monotonic(), self._in_doubt
            # It stays so if this attempt is cancelled.
            self._in_doubt = True
            try:
                fields = {**self._fields, "key": self._key, "wait": left}
                leases = await self._api.attempt(self._read, "POST", self._acquire_path, fields, left + SLACK)
            except WarmpodError as error:
                self._in_doubt = doubted or may_have_granted(error)
                # A call that stood in the queue before its replica stopped was not failing all that time.
                if left > time.monotonic() - sent > self._api.config.retry_for:
                    patience.restore()
                await patience.bear(error)
                left = max(0.0, self._wait - (time.monotonic() - self._began))
            else:
                own = leases[0].created or not self._named or (doubted and await self._is_new(leases[0]))
                self._leases = [replace(lease, created=own) for lease in leases]
                self._fields = {}
                return self._leases

    async def undo(self) -> None:
        """Releases the leases that this made or may have made, for a caller who will never see them."""
        self._fields = {}
        why = "no reply in time"
        with anyio.move_on_after(UNDO_DEADLINE):
            try:
                leases = self._leases or (await self._search() if self._in_doubt else [])
                for result in await self._api.release_each([lease for lease in leases if lease.created]):
                    if isinstance(result, WarmpodError):
                        raise result
                return
            except WarmpodError as error:
                why = str(error)
        log.warning("an unfinished acquire may have left a lease, which will expire: %s", why)

    def _read(self, body: Any) -> list[Lease]:
        first, *others = body["leases"] if self.is_batch else [body]
        return [read_lease(lease) for lease in (first, *others)]

    async def _search(self) -> list[Lease]:
        """The key's leases. Under a key that the caller named, they may be an earlier call's."""
        if self._named:
            # A list would have other identities' leases of that key too, and a second look the caller's next try.
            leases = await self._await_hooks()
        else:
            leases = [lease async for lease in self._api.items(Lease, self._path, key=self._key, pageSize=PAGE_SIZE)]
            if not leases:
                await anyio.sleep(LATE_COMMIT)
                leases = await self._await_hooks()
        own = bool(leases) and (not self._named or await self._is_new(leases[0]))
        return [replace(lease, created=own) for lease in leases]

    async def _await_hooks(self) -> list[Lease]:
        """The key's leases. A list leaves out those whose hook is still running, and only an acquire waits for them."""
        fields = {"key": self._key, "wait": 0, "labels": NEVER_GRANTED, **({"count": 1} if self.is_batch else {})}
        try:
            return await self._api.attempt(self._read, "POST", self._acquire_path, fields)
        except (InvalidArgument, PoolAtMax, CallerAtMax):
            return []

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
