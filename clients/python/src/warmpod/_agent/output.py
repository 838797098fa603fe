"""A command's output in memory: what waits to be read, and what is kept for the result."""

from __future__ import annotations

import codecs
from collections import deque

from ..agent_models import CommandResult, Output, Stream

OUTPUT_LIMIT = 16 << 20
PIECE_LIMIT = 256 << 10
# What Python spends on a piece, so that a pod gains nothing by sending tiny ones.
PIECE_COST = 128
STREAMS: tuple[Stream, ...] = ("stdout", "stderr")


class Unread:
    def __init__(self) -> None:
        self._pieces: deque[tuple[Stream, bytearray]] = deque()
        self._size = 0
        self._decoders = {stream: codecs.getincrementaldecoder("utf-8")("replace") for stream in STREAMS}

    @property
    def is_full(self) -> bool:
        return self._size + PIECE_COST * len(self._pieces) >= OUTPUT_LIMIT

    def push(self, stream: Stream, data: bytes) -> None:
        self._size += len(data)
        if self._pieces and self._pieces[-1][0] == stream and len(self._pieces[-1][1]) < PIECE_LIMIT:
            self._pieces[-1][1].extend(data)
        elif data:
            self._pieces.append((stream, bytearray(data)))

    def pop(self, is_over: bool) -> Output | None:
        """Once the output `is_over`, a character that it left unfinished comes as U+FFFD."""
        if self._pieces:
            stream, data = self._pieces.popleft()
            self._size -= len(data)
            return Output(stream=stream, data=bytes(data), text=self._decoders[stream].decode(data))
        for stream, decoder in self._decoders.items() if is_over else ():
            if text := decoder.decode(b"", final=True):
                return Output(stream=stream, data=b"", text=text)
        return None


class Captured:
    def __init__(self) -> None:
        self._streams = {stream: bytearray() for stream in STREAMS}
        self.is_cut = False

    def add(self, output: Output, limit: int) -> None:
        room = max(0, limit - sum(map(len, self._streams.values())))
        self._streams[output.stream] += output.data[:room]
        self.is_cut |= len(output.data) > room

    def result(self, exit_code: int | None) -> CommandResult:
        stdout, stderr = (bytes(self._streams[stream]) for stream in STREAMS)
        code = -1 if exit_code is None else exit_code
        return CommandResult(exit_code=code, stdout_bytes=stdout, stderr_bytes=stderr)
