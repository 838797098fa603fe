"""Leases for the length of a `with` block."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from functools import cached_property

import anyio
import httpx

from ._acquisition import Acquisition
from ._held_lease import HeldLease
from ._keeper import Keeper
from ._pod_transport import TIMEOUT, PodTransport
from ._renewal import name_leases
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
    """One lease of a block, for both kinds of client."""

    def __init__(self, keeper: Keeper, held: HeldLease) -> None:
        self.held = held
        self.transport = PodTransport(held)
        self.detached = False
        self._keeper = keeper

    async def release(self, discard: bool) -> Lease:
        await self._keeper.drop([self.held])
        return self.held.learn(await self.held.api.release(self.held.lease.id, discard))

    async def report(self, message: str) -> Lease:
        self.held.check()
        return self.held.learn(await self.held.api.on_lease("POST", self.held.lease.id, "/report", message=message))


class Block:
    """A lease or a batch, from its acquire to its release."""

    def __init__(self, keeper: Keeper, acquisition: Acquisition) -> None:
        self._keeper = keeper
        self._acquisition = acquisition
        self._tenures: list[Tenure] = []

    async def open(self) -> list[Tenure]:
        kept = self._keeper.keep(await self._acquisition.run(), watch=not self._acquisition.is_batch)
        self._tenures = [Tenure(self._keeper, held) for held in kept]
        return self._tenures

    async def close(self, error: BaseException | None) -> None:
        """`error` is what ended the block. It passes unchanged, unless a pod's loss explains it."""
        if not self._tenures:
            return await see_through(self._acquisition.undo())
        kept = [tenure.held for tenure in self._tenures if not tenure.held.is_let_go]
        await see_through(self._let_go())
        is_broken_connection = isinstance(error, ConnectionError | httpx.TransportError)
        for held in kept:
            lost = held.lease.state not in (LeaseState.ACTIVE, LeaseState.RELEASED)
            if lost and (is_broken_connection or not (error or held.loss_raised)):
                raise PodLost(held.lease) from error

    async def _let_go(self) -> None:
        await self._keeper.drop([tenure.held for tenure in self._tenures])
        for tenure in self._tenures:
            await tenure.transport.aclose()
        attached = (tenure.held for tenure in self._tenures if not tenure.detached)
        own = [held for held in attached if held.lease.active and held.lease.created]
        failures: list[tuple[Lease, WarmpodError]] = []
        for held, result in zip(own, await self._keeper.api.release_each([held.lease for held in own]), strict=True):
            if isinstance(result, WarmpodError):
                failures.append((held.lease, result))
            else:
                held.learn(result)
        if failures:
            # The block's work is done, and an error now would hide its outcome.
            names = name_leases([lease for lease, _ in failures])
            log.warning("cannot release %s, which will expire: %s", names, failures[0][1])


class BaseHold:
    """What needs no call."""

    def __init__(self, tenure: Tenure) -> None:
        self._tenure = tenure

    @property
    def lease(self) -> Lease:
        """The latest that is known of the lease."""
        return self._tenure.held.lease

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
        return self._tenure.held.renewal_error

    def check(self) -> None:
        """Raises PodLost if the lease has ended, and LeaseEnded after `release` or the block."""
        self._tenure.held.check()

    def detach(self) -> Lease:
        """Keeps the lease when the block ends. It then lasts for its ttl, unless somebody renews it."""
        self.check()
        self._tenure.detached = True
        return self.lease

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of pod {self.name}: lease {self.lease.id}, {self.lease.state}>"


class AsyncHold(BaseHold):
    """A pod whose lease is being renewed. `AsyncClient.lease` and `lease_many` make it."""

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
