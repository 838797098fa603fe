"""The frames of a Connect stream: a byte of flags, a big-endian length, and that many bytes."""

from __future__ import annotations

import struct
from typing import NamedTuple

from ..agent_errors import BadReply
from ..errors import RequestTooLarge

FRAME_LIMIT = 4 << 20
MESSAGE, END = 0, 2
_HEAD = struct.Struct(">BI")


class Frame(NamedTuple):
    is_end: bool
    """The stream's last frame says whether the call failed."""
    body: bytes


def message_frame(body: bytes) -> bytes:
    if len(body) > FRAME_LIMIT:
        raise RequestTooLarge(f"the request has {len(body)} bytes, and the limit is {FRAME_LIMIT}")
    return _HEAD.pack(MESSAGE, len(body)) + body


class Parser:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def push(self, data: bytes) -> None:
        self._buffer += data

    def pop(self) -> Frame | None:
        """None until more has been pushed. A frame that is too long is refused by its head alone."""
        if len(self._buffer) < _HEAD.size:
            return None
        flags, length = _HEAD.unpack_from(self._buffer)
        if flags not in (MESSAGE, END):
            raise BadReply(f"the pod sent a frame with the unknown flags {flags:#04x}")
        if length > FRAME_LIMIT:
            raise BadReply(f"the pod sent a frame of {length} bytes, and the limit is {FRAME_LIMIT}")
        end = _HEAD.size + length
        if len(self._buffer) < end:
            return None
        body = bytes(self._buffer[_HEAD.size : end])
        del self._buffer[:end]
        return Frame(flags == END, body)
