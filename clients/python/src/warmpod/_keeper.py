"""Keeps one lease alive, and knows the latest of it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace

import anyio

from ._api import DEADLINE, Api, lease_path, read_lease
from ._expiry import Expiry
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
        self._expiry = Expiry(lease, time.monotonic())
        self._has_warned_of_token = False
        self._scopes: set[anyio.CancelScope] = set()
        jobs = (self._renew, self._follow, self._lapse)
        self._tasks = [asyncio.create_task(self._until_over(job)) for job in jobs]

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
            sent = time.monotonic()
            try:
                self._expiry.renewed(self.learn(await self._renewed()), time.monotonic())
                self.renewal_error, pause = None, self._third()
                self._warn_of_aging_token()
            except WarmpodError as error:
                self._expiry.failed(self.lease, error, sent, time.monotonic())
                if self.renewal_error is None or self.renewal_error.reason != error.reason:
                    log.warning("cannot renew lease %s, and will keep trying: %s", self.lease.id, error)
                self.renewal_error, pause = error, min(AFTER_FAILURE, self._third() / 5)

    async def _renewed(self) -> Lease:
        # Two thirds of the ttl are left. That makes ten tries, since a new connection is as likely to reach a frozen
        # replica as any other.
        path, deadline = lease_path(self.lease.id), min(max(self._third(), 1.0), DEADLINE)
        every = min(max(self._third() / 5, 0.25), 5.0)
        try:
            return await self.api.hedged("POST", f"{path}/renew", deadline, every)
        except LeaseEnded:
            return await self.api.hedged("GET", path, deadline, every)
        except LeaseNotFound as error:
            return replace(self.lease, state=LeaseState.LOST, reason="LeaseNotFound", message=error.message)

    async def _follow(self) -> None:
        """Only brings news sooner: the renewals bring it too, and report the errors."""
        with suppress(WarmpodError):
            async with aclosing(self.api.watch(self.lease.id)) as leases:
                async for lease in leases:
                    self.learn(lease)

    async def _lapse(self) -> None:
        """Gives the lease up once it must be over, although the server has not said so."""
        await anyio.sleep(max(0.0, self._expiry.on_this_clock(self.lease.expires_at) - time.monotonic()))
        if lost := self._expiry.loss(self.lease, time.monotonic()):
            self.learn(lost)

    def _warn_of_aging_token(self) -> None:
        expiry = None if self._has_warned_of_token else self.api.config.imminent_token_expiry()
        if expiry and expiry < self.lease.max_expires_at:
            self._has_warned_of_token = True
            log.warning(
                "the token expires at %s, and lease %s will then be lost; a token_file is read again for each call",
                expiry.isoformat(),
                self.lease.id,
            )

    def _third(self) -> float:
        return self.lease.ttl.total_seconds() / 3
