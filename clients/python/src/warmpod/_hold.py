"""Leases for the length of a `with` block."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, NoReturn

import httpx

from ._acquisition import Acquisition
from ._agent import commands
from ._agent.arguments import Command, RunOptions, StartOptions
from ._agent.connection import Agent
from ._agent.files import AsyncFiles
from ._agent.process import AsyncProcess
from ._held_lease import HeldLease
from ._keeper import Keeper
from ._options import Duration
from ._per_loop import PerLoop
from ._pod_transport import PodTransport
from ._pool import TIMEOUT
from ._renewal import name_leases
from ._tasks import see_through
from .agent_models import CommandResult, ProcessInfo
from .errors import PodFailed, PodLost, WarmpodError
from .models import Lease, LeaseState, Notice

if TYPE_CHECKING:
    from typing_extensions import Unpack

log = logging.getLogger("warmpod")


class Tenure:
    """One lease of a block, for both kinds of client."""

    def __init__(self, keeper: Keeper, held: HeldLease) -> None:
        self.held = held
        self.transport = PodTransport(held)
        self.agent = Agent(held)
        self.detached = False
        self._keeper = keeper

    async def release(self, discard: bool) -> Lease:
        if self.held.is_inherited:
            self.held.let_go()
        else:
            await self._keeper.drop([self.held])
        return self.held.learn(await self.held.api.release(self.held.lease.id, discard))

    async def report(self, message: str) -> Lease:
        self.held.check()
        return self.held.learn(await self.held.api.on_lease("POST", self.held.lease.id, "/report", message=message))


class Block:
    """A lease or a batch, from its acquire to its release."""

    def __init__(self, keepers: PerLoop[Keeper], acquisition: Acquisition) -> None:
        self._keepers = keepers
        self._process = os.getpid()
        self._acquisition = acquisition
        self._tenures: list[Tenure] = []

    @property
    def is_inherited(self) -> bool:
        """A child that was forked inside the block leaves the leases to its parent."""
        return os.getpid() != self._process

    async def open(self) -> list[Tenure]:
        keeper = self._keepers.get()
        kept = keeper.keep(await self._acquisition.run(), watch=not self._acquisition.is_batch)
        self._tenures = [Tenure(keeper, held) for held in kept]
        return self._tenures

    async def close(self, error: BaseException | None) -> None:
        """`error` is what ended the block. It passes unchanged, unless a pod's loss explains it."""
        if self.is_inherited:
            return
        if not self._tenures:
            return await see_through(self._acquisition.undo)
        kept = [tenure.held for tenure in self._tenures if not tenure.held.is_let_go]
        await see_through(self.let_go)
        is_broken_connection = isinstance(error, ConnectionError | httpx.TransportError | PodFailed)
        for held in kept:
            lost = held.lease.state not in (LeaseState.ACTIVE, LeaseState.RELEASED)
            if lost and (is_broken_connection or not (error or held.loss_raised)):
                raise PodLost(held.lease) from error

    async def let_go(self) -> None:
        keeper = self._keepers.get()
        await keeper.drop([tenure.held for tenure in self._tenures])
        for tenure in self._tenures:
            await tenure.transport.aclose()
            await tenure.agent.aclose()
        attached = (tenure.held for tenure in self._tenures if not tenure.detached)
        own = [held for held in attached if held.lease.active and held.lease.created]
        failures: list[tuple[Lease, WarmpodError]] = []
        for held, result in zip(own, await keeper.api.release_each([held.lease for held in own]), strict=True):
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
    def _held(self) -> HeldLease:
        return self._tenure.held

    @property
    def lease(self) -> Lease:
        """The latest that is known of the lease."""
        return self._held.lease

    @property
    def name(self) -> str:
        """The pod's name."""
        return self._tenure.held.lease.pod.name

    @property
    def address(self) -> str:
        """The pod's host:port. Raises like `check`. Call a recycled pod with `http` instead."""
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
    def time_left(self) -> timedelta:
        """Until the lease ends at its pool's `maxDuration`, by the server's clock. It is zero once the hold is over."""
        held = self._held
        return timedelta(seconds=held.expiry.time_left(held.lease, time.monotonic()) if held.is_held else 0)

    @property
    def renewal_error(self) -> WarmpodError | None:
        """Why the last renewal failed, if it did. It is being tried again."""
        return self._tenure.held.renewal_error

    def check(self) -> None:
        """Raises PodLost if the lease has ended, and LeaseEnded after `release` or the block."""
        self._held.check()

    def detach(self) -> Lease:
        """Keeps the lease when the block ends. It then lasts for its ttl, unless somebody renews it."""
        self.check()
        self._tenure.detached = True
        return self.lease

    def __repr__(self) -> str:
        lease = self._tenure.held.lease
        return f"<{type(self).__name__} of pod {self.name}: lease {lease.id}, {lease.state}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a hold cannot be copied or sent to another process; send its `lease` or its `address`")


class AsyncHold(BaseHold):
    """A pod whose lease is being renewed. `AsyncClient.lease` and `lease_many` make it."""

    # Not a cached_property: before Python 3.12 that has one lock for all instances, which a fork may copy while held.
    _http: httpx.AsyncClient | None = None

    @property
    def http(self) -> httpx.AsyncClient:
        """A client whose base URL is the pod. A request raises PodLost once the lease has ended, also midway."""
        if self._http is None:
            inner = self._tenure.transport
            self._http = httpx.AsyncClient(base_url=inner.base_url, transport=inner, timeout=TIMEOUT, trust_env=False)
        return self._http

    @property
    def files(self) -> AsyncFiles:
        """The pod's files. Like the calls on commands, it needs a pool with an agent."""
        return AsyncFiles(self._tenure.agent)

    async def run(self, command: Command, **options: Unpack[RunOptions]) -> CommandResult:
        """Runs a command to its end. A timeout, too much output or an interruption kills it."""
        return await commands.run(self._tenure.agent, command, options)

    async def start(self, command: Command, *, stdin: bool = False, **options: Unpack[StartOptions]) -> AsyncProcess:
        """Starts a command in the background. `stdin` keeps its input open for `write`."""
        return await commands.start(self._tenure.agent, command, stdin, options)

    async def attach(self, pid: int) -> AsyncProcess:
        """Follows a running command from now on, such as one that an earlier block started."""
        return await commands.attach(self._tenure.agent, pid)

    async def processes(self) -> list[ProcessInfo]:
        """The running commands that the agent has started."""
        return await commands.running(self._tenure.agent)

    async def url(self, port: int, *, ttl: Duration | None = None) -> str:
        """A secret URL at which any browser reaches that port, for an hour unless `ttl` is set. Needs the gateway."""
        return await self._tenure.agent.preview(port, ttl)

    async def release(self) -> Lease:
        """Ends the lease now, whoever created it."""
        return await self._tenure.release(discard=False)

    async def discard(self) -> Lease:
        """Ends the lease now, and has a shared or recycled pod replaced."""
        return await self._tenure.release(discard=True)

    async def report(self, message: str = "") -> Lease:
        """Says that the pod did not answer."""
        return await self._tenure.report(message)
