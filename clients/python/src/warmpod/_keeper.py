"""Keeps all of a client's held leases alive: one task sends the renewals, and those that are due share a call."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from functools import partial
from itertools import islice

import anyio

from ._api import BATCH_LIMIT, Api
from ._config import TokenAge
from ._held_lease import HeldLease
from ._renewal import name_leases, renew
from ._schedule import AFTER_FAILURE, Turn, first_turn, to_renew, turn_after_failure, turn_after_success
from .errors import WarmpodError
from .models import Lease

log = logging.getLogger("warmpod")

# A watch brings news at once, but it costs a task and a connection.
WATCH_LIMIT = 32


class Job:
    """A task that is stopped through a cancel scope, since httpx may swallow asyncio's one cancellation."""

    def __init__(self, work: Callable[[], Awaitable[None]], context: contextvars.Context) -> None:
        self._scope = anyio.CancelScope()
        self.task = context.run(asyncio.create_task, self._run(work))

    def stop(self) -> asyncio.Task[None]:
        self._scope.cancel()
        return self.task

    async def _run(self, work: Callable[[], Awaitable[None]]) -> None:
        with self._scope:
            await work()


class Keeper:
    """Is used on one event loop, and has no task there while it holds nothing."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self._held: set[HeldLease] = set()
        # A lease has no turn while its renewal is under way, so a call that stalls holds up only its own leases.
        self._turns: dict[HeldLease, Turn] = {}
        self._renewals: dict[Job, Sequence[HeldLease]] = {}
        self._watches: dict[HeldLease, Job] = {}
        # A set that keeps its order.
        self._wanting_a_watch: dict[HeldLease, None] = {}
        self._scheduler: Job | None = None
        self._sleep: anyio.CancelScope | None = None
        self._wake_at = math.inf
        self._token_age = TokenAge(api.config)
        self._warned_of_token: set[HeldLease] = set()

    def keep(self, leases: Sequence[Lease], watch: bool) -> list[HeldLease]:
        kept, now = [HeldLease(self.api, lease) for lease in leases], time.monotonic()
        self._held.update(kept)
        for held in kept:
            self._give_turn(held, first_turn(held.lease, now))
        if watch:
            self._wanting_a_watch.update(dict.fromkeys(kept))
            self._start_watches()
        self._scheduler = self._scheduler or Job(self._schedule, contextvars.Context())
        return kept

    async def drop(self, leases: Sequence[HeldLease]) -> None:
        """Stops renewing and watching them, and waits for the tasks that served only them."""
        jobs = []
        for held in leases:
            held.let_go()
            self._held.discard(held)
            self._warned_of_token.discard(held)
            self._turns.pop(held, None)
            self._wanting_a_watch.pop(held, None)
            if watch := self._watches.pop(held, None):
                jobs.append(watch)
        self._start_watches()
        jobs += [job for job, batch in self._renewals.items() if self._held.isdisjoint(batch)]
        if self._scheduler and not self._held:
            jobs.append(self._scheduler)
            self._scheduler = None
        if jobs:
            await asyncio.wait([job.stop() for job in jobs])

    def _give_turn(self, held: HeldLease, turn: Turn) -> None:
        self._turns[held] = turn
        if self._sleep and min(turn.latest, held.expiry.lost_at(held.lease)) < self._wake_at:
            self._sleep.cancel()

    async def _schedule(self) -> None:
        while True:
            now = time.monotonic()
            next_loss = self._give_up_lapsed(now)
            self._turns = {held: turn for held, turn in self._turns.items() if held.is_held}
            due = to_renew(self._turns, now)
            for start in range(0, len(due), BATCH_LIMIT):
                self._start_renewal(due[start : start + BATCH_LIMIT])
            self._wake_at = min([next_loss, *(turn.latest for turn in self._turns.values())])
            with anyio.move_on_after(self._wake_at - time.monotonic()) as self._sleep:
                await anyio.sleep_forever()

    def _give_up_lapsed(self, now: float) -> float:
        """Ends the leases that must be over, although the server has not said so. Returns when the next one will be."""
        failing = [held for held in self._held if held.renewal_error and held.is_held]
        for held in failing:
            if lost := held.expiry.loss(held.lease, now):
                held.learn(lost)
        return min((held.expiry.lost_at(held.lease) for held in failing if held.is_held), default=math.inf)

    def _start_renewal(self, batch: Sequence[HeldLease]) -> None:
        for held in batch:
            del self._turns[held]
        job = Job(partial(self._renew, batch), batch[0].context)
        self._renewals[job] = batch
        job.task.add_done_callback(lambda _: self._renewals.pop(job))

    async def _renew(self, batch: Sequence[HeldLease]) -> None:
        unsettled = set(batch)

        def settled(held: HeldLease, now: float) -> None:
            unsettled.discard(held)
            if held.renewal_error:
                self._give_turn(held, turn_after_failure(held.lease, now))
            else:
                self._give_turn(held, turn_after_success(held.lease, held in self._watches, now))

        try:
            await renew(self.api, batch, settled)
            self._warn_of_aging_token(batch)
        except Exception:
            # Such as from the caller's traceparent function. It must not cost the leases.
            log.exception("the renewal of %s failed, and starts again", name_leases([held.lease for held in batch]))
            for held in unsettled:
                self._give_turn(held, turn_after_failure(held.lease, time.monotonic()))

    def _start_watches(self) -> None:
        for held in list(islice(self._wanting_a_watch, WATCH_LIMIT - len(self._watches))):
            del self._wanting_a_watch[held]
            self._watches[held] = Job(partial(self._watch, held), held.context)

    async def _watch(self, held: HeldLease) -> None:
        """Only brings news sooner: the renewals bring it too, and report the errors."""
        while held.is_held:
            try:
                with suppress(WarmpodError):
                    async with aclosing(self.api.watch(held.lease.id)) as leases:
                        async for lease in leases:
                            held.learn(lease)
            except Exception:
                log.exception("the watch of lease %s failed, and starts again", held.lease.id)
            await anyio.sleep(AFTER_FAILURE)

    def _warn_of_aging_token(self, batch: Sequence[HeldLease]) -> None:
        if not (expiry := self._token_age.imminent_expiry()):
            return
        renewed = (held for held in batch if held.is_held and not held.renewal_error)
        at_risk = [held for held in renewed if expiry < held.lease.max_expires_at and held not in self._warned_of_token]
        self._warned_of_token.update(at_risk)
        if at_risk:
            log.warning(
                "the token expires at %s, and %s will then be lost; a token_file is read again for each call",
                expiry.isoformat(),
                name_leases([held.lease for held in at_risk]),
            )
