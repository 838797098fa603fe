"""Tasks that must stop when they are told to, and tasks that must not."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Coroutine

import anyio


class Job:
    """A task that is stopped through a cancel scope, since httpx may swallow asyncio's one cancellation."""

    def __init__(self, work: Callable[[], Awaitable[None]], context: contextvars.Context) -> None:
        self._scope = anyio.CancelScope()
        self.task = context.run(asyncio.create_task, self._run(work))

    def stop(self) -> asyncio.Task[None]:
        self._scope.cancel()
        return self.task

    async def finish(self) -> None:
        await asyncio.wait([self.stop()])

    async def _run(self, work: Callable[[], Awaitable[None]]) -> None:
        with self._scope:
            await work()


async def see_through(work: Callable[[], Coroutine[None, None, None]]) -> None:
    """Finishes bounded work however often the caller is cancelled meanwhile, and passes the cancellation on.

    The work must be safe to repeat. It starts again if its own task is cancelled, as `asyncio.run` does at its end.
    """
    task = asyncio.create_task(work())
    cancellation = None
    with anyio.CancelScope(shield=True):
        while not task.done() or task.cancelled():
            if task.cancelled():
                task = asyncio.create_task(work())
            try:
                await asyncio.wait([task])
            except asyncio.CancelledError as error:
                cancellation = error
    if cancellation:
        raise cancellation
    task.result()
