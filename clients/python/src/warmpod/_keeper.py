"""Keeps one lease alive, and knows the latest of it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace

import anyio

from ._api import DEADLINE, Api, lease_path, read_lease
from .errors import LeaseEnded, LeaseNotFound, PodLost, WarmpodError
from .models import Lease, LeaseState

log = logging.getLogger("warmpod")

AFTER_FAILURE = 0.5


class Keeper:
    def __init__(self, api: Api, lease: Lease) -> None:
        self.api = api
        self.lease = lease
        self.renewal_error: WarmpodError | None = None
        self.loss_raised = False
        self.let_go = False
        self._scopes: set[anyio.CancelScope] = set()
        self._tasks = [asyncio.create_task(self._until_over(job)) for job in (self._renew, self._follow)]

    def check(self) -> None:
        if self.let_go:
            raise LeaseEnded(f"lease {self.lease.id} is no longer held here")
        if not self.lease.active:
            self.loss_raised = True
            raise PodLost(self.lease)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Breaks off what runs inside as soon as the lease is over, with the error of `check`."""
        self.check()
        with self._while_held() as scope:
            yield
        if scope.cancelled_caught:
            self.check()

    def learn(self, lease: Lease) -> Lease:
        """Replies may overtake each other, but an ended lease stays ended."""
        if self.lease.active:
            self.lease = replace(lease, created=self.lease.created)
        if not self.lease.active:
            self._interrupt()
        return self.lease

    async def refresh(self) -> None:
        with suppress(WarmpodError):
            self.learn(await self.api.attempt(read_lease, "GET", lease_path(self.lease.id), {}, deadline=3))

    async def stop(self) -> None:
        self.let_go = True
        self._interrupt()
        await asyncio.wait(self._tasks)

    def _interrupt(self) -> None:
        for scope in self._scopes:
            scope.cancel()

    @contextmanager
    def _while_held(self) -> Iterator[anyio.CancelScope]:
        with anyio.CancelScope() as scope:
            self._scopes.add(scope)
            try:
                yield scope
            finally:
                self._scopes.discard(scope)

    async def _until_over(self, job: Callable[[], Coroutine[None, None, None]]) -> None:
        while self.lease.active and not self.let_go:
            with self._while_held():
                try:
                    await job()
                except Exception:
                    # Such as from the caller's traceparent function. It must not cost the lease.
                    log.exception("the upkeep of lease %s failed, and starts again", self.lease.id)
                await anyio.sleep(AFTER_FAILURE)

    async def _renew(self) -> None:
        # A lease that a key found may be about to expire, and a slow reply has used up some of a new one's time.
        pause = 0.0 if not self.lease.created else min(self._third(), 1.0)
        while True:
            await anyio.sleep(pause)
            try:
                self.learn(await self._renewed())
                self.renewal_error, pause = None, self._third()
            except WarmpodError as error:
                # The server decides when a lease is over: it does not count an outage of its own against the holder.
                if self.renewal_error is None or self.renewal_error.reason != error.reason:
                    log.warning("cannot renew lease %s, and will keep trying: %s", self.lease.id, error)
                self.renewal_error, pause = error, min(AFTER_FAILURE, self._third())

    async def _renewed(self) -> Lease:
        # A connection that has gone dead must leave time for another try.
        path, deadline = lease_path(self.lease.id), min(max(self._third(), 1.0), DEADLINE)
        try:
            return await self.api.attempt(read_lease, "POST", f"{path}/renew", {}, deadline)
        except LeaseEnded:
            return await self.api.attempt(read_lease, "GET", path, {})
        except LeaseNotFound as error:
            return replace(self.lease, state=LeaseState.LOST, reason="LeaseNotFound", message=error.message)

    async def _follow(self) -> None:
        """Only brings news sooner: the renewals bring it too, and report the errors."""
        with suppress(WarmpodError):
            async with aclosing(self.api.watch(self.lease.id)) as leases:
                async for lease in leases:
                    self.learn(lease)

    def _third(self) -> float:
        return self.lease.ttl.total_seconds() / 3
