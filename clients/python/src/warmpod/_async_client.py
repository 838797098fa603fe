"""The client for asyncio."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from ._acquisition import Acquisition
from ._api import PAGE_SIZE, Api, pool_path
from ._config import ClientOptions, resolve
from ._hold import AsyncHold, Block
from ._keeper import Keeper
from ._options import AcquireOptions, Duration, batch_fields, seconds, segment
from ._per_loop import PerLoop
from ._tasks import see_through
from .errors import InvalidArgument, WarmpodError
from .models import Event, Lease, Pod, Pool

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class AsyncClient:
    """Calls warmpod in one namespace, from any asyncio loop. What is not given is found in the environment."""

    def __init__(self, url: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._api = Api(resolve(url, options))
        self._keepers = PerLoop(partial(Keeper, self._api))

    @property
    def url(self) -> str:
        return self._api.config.url

    @property
    def namespace(self) -> str:
        return self._api.config.namespace

    @asynccontextmanager
    async def lease(self, pool: str, **options: Unpack[AcquireOptions]) -> AsyncIterator[AsyncHold]:
        """Leases a pod and renews the lease during the block. Then releases it, if this call created it."""
        async with self._holding(Acquisition(self._api, pool, options)) as (hold,):
            yield hold

    @asynccontextmanager
    async def lease_many(
        self, pool: str, count: int, *, min: int | None = None, **options: Unpack[AcquireOptions]
    ) -> AsyncIterator[list[AsyncHold]]:
        """Leases pods as `acquire_many` does, and holds each as `lease` does."""
        async with self._holding(Acquisition(self._api, pool, options, batch_fields(count, min))) as holds:
            yield holds

    async def acquire(self, pool: str, **options: Unpack[AcquireOptions]) -> Lease:
        """Leases a pod that has just answered. Renewing and releasing are left to the caller."""
        return (await _acquire(Acquisition(self._api, pool, options)))[0]

    async def acquire_many(
        self, pool: str, count: int, *, min: int | None = None, **options: Unpack[AcquireOptions]
    ) -> list[Lease]:
        """Leases at least `min` pods or none, and as many more up to `count` as are free. A key names the batch."""
        return await _acquire(Acquisition(self._api, pool, options, batch_fields(count, min)))

    async def renew(self, lease_id: str, ttl: Duration | None = None) -> Lease:
        """Moves the expiry to now plus the ttl. A given `ttl` replaces the lease's."""
        return await self._api.on_lease("POST", lease_id, "/renew", **_ttl_field(ttl))

    async def release(self, lease_id: str) -> Lease:
        """Ends the lease, and with it a single-use pod. Repeating it changes nothing."""
        return await self._api.release(lease_id, discard=False)

    async def discard(self, lease_id: str) -> Lease:
        """Releases the lease, and has a shared or recycled pod replaced."""
        return await self._api.release(lease_id, discard=True)

    async def renew_many(self, lease_ids: Iterable[str], ttl: Duration | None = None) -> list[Lease | WarmpodError]:
        """Gives for each ID, in their order, the lease or the error that `renew` would raise."""
        return await self._api.on_leases("renew", lease_ids, **_ttl_field(ttl))

    async def release_many(self, lease_ids: Iterable[str]) -> list[Lease | WarmpodError]:
        """Gives for each ID, in their order, the lease or the error that `release` would raise."""
        return await self._api.on_leases("release", lease_ids)

    async def discard_many(self, lease_ids: Iterable[str]) -> list[Lease | WarmpodError]:
        """Releases the leases, and has their shared pods replaced."""
        return await self._api.on_leases("release", lease_ids, discard=True)

    async def report(self, lease_id: str, message: str = "") -> Lease:
        """Says that the lease's pod did not answer."""
        return await self._api.on_lease("POST", lease_id, "/report", message=message)

    async def get(self, lease_id: str) -> Lease:
        return await self._api.on_lease("GET", lease_id)

    def watch(self, lease_id: str) -> AsyncGenerator[Lease, None]:
        """The lease now and after each change, until it ends. A broken connection is made again."""
        return self._api.watch(lease_id)

    def pools(self, *, page_size: int = PAGE_SIZE) -> AsyncGenerator[Pool, None]:
        return self._api.items(Pool, "/pools", pageSize=page_size)

    def pods(
        self, pool: str | None = None, *, all: bool = False, page_size: int = PAGE_SIZE
    ) -> AsyncGenerator[Pod, None]:
        """`all` includes the pods that are gone."""
        return self._api.items(Pod, f"{_within(pool)}/pods", all=bool(all), pageSize=page_size)

    def leases(
        self,
        pool: str | None = None,
        *,
        key: str | None = None,
        holder: str | None = None,
        label_selector: str | None = None,
        all: bool = False,
        page_size: int = PAGE_SIZE,
    ) -> AsyncGenerator[Lease, None]:
        """Those that pass every filter that is given. `all` includes the leases that have ended."""
        # To the server an empty filter is none, and whoever releases what a key finds must not get every lease.
        if key == "" or any(text is not None and not text.strip() for text in (holder, label_selector)):
            raise InvalidArgument("a key, a holder or a label selector to look for cannot be empty")
        filters = {"key": key, "holder": holder, "labelSelector": label_selector}
        given = {name: value for name, value in filters.items() if value is not None}
        return self._api.items(Lease, f"{_within(pool)}/leases", all=bool(all), pageSize=page_size, **given)

    def events(
        self, pool: str | None = None, *, pod: str | None = None, after: int = 0, page_size: int = PAGE_SIZE
    ) -> AsyncGenerator[Event, None]:
        """The history of a pool's pods or of one pod, oldest first, from the event after the ID `after`."""
        if pod is not None and pool is not None:
            raise InvalidArgument("give a pool or a pod, not both")
        within = _within(pool) if pod is None else "/pods/" + segment("a pod's name", pod)
        return self._api.items(Event, f"{within}/events", pageToken=after, pageSize=page_size)

    async def aclose(self) -> None:
        """Closes this loop's connections. A `lease` block that is still open makes new ones."""
        await see_through(self._api.aclose)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"AsyncClient({self.url!r}, namespace={self.namespace!r})"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a client cannot be copied or sent to another process; make a new one there")

    @asynccontextmanager
    async def _holding(self, acquisition: Acquisition) -> AsyncIterator[list[AsyncHold]]:
        block = Block(self._keepers, acquisition)
        try:
            yield [AsyncHold(tenure) for tenure in await block.open()]
        except BaseException as error:
            await block.close(error)
            raise
        await block.close(None)


async def _acquire(acquisition: Acquisition) -> list[Lease]:
    try:
        return await acquisition.run()
    except BaseException:
        await see_through(acquisition.undo)
        raise


def _ttl_field(ttl: Duration | None) -> dict[str, float]:
    return {} if ttl is None else {"ttl": seconds("ttl", ttl)}


def _within(pool: str | None) -> str:
    return "" if pool is None else pool_path(pool)
