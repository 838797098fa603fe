"""The client for asyncio."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from ._acquisition import Acquisition
from ._api import Api, pool_path
from ._config import ClientOptions, resolve
from ._hold import AsyncHold, Tenure, see_through
from ._options import AcquireOptions, Duration, seconds, segment
from .errors import InvalidArgument
from .models import Event, Lease, Pod, Pool

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

PAGE_SIZE = 1000


class AsyncClient:
    """Calls warmpod in one namespace, from one event loop. What is not given is found in the environment."""

    def __init__(self, url: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._api = Api(resolve(url, options))

    @property
    def url(self) -> str:
        return self._api.config.url

    @property
    def namespace(self) -> str:
        return self._api.config.namespace

    @asynccontextmanager
    async def lease(self, pool: str, **options: Unpack[AcquireOptions]) -> AsyncIterator[AsyncHold]:
        """Leases a pod and renews the lease during the block. Then releases it, if this call created it."""
        tenure = Tenure(self._api, pool, options)
        try:
            await tenure.open()
            yield AsyncHold(tenure)
        except BaseException as error:
            await tenure.close(error)
            raise
        await tenure.close(None)

    async def acquire(self, pool: str, **options: Unpack[AcquireOptions]) -> Lease:
        """Leases a pod that has just answered. Renewing and releasing are left to the caller."""
        acquisition = Acquisition(self._api, pool, options)
        try:
            return await acquisition.run()
        except BaseException:
            await see_through(acquisition.undo())
            raise

    async def renew(self, lease_id: str, ttl: Duration | None = None) -> Lease:
        """Moves the expiry to now plus the ttl. A given `ttl` replaces the lease's."""
        fields = {} if ttl is None else {"ttl": seconds("ttl", ttl)}
        return await self._api.on_lease("POST", lease_id, "/renew", **fields)

    async def release(self, lease_id: str) -> Lease:
        """Ends the lease, and with it a single-use pod. Repeating it changes nothing."""
        return await self._api.release(lease_id, discard=False)

    async def discard(self, lease_id: str) -> Lease:
        """Releases the lease, and has a shared pod replaced."""
        return await self._api.release(lease_id, discard=True)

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
        self, pool: str | None = None, *, all: bool = False, page_size: int = PAGE_SIZE
    ) -> AsyncGenerator[Lease, None]:
        """`all` includes the leases that have ended."""
        return self._api.items(Lease, f"{_within(pool)}/leases", all=bool(all), pageSize=page_size)

    def events(
        self, pool: str | None = None, *, pod: str | None = None, after: int = 0, page_size: int = PAGE_SIZE
    ) -> AsyncGenerator[Event, None]:
        """The history of a pool's pods or of one pod, oldest first, from the event after the ID `after`."""
        if pod is not None and pool is not None:
            raise InvalidArgument("give a pool or a pod, not both")
        within = _within(pool) if pod is None else "/pods/" + segment("a pod's name", pod)
        return self._api.items(Event, f"{within}/events", pageToken=after, pageSize=page_size)

    async def aclose(self) -> None:
        """Closes the connections. A `lease` block that is still open makes new ones."""
        await see_through(self._api.aclose())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def __repr__(self) -> str:
        return f"AsyncClient({self.url!r}, namespace={self.namespace!r})"


def _within(pool: str | None) -> str:
    return "" if pool is None else pool_path(pool)
