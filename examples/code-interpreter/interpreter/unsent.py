"""Output that no caller has been given yet."""

import json
from collections import deque

from .events import Event, notice

CHUNK = 64 << 10


class Unsent:
    def __init__(self) -> None:
        self._events: deque[tuple[Event, int]] = deque()
        self._dropped = 0
        self.size = 0

    def add(self, event: Event) -> None:
        """Joins what is written to one stream in a row, so that a short cell's output is one piece."""
        if event["type"] not in ("stdout", "stderr"):
            size = len(json.dumps(event))
        else:
            size = len(event["text"])
            if self._events and self._events[-1][0]["type"] == event["type"] and self._events[-1][1] < CHUNK:
                last, last_size = self._events.pop()
                self.size -= last_size
                event, size = {**last, "text": last["text"] + event["text"]}, last_size + size
        self._events.append((event, size))
        self.size += size

    def keep_newest(self, size: int, events: int) -> None:
        while self.size > size or len(self._events) > events:
            _, dropped = self._events.popleft()
            self.size -= dropped
            self._dropped += dropped

    def take(self) -> list[Event]:
        events = [event for event, _ in self._events]
        if self._dropped:
            events.insert(0, notice(f"Dropped {self._dropped} characters of output written between calls."))
        self._events.clear()
        self.size = self._dropped = 0
        return events
