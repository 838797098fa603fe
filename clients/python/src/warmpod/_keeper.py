"""Keeps all of a client's held leases alive: one task sends the renewals, and those that are due share a call."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import math
import time
from collections.abc import Sequence
from functools import partial

import anyio

from ._api import BATCH_LIMIT, Api
from ._config import TokenAge
from ._held_lease import HeldLease
from ._renewal import name_leases, renew
from ._schedule import Turn, first_turn, to_renew, turn_after_failure, turn_after_success
from ._tasks import Job
from ._watches import Watches
from .models import Lease

log = logging.getLogger("warmpod")


class Keeper:
    """Is used on one event loop, and has no task there while it holds nothing."""

    def __init__(self, api: Api) -> None:
        self.api = api
        self._held: set[HeldLease] = set()
        # A lease has no turn while its renewal is under way, so a call that stalls holds up only its own leases.
        self._turns: dict[HeldLease, Turn] = {}
        self._renewals: dict[Job, Sequence[HeldLease]] = {}
        self._watches = Watches(on_news=self._renew_sooner)
        self._scheduler: Job | None = None
        self._sleep: anyio.CancelScope | None = None
        self._wake_at = math.inf
        self._token_age = TokenAge(api.config)
        self._warned_of_token: set[HeldLease] = set()
        self._unwarned_of_end: set[HeldLease] = set()

    def keep(self, leases: Sequence[Lease], watch: bool) -> list[HeldLease]:
        now = time.monotonic()
        kept = [HeldLease(self.api, lease, now) for lease in leases]
        self._held.update(kept)
        self._unwarned_of_end.update(kept)
        for held in kept:
            self._give_turn(held, first_turn(held.lease, now))
        if watch:
            self._watches.add(kept)
        self._scheduler = self._scheduler or Job(self._schedule, contextvars.Context())
        return kept

    async def drop(self, leases: Sequence[HeldLease]) -> None:
        """Stops renewing and watching them, and waits for the tasks that served only them."""
        for held in leases:
            held.let_go()
            self._held.discard(held)
            self._warned_of_token.discard(held)
            self._unwarned_of_end.discard(held)
            self._turns.pop(held, None)
        jobs = self._watches.remove(leases)
        jobs += [job for job, batch in self._renewals.items() if self._held.isdisjoint(batch)]
        if self._scheduler and not self._held:
            jobs.append(self._scheduler)
            self._scheduler = None
        if jobs:
            await asyncio.wait([job.stop() for job in jobs])

    def _give_turn(self, held: HeldLease, turn: Turn) -> None:
        self._turns[held] = turn
        warning = held.expiry.warn_at(held.lease) if held in self._unwarned_of_end else math.inf
        if self._sleep and min(turn.latest, held.expiry.lost_at(held.lease), warning) < self._wake_at:
            self._sleep.cancel()

    def _renew_sooner(self, held: HeldLease) -> None:
        """Somebody else may have shortened the ttl, and while a watch is broken the renewals must bring the news."""
        turn = turn_after_success(held.lease, held.watched is not None, time.monotonic())
        if held in self._turns and turn.latest < self._turns[held].latest:
            self._give_turn(held, turn)

    async def _schedule(self) -> None:
        while True:
            now = time.monotonic()
            next_warning, next_loss = self._warn_of_max_duration(now), self._give_up_lapsed(now)
            self._turns = {held: turn for held, turn in self._turns.items() if held.is_held}
            due = to_renew(self._turns, now)
            for start in range(0, len(due), BATCH_LIMIT):
                self._start_renewal(due[start : start + BATCH_LIMIT])
            self._wake_at = min([next_loss, next_warning, *(turn.latest for turn in self._turns.values())])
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
                self._give_turn(held, turn_after_success(held.lease, held.watched is not None, now))

        try:
            await renew(self.api, batch, settled)
            self._warn_of_aging_token(batch)
        except Exception:
            # Such as from the caller's traceparent function. It must not cost the leases.
            log.exception("the renewal of %s failed, and starts again", name_leases([held.lease for held in batch]))
            for held in unsettled:
                self._give_turn(held, turn_after_failure(held.lease, time.monotonic()))

    def _warn_of_max_duration(self, now: float) -> float:
        """Warns once of each lease that nears its end. Returns when the next one will."""
        times = {held: held.expiry.warn_at(held.lease) for held in self._unwarned_of_end if held.is_held}
        if near := [held for held, at in times.items() if at <= now]:
            self._unwarned_of_end.difference_update(near)
            log.warning(
                "%s will end in %.0f s, at the pool's maxDuration, which no renewal extends",
                name_leases([held.lease for held in near]),
                min(held.expiry.time_left(held.lease, now) for held in near),
            )
        return min((at for at in times.values() if at > now), default=math.inf)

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
