"""The caller's own code, such as a callback or an iterator, when work on the loop needs it.

A synchronous caller's thread only waits meanwhile, so the code runs there: it may block, use what belongs to that
thread, and call the client again.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
Errands = SimpleQueue[Callable[[], None]]

waiting_thread: ContextVar[Errands | None] = ContextVar("waiting_thread", default=None)


async def blocking(function: Callable[..., T], *args: Any) -> T:
    """Never runs it on the loop. What it raises on a waiting thread cancels the work and reaches that caller."""
    if (errands := waiting_thread.get()) is None:
        return await asyncio.to_thread(function, *args)
    future: asyncio.Future[T] = asyncio.get_running_loop().create_future()

    def settle(result: T) -> None:
        if not future.done():
            future.set_result(result)

    def errand() -> None:
        future.get_loop().call_soon_threadsafe(settle, function(*args))

    errands.put(errand)
    return await future


async def call_back(callback: Callable[[T], object], value: T) -> None:
    outcome = callback(value) if waiting_thread.get() is None else await blocking(callback, value)
    if inspect.isawaitable(outcome):
        await outcome
