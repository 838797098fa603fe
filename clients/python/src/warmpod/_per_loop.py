"""Connections and tasks belong to the event loop that made them, so a client has a set for each loop that uses it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerLoop(Generic[T]):
    """It takes no lock, since a fork may leave one locked for ever."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: dict[tuple[int, asyncio.AbstractEventLoop], T] = {}

    def get(self) -> T:
        place = (os.getpid(), asyncio.get_running_loop())
        if place not in self._made:
            for process, loop in self._made.copy():
                if loop.is_closed():
                    self._made.pop((process, loop), None)
            self._made[place] = self._make()
        return self._made[place]
