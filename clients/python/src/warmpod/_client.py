"""The synchronous client. It waits for the asynchronous one, which runs in the background."""

from __future__ import annotations

import copy
import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

import httpx

from ._acquisition import Acquisition
from ._api import Api
from ._async_client import PAGE_SIZE, AsyncClient
from ._background import BlockingTransport, iterate, run, tidy
from ._config import ClientOptions
from ._hold import BaseHold, Tenure, see_through
from ._options import AcquireOptions, Duration
from ._pod_transport import TIMEOUT
from .models import Event, Lease, Pod, Pool

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Hold(BaseHold):
    """A pod whose lease is being renewed. `Client.lease` makes it."""

    @cached_property
    def http(self) -> httpx.Client:
        """A client whose base URL is the pod. A request raises PodLost once the lease has ended, also midway."""
        inner = self._tenure.transport
        transport = BlockingTransport(inner)
        return httpx.Client(base_url=inner.base_url, transport=transport, timeout=TIMEOUT, trust_env=False)

    def release(self) -> Lease:
        """Ends the lease now, whoever created it."""
        return run(self._tenure.release(discard=False))

    def discard(self) -> Lease:
        """Ends the lease now, and has a shared pod replaced."""
        return run(self._tenure.release(discard=True))

    def report(self, message: str = "") -> Lease:
        """Says that the pod did not answer."""
        return run(self._tenure.report(message))


class Client:
    """Calls warmpod in one namespace, from any thread. What is not given is found in the environment."""

    def __init__(self, url: str | None = None, **options: Unpack[ClientOptions]) -> None:
        self._first = AsyncClient(url, **options)
        self._by_process = {os.getpid(): self._first}

    @property
    def _inner(self) -> AsyncClient:
        """A forked child must not use its parent's connections."""
        if os.getpid() not in self._by_process:
            inner = copy.copy(self._first)
            inner._api = Api(self._first._api.config)
            self._by_process.setdefault(os.getpid(), inner)
        return self._by_process[os.getpid()]

    @property
    def url(self) -> str:
        return self._first.url

    @property
    def namespace(self) -> str:
        return self._first.namespace

    @contextmanager
    def lease(self, pool: str, **options: Unpack[AcquireOptions]) -> Iterator[Hold]:
        """Leases a pod and renews the lease during the block. Then releases it, if this call created it."""
        tenure, process = Tenure(self._inner._api, pool, options), os.getpid()
        ending = None
        try:
            run(tenure.open())
            yield Hold(tenure)
        except BaseException as error:
            ending = error
            raise
        finally:
            # A child that was forked inside the block leaves the lease to its parent.
            if os.getpid() == process:
                tidy(tenure.close(ending))

    def acquire(self, pool: str, **options: Unpack[AcquireOptions]) -> Lease:
        """Leases a pod that has just answered. Renewing and releasing are left to the caller."""
        acquisition = Acquisition(self._inner._api, pool, options)
        try:
            return run(acquisition.run())
        except BaseException:
            run(see_through(acquisition.undo()))
            raise

    def renew(self, lease_id: str, ttl: Duration | None = None) -> Lease:
        """Moves the expiry to now plus the ttl. A given `ttl` replaces the lease's."""
        return run(self._inner.renew(lease_id, ttl))

    def release(self, lease_id: str) -> Lease:
        """Ends the lease, and with it a single-use pod. Repeating it changes nothing."""
        return run(self._inner.release(lease_id))

    def discard(self, lease_id: str) -> Lease:
        """Releases the lease, and has a shared pod replaced."""
        return run(self._inner.discard(lease_id))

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

    def leases(self, pool: str | None = None, *, all: bool = False, page_size: int = PAGE_SIZE) -> Iterator[Lease]:
        """`all` includes the leases that have ended."""
        return iterate(self._inner.leases(pool, all=all, page_size=page_size))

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
