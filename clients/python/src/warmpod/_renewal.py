"""One call that renews many held leases, and the warnings that come of it."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import anyio

from ._api import DEADLINE, Api, Result, lease_path, read_lease, read_results
from ._held_lease import HeldLease
from ._schedule import third
from .errors import LeaseEnded, LeaseNotFound, WarmpodError
from .models import Lease, LeaseState

log = logging.getLogger("warmpod")

# A whole batch can end at one instant, as at its maxDuration.
ENDS_AT_ONCE = 32


def name_leases(leases: Sequence[Lease]) -> str:
    """For one line of the log, however many they are."""
    return f"lease {leases[0].id}" + (f" and {len(leases) - 1} more" if len(leases) > 1 else "")


async def renew(api: Api, batch: Sequence[HeldLease], settled: Callable[[HeldLease, float], None]) -> None:
    """Tells each lease its outcome, and then calls `settled` with it and the time, which keeps the batch in step."""
    # Two thirds of the shortest ttl are left. That makes ten tries, since a new connection is as likely to reach a
    # frozen replica as any other.
    least = min(third(held.lease) for held in batch)
    deadline, every = min(max(least, 1.0), DEADLINE), min(max(least / 5, 0.25), 5.0)
    sent = time.monotonic()

    def settle(outcomes: Sequence[tuple[HeldLease, Result]]) -> None:
        outcomes = [(held, result) for held, result in outcomes if held.is_held]
        _warn_of_new_failures(outcomes)
        now = time.monotonic()
        for held, result in outcomes:
            _record(held, result, sent, now)
            settled(held, now)

    # Two blocks with one key hold the same lease.
    ids = list(dict.fromkeys(held.lease.id for held in batch))
    try:
        read = partial(read_results, len(ids))
        reply = await api.hedged(read, "POST", "/leases/renew", {"ids": ids}, deadline, every)
    except WarmpodError as error:
        return settle([(held, error) for held in batch])
    results = dict(zip(ids, reply, strict=True))
    outcomes = [(held, results[held.lease.id]) for held in batch]
    settle([(held, result) for held, result in outcomes if not isinstance(result, LeaseEnded)])

    # The refusal does not say how the lease ended, except in words.
    ended = [held for held, result in outcomes if isinstance(result, LeaseEnded)]
    unasked = iter(ended)

    async def ask_how_they_ended() -> None:
        for held in unasked:
            try:
                if held.is_held:
                    lease = await api.hedged(read_lease, "GET", lease_path(held.lease.id), {}, deadline, every)
                    settle([(held, lease)])
            except LeaseNotFound as error:
                settle([(held, error)])
            except WarmpodError as error:
                settle([(left, error) for left in (held, *unasked)])

    async with anyio.create_task_group() as group:
        for _ in range(min(ENDS_AT_ONCE, len(ended))):
            group.start_soon(ask_how_they_ended)


def _record(held: HeldLease, result: Result, sent: float, now: float) -> None:
    if isinstance(result, LeaseNotFound):
        result = replace(held.lease, state=LeaseState.LOST, reason="LeaseNotFound", message=result.message)
    if isinstance(result, Lease):
        held.learn(result)
        held.expiry.renewed(result, now)
        held.renewal_error = None
    else:
        held.expiry.failed(held.lease, result, sent, now)
        held.renewal_error = result


def _warn_of_new_failures(outcomes: Sequence[tuple[HeldLease, Result]]) -> None:
    by_reason: dict[str, tuple[WarmpodError, list[Lease]]] = {}
    for held, result in outcomes:
        if isinstance(result, Lease | LeaseNotFound):
            continue
        if held.renewal_error is None or held.renewal_error.reason != result.reason:
            by_reason.setdefault(result.reason, (result, []))[1].append(held.lease)
    for error, leases in by_reason.values():
        log.warning("cannot renew %s, and will keep trying: %s", name_leases(leases), error)
