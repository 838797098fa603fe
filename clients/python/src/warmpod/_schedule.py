"""When a held lease is renewed, and which others go in the same call. Times are from time.monotonic."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

from .models import Lease

T = TypeVar("T")

AFTER_FAILURE = 0.5
# A lease without a watch hears of its loss and its notices from the renewals alone.
UNWATCHED_PERIOD = 5.0


@dataclass(frozen=True)
class Turn:
    """The span in which a lease's next renewal is sent."""

    earliest: float
    latest: float

    @classmethod
    def after(cls, pause: float, now: float) -> Turn:
        # Of two leases with one period, one is always in its second half when the other is due, so they fall into step.
        return cls(now + pause / 2, now + pause)


def third(lease: Lease) -> float:
    return lease.ttl.total_seconds() / 3


def first_turn(lease: Lease, now: float) -> Turn:
    """A lease that a key found may be about to expire, and a slow reply has used up some of a new one's time."""
    return Turn.after(min(third(lease), 1.0) if lease.created else 0.0, now)


def turn_after_success(lease: Lease, is_watched: bool, now: float) -> Turn:
    return Turn.after(third(lease) if is_watched else min(third(lease), UNWATCHED_PERIOD), now)


def turn_after_failure(lease: Lease, now: float) -> Turn:
    return Turn.after(min(AFTER_FAILURE, third(lease) / 5), now)


def to_renew(turns: Mapping[T, Turn], now: float) -> list[T]:
    """None until one of them is due, and then every one whose turn has begun."""
    if all(now < turn.latest for turn in turns.values()):
        return []
    return [held for held, turn in turns.items() if turn.earliest <= now]
