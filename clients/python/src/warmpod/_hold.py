"""A lease for the length of a `with` block."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from functools import cached_property

import anyio
import httpx

from ._acquisition import Acquisition
from ._api import Api
from ._keeper import Keeper
from ._options import AcquireOptions
from ._pod_transport import TIMEOUT, PodTransport
from .errors import PodLost, WarmpodError
from .models import Lease, LeaseState, Notice

log = logging.getLogger("warmpod")


async def see_through(work: Coroutine[None, None, None]) -> None:
    """Finishes bounded work however often the caller is cancelled meanwhile, and passes the cancellation on."""
    task = asyncio.create_task(work)
    cancellation = None
    with anyio.CancelScope(shield=True):
        while not task.done():
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
    if cancellation:
        raise cancellation
    task.result()


class Tenure:
    """A hold from its acquire to its release, for both kinds of client."""

    keeper: Keeper
    transport: PodTransport

    def __init__(self, api: Api, pool: str, options: AcquireOptions) -> None:
        self.detached = False
        self._api = api
        self._acquisition = Acquisition(api, pool, options)
        self._opened = False

    async def open(self) -> None:
        self.keeper = Keeper(self._api, await self._acquisition.run())
        self.transport = PodTransport(self.keeper)
        self._opened = True

    async def close(self, error: BaseException | None) -> None:
        """`error` is what ended the block. It passes unchanged, unless the pod's loss explains it."""
        if not self._opened:
            return await see_through(self._acquisition.undo())
        keeper = self.keeper
        held = not keeper.let_go
        await see_through(self._let_go())
        lost = held and keeper.lease.state not in (LeaseState.ACTIVE, LeaseState.RELEASED)
        if lost and (isinstance(error, ConnectionError | httpx.TransportError) or not (error or keeper.loss_raised)):
            raise PodLost(keeper.lease) from error

    async def release(self, discard: bool) -> Lease:
        await self.keeper.stop()
        return self.keeper.learn(await self._api.release(self.keeper.lease.id, discard))

    async def report(self, message: str) -> Lease:
        self.keeper.check()
        return self.keeper.learn(await self._api.on_lease("POST", self.keeper.lease.id, "/report", message=message))

    async def _let_go(self) -> None:
        await self.keeper.stop()
        await self.transport.aclose()
        lease = self.keeper.lease
        if lease.active and lease.created and not self.detached:
            try:
                await self.release(discard=False)
            except WarmpodError as error:
                # The block's work is done, and an error now would hide its outcome.
                log.warning("cannot release lease %s, which will expire: %s", lease.id, error)


class BaseHold:
    """What needs no call."""

    def __init__(self, tenure: Tenure) -> None:
        self._tenure = tenure

    @property
    def lease(self) -> Lease:
        """The latest that is known of the lease."""
        return self._tenure.keeper.lease

    @property
    def name(self) -> str:
        """The pod's name."""
        return self.lease.pod.name

    @property
    def address(self) -> str:
        """The pod's host:port. Raises like `check`."""
        self.check()
        return self.lease.address

    @property
    def endpoints(self) -> Mapping[str, str]:
        """host:port of each named container port. Raises like `check`."""
        self.check()
        return self.lease.endpoints

    @property
    def notices(self) -> tuple[Notice, ...]:
        return self.lease.notices

    @property
    def renewal_error(self) -> WarmpodError | None:
        """Why the last renewal failed, if it did. It is being tried again."""
        return self._tenure.keeper.renewal_error

    def check(self) -> None:
        """Raises PodLost if the lease has ended, and LeaseEnded after `release` or the block."""
        self._tenure.keeper.check()

    def detach(self) -> Lease:
        """Keeps the lease when the block ends. It then lasts for its ttl, unless somebody renews it."""
        self.check()
        self._tenure.detached = True
        return self.lease

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of pod {self.name}: lease {self.lease.id}, {self.lease.state}>"


class AsyncHold(BaseHold):
    """A pod whose lease is being renewed. `AsyncClient.lease` makes it."""

    @cached_property
    def http(self) -> httpx.AsyncClient:
        """A client whose base URL is the pod. A request raises PodLost once the lease has ended, also midway."""
        transport = self._tenure.transport
        return httpx.AsyncClient(base_url=transport.base_url, transport=transport, timeout=TIMEOUT, trust_env=False)

    async def release(self) -> Lease:
        """Ends the lease now, whoever created it."""
        return await self._tenure.release(discard=False)

    async def discard(self) -> Lease:
        """Ends the lease now, and has a shared pod replaced."""
        return await self._tenure.release(discard=True)

    async def report(self, message: str = "") -> Lease:
        """Says that the pod did not answer."""
        return await self._tenure.report(message)
