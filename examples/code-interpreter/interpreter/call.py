"""One call of /execute: what it asks for, and the way back to its caller."""

import asyncio

from .events import Event, encode

KEEPALIVE_SECONDS = 5


class Call:
    def __init__(self, code: str, env: dict[str, str]) -> None:
        self.code = code
        self.env = env
        self.abandoned = False
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        self._taken = asyncio.Event()

    async def send(self, events: list[Event]) -> None:
        """Waits for the caller, so that a slow reader slows the code down and nothing piles up."""
        if events and not self.abandoned:
            self._taken.clear()
            self._lines.put_nowait(encode(events))
            await self._taken.wait()

    def end(self, events: list[Event]) -> None:
        self._lines.put_nowait(encode([*events, {"type": "end_of_execution"}]))
        self._lines.put_nowait(b"")

    def abandon(self) -> None:
        self.abandoned = True
        self._taken.set()
        self._lines.put_nowait(b"")

    async def next_lines(self) -> bytes:
        """Is empty at the end."""
        try:
            async with asyncio.timeout(KEEPALIVE_SECONDS):
                lines = await self._lines.get()
        except TimeoutError:
            # Some proxies close a silent connection, or notice a closed one only when they write.
            return encode([{"type": "keepalive"}])
        self._taken.set()
        return lines
