"""A watch's events. A task takes them as they come, so that a busy caller loses none from before the timeout."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

import anyio

from ..agent_errors import AgentError
from ..agent_models import FileEvent
from . import replies
from .connection import Agent, Messages

UNREAD_LIMIT = 16 << 20
# What Python spends on an event beside its text.
EVENT_COST = 256


class Changes:
    def __init__(self, agent: Agent, messages: Messages, span: float) -> None:
        self._home = (os.getpid(), asyncio.get_running_loop())
        self._unread: deque[FileEvent] = deque()
        self._size = 0
        self._failure: Exception | None = None
        self._changed = asyncio.Event()
        self._job = agent.spawn(partial(self._follow, messages, span))
        self._job.task.add_done_callback(lambda _: self._changed.set())

    async def events(self) -> AsyncGenerator[FileEvent, None]:
        while True:
            if not self._is_at_home():
                raise RuntimeError("a watch belongs to the process and the loop that began it")
            if self._unread:
                self._size -= _cost(self._unread[0])
                yield self._unread.popleft()
            elif not self._job.task.done():
                self._changed.clear()
                await self._changed.wait()
            elif self._failure:
                raise self._failure
            else:
                return

    async def aclose(self) -> None:
        if self._is_at_home():
            await self._job.finish()

    async def _follow(self, messages: Messages, span: float) -> None:
        try:
            async with aclosing(messages):
                with anyio.move_on_after(span):
                    while (message := await messages.next()) is not None:
                        if event := replies.file_event(message):
                            self._keep(event)
        except Exception as error:
            self._failure = error

    def _keep(self, event: FileEvent) -> None:
        if self._size + _cost(event) > UNREAD_LIMIT:
            raise AgentError(f"the watch has ended, because {UNREAD_LIMIT} bytes of its events lay unread")
        self._size += _cost(event)
        self._unread.append(event)
        self._changed.set()

    def _is_at_home(self) -> bool:
        return self._home == (os.getpid(), asyncio.get_running_loop())


def _cost(event: FileEvent) -> int:
    return EVENT_COST + len(event.name) + len(event.type)
