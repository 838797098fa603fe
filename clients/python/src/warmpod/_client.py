"""The synchronous client. It waits for the asynchronous one, which runs in the background."""

from __future__ import annotations

import asyncio
import atexit
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import httpx

from ._acquisition import Acquisition
from ._agent import commands
from ._agent.arguments import Command, RunOptions, StartOptions
from ._agent.files import AsyncFiles
from ._agent.sync import Files, Process
from ._api import PAGE_SIZE
from ._async_client import AsyncClient
from ._background import BlockingTransport, iterate, run, tidy
from ._config import ClientOptions
from ._held_lease import HeldLease
from ._hold import BaseHold, Block
from ._options import AcquireOptions, Duration, batch_fields, id_list
from ._pool import TIMEOUT
from ._tasks import see_through
from .agent_models import CommandResult, ProcessInfo
from .errors import WarmpodError
from .models import Event, Lease, Pod, Pool

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

_open_blocks: set[Block] = set()


class Hold(BaseHold):
    """A pod whose lease is being renewed. `Client.lease` and `lease_many` make it."""

    @property
    def _held(self) -> HeldLease:
        if self._tenure.held.is_stale:
            run(self._tenure.held.refresh())
        return self._tenure.held

    _http: httpx.Client | None = None

    @property
    def http(self) -> httpx.Client:
        """A client whose base URL is the pod. A request raises PodLost once the lease has ended, also midway."""
        if self._http is None:
            inner = self._tenure.transport
            transport = BlockingTransport(inner)
            self._http = httpx.Client(base_url=inner.base_url, transport=transport, timeout=TIMEOUT, trust_env=False)
        return self._http

    @property
    def files(self) -> Files:
        """The pod's files. Like the calls on commands, it needs a pool with an agent."""
        return Files(AsyncFiles(self._tenure.agent))

    def run(self, command: Command, **options: Unpack[RunOptions]) -> CommandResult:
        """Runs a command to its end. A timeout, too much output or an interruption kills it."""
        return run(commands.run(self._tenure.agent, command, options))

    def start(self, command: Command, *, stdin: bool = False, **options: Unpack[StartOptions]) -> Process:
        """Starts a command in the background. `stdin` keeps its input open for `write`."""
        return Process(run(commands.start(self._tenure.agent, command, stdin, options)))

    def attach(self, pid: int) -> Process:
        """Follows a running command from now on, such as one that an earlier block started."""
        return Process(run(commands.attach(self._tenure.agent, pid)))

    def processes(self) -> list[ProcessInfo]:
        """The running commands that the agent has started."""
        return run(commands.running(self._tenure.agent))

    def url(self, port: int, *, ttl: Duration | None = None) -> str:
        """A secret URL at which any browser reaches that port, for an hour unless `ttl` is set. Needs the gateway."""
        return run(self._tenure.agent.preview(port, ttl))

    def release(self) -> Lease:
        """Ends the lease now, whoever created it."""
        return run(self._tenure.release(discard=False))

    def discard(self) -> Lease:
        """Ends the lease now, and has a shared or recycled pod replaced."""
        return run(self._tenure.release(discard=True))

    def report(self, message: str = "") -> Lease:
        """Says that the pod did not answer."""
        return run(self._tenure.report(message))


class Client:
    """Calls warmpod in one namespace, from any thread. What is not given is found in the environment."""

    def __init__(self, url: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._inner = AsyncClient(url, **options)

    @property
    def url(self) -> str:
        return self._inner.url

    @property
    def namespace(self) -> str:
        return self._inner.namespace

    @contextmanager
    def lease(self, pool: str, **options: Unpack[AcquireOptions]) -> Iterator[Hold]:
        """Leases a pod and renews the lease during the block. Then releases it, if this call created it."""
        with self._holding(Acquisition(self._inner._api, pool, options)) as (hold,):
            yield hold

    @contextmanager
    def lease_many(
        self, pool: str, count: int, *, min: int | None = None, **options: Unpack[AcquireOptions]
    ) -> Iterator[list[Hold]]:
        """Leases pods as `acquire_many` does, and holds each as `lease` does."""
        with self._holding(Acquisition(self._inner._api, pool, options, batch_fields(count, min))) as holds:
            yield holds

    def acquire(self, pool: str, **options: Unpack[AcquireOptions]) -> Lease:
        """Leases a pod that has just answered. Renewing and releasing are left to the caller."""
        return _acquire(Acquisition(self._inner._api, pool, options))[0]

    def acquire_many(
        self, pool: str, count: int, *, min: int | None = None, **options: Unpack[AcquireOptions]
    ) -> list[Lease]:
        """Leases at least `min` pods or none, and as many more up to `count` as are free. A key names the batch."""
        return _acquire(Acquisition(self._inner._api, pool, options, batch_fields(count, min)))

    def renew(self, lease_id: str, ttl: Duration | None = None) -> Lease:
        """Moves the expiry to now plus the ttl. A given `ttl` replaces the lease's."""
        return run(self._inner.renew(lease_id, ttl))

    def release(self, lease_id: str) -> Lease:
        """Ends the lease, and with it a single-use pod. Repeating it changes nothing."""
        return run(self._inner.release(lease_id))

    def discard(self, lease_id: str) -> Lease:
        """Releases the lease, and has a shared or recycled pod replaced."""
        return run(self._inner.discard(lease_id))

    def renew_many(self, lease_ids: Iterable[str], ttl: Duration | None = None) -> list[Lease | WarmpodError]:
        """Gives for each ID, in their order, the lease or the error that `renew` would raise."""
        return run(self._inner.renew_many(id_list(lease_ids), ttl))

    def release_many(self, lease_ids: Iterable[str]) -> list[Lease | WarmpodError]:
        """Gives for each ID, in their order, the lease or the error that `release` would raise."""
        return run(self._inner.release_many(id_list(lease_ids)))

    def discard_many(self, lease_ids: Iterable[str]) -> list[Lease | WarmpodError]:
        """Releases the leases, and has their shared pods replaced."""
        return run(self._inner.discard_many(id_list(lease_ids)))

    def report(self, lease_id: str, message: str = "") -> Lease:
        """Says that the lease's pod did not answer."""
        return run(self._inner.report(lease_id, message))

    def get(self, lease_id: str) -> Lease:
        return run(self._inner.get(lease_id))

    def watch(self, lease_id: str) -> Generator[Lease, None, None]:
        """The lease now and after each change, until it ends. A broken connection is made again."""
        return iterate(self._inner.watch(lease_id))

    def pools(self, *, page_size: int = PAGE_SIZE) -> Iterator[Pool]:
        return iterate(self._inner.pools(page_size=page_size))

    def pods(self, pool: str | None = None, *, all: bool = False, page_size: int = PAGE_SIZE) -> Iterator[Pod]:
        """`all` includes the pods that are gone."""
        return iterate(self._inner.pods(pool, all=all, page_size=page_size))

    def leases(
        self,
        pool: str | None = None,
        *,
        key: str | None = None,
        holder: str | None = None,
        label_selector: str | None = None,
        all: bool = False,
        page_size: int = PAGE_SIZE,
    ) -> Iterator[Lease]:
        """Those that pass every filter that is given. `all` includes the leases that have ended."""
        return iterate(
            self._inner.leases(
                pool, key=key, holder=holder, label_selector=label_selector, all=all, page_size=page_size
            )
        )

    def events(
        self, pool: str | None = None, *, pod: str | None = None, after: int = 0, page_size: int = PAGE_SIZE
    ) -> Iterator[Event]:
        """The history of a pool's pods or of one pod, oldest first, from the event after the ID `after`."""
        return iterate(self._inner.events(pool, pod=pod, after=after, page_size=page_size))

    def close(self) -> None:
        """Closes the connections. A `lease` block that is still open makes new ones."""
        tidy(self._inner.aclose())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r}, namespace={self.namespace!r})"

    @contextmanager
    def _holding(self, acquisition: Acquisition) -> Iterator[list[Hold]]:
        block, ending = Block(self._inner._keepers, acquisition), None
        try:
            holds = [Hold(tenure) for tenure in run(block.open())]
            _open_blocks.add(block)
            yield holds
        except BaseException as error:
            ending = error
            raise
        finally:
            try:
                if not block.is_inherited:
                    tidy(block.close(ending))
            finally:
                _open_blocks.discard(block)


@atexit.register
def _release_open_blocks() -> None:
    """Such as those of daemon threads, which the interpreter stops without leaving their blocks."""

    async def release(blocks: list[Block]) -> None:
        await asyncio.gather(*(block.let_go() for block in blocks))

    if own := [block for block in _open_blocks.copy() if not block.is_inherited]:
        run(release(own))


def _acquire(acquisition: Acquisition) -> list[Lease]:
    try:
        return run(acquisition.run())
    except BaseException:
        run(see_through(acquisition.undo))
        raise
