"""The latest that is known of one held lease, and what ends with it."""

from __future__ import annotations

import contextvars
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import anyio

from ._api import Api, lease_path, read_lease
from ._expiry import Expiry
from ._schedule import UNWATCHED_PERIOD
from .errors import LeaseEnded, PodLost, WarmpodError
from .models import Lease

REFRESH_DEADLINE = 3.0


class HeldLease:
    def __init__(self, api: Api, lease: Lease, now: float) -> None:
        self.api = api
        self.lease = lease
        # What its watch last brought, while that works.
        self.watched: Lease | None = None
        self.expiry = Expiry(lease, now)
        self.renewal_error: WarmpodError | None = None
        self.loss_raised = False
        self.is_let_go = False
        # The holder's `traceparent` function may read its context variables, also for a call in the background.
        self.context = contextvars.copy_context()
        # Each with its process, since a child has copies of those of its parent's threads.
        self._scopes: dict[anyio.CancelScope, int] = {}
        self._process = os.getpid()
        # Which process last asked the server, and when.
        self._asked = (self._process, 0.0)

    @property
    def is_inherited(self) -> bool:
        """Whether this process was forked from the holder, which alone renews, watches and releases the lease."""
        return os.getpid() != self._process

    @property
    def is_stale(self) -> bool:
        """Whether a child must `refresh` before it trusts the pod's address. No news reaches it otherwise."""
        process, at = self._asked
        return (
            self.is_inherited and self.is_held and (process != os.getpid() or time.monotonic() > at + UNWATCHED_PERIOD)
        )

    @property
    def is_held(self) -> bool:
        return self.lease.active and not self.is_let_go

    def check(self) -> None:
        if self.is_let_go:
            raise LeaseEnded(f"lease {self.lease.id} is no longer held here")
        if not self.lease.active:
            self.loss_raised = True
            raise PodLost(self.lease)

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Breaks off what runs inside as soon as the lease is over, with the error of `check`."""
        self.check()
        with anyio.CancelScope() as scope:
            self._scopes[scope] = os.getpid()
            try:
                yield
            finally:
                del self._scopes[scope]
        if scope.cancelled_caught:
            self.check()

    def learn(self, lease: Lease) -> Lease:
        """Replies may overtake each other, but an ended lease stays ended."""
        if self.lease.active:
            # The reply may be older than the watch's news, and only the shorter ttl is safe to renew by.
            watched = None if self.is_inherited else self.watched
            if lease.active and watched and watched.ttl < lease.ttl:
                lease = replace(lease, ttl=watched.ttl, expires_at=watched.expires_at)
            # Neither a renewal nor a watch repeats the agent token.
            agent_token = self.lease.agent_token if lease.active else ""
            self.lease = replace(lease, created=self.lease.created, agent_token=agent_token)
        if not self.lease.active:
            self._interrupt()
        return self.lease

    async def refresh(self) -> None:
        with suppress(WarmpodError):
            path = lease_path(self.lease.id)
            self.learn(await self.api.attempt(read_lease, "GET", path, {}, deadline=REFRESH_DEADLINE))
        self._asked = (os.getpid(), time.monotonic())

    def let_go(self) -> None:
        self.is_let_go = True
        self._interrupt()

    def _interrupt(self) -> None:
        for scope, process in self._scopes.items():
            if process == os.getpid():
                scope.cancel()
