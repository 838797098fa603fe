"""The caller's side of an upload or a download. Its disks and iterators may block, so they stay off the loop."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Mapping
from contextlib import suppress
from typing import IO, Any

from .._errands import blocking
from ..errors import InvalidArgument
from . import arguments
from .arguments import Path

Content = str | bytes | IO[bytes] | IO[str] | Iterable[bytes] | Iterable[str]
CHUNK = 1 << 20
_END = object()


def body(content: Any) -> bytes | AsyncIterable[bytes]:
    if isinstance(content, str | bytes | bytearray | memoryview):
        whole = arguments.data("a file's content", content)
        # The HTTP library would copy it whole.
        return whole if len(whole) <= CHUNK else _slices(whole)
    if isinstance(content, AsyncIterable):
        return (arguments.data("a piece of a file", piece) async for piece in content)
    if hasattr(content, "read"):
        return _read(content)
    if isinstance(content, Iterable) and not isinstance(content, Mapping):
        return _iterate(content)
    kind = type(content).__name__
    raise InvalidArgument(f"a file's content must be text, bytes, an open file or an iterable, and is {kind}")


async def save(chunks: AsyncIterable[bytes], path: Path) -> None:
    if not os.path.basename(path) or (os.path.exists(path) and not os.path.isfile(path)):
        # A pipe or a device cannot be replaced. A folder is refused here, as is a path that ends like one.
        return await _write(chunks, path)
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".warmpod-{uuid.uuid4().hex}")
    try:
        await blocking(_create, draft, target)
        await _write(chunks, draft)
        await blocking(os.replace, draft, target)
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _create(draft: str, target: str) -> None:
    try:
        open(draft, "xb").close()
    except OSError as error:
        raise OSError(error.errno, error.strerror, target) from None
    with suppress(FileNotFoundError):
        shutil.copymode(target, draft)


async def _write(chunks: AsyncIterable[bytes], path: Path) -> None:
    with await blocking(open, path, "wb") as file:
        pending = bytearray()
        async for chunk in chunks:
            pending += chunk
            if len(pending) >= CHUNK:
                await blocking(file.write, pending)
                pending = bytearray()
        await blocking(file.write, pending)


async def _slices(whole: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(whole), CHUNK):
        yield whole[start : start + CHUNK]


async def _read(file: IO[Any]) -> AsyncIterator[bytes]:
    while piece := arguments.data("a piece of a file", await blocking(file.read, CHUNK)):
        yield piece


async def _iterate(content: Iterable[object]) -> AsyncIterator[bytes]:
    pieces = await blocking(iter, content)
    while (piece := await blocking(next, pieces, _END)) is not _END:
        yield arguments.data("a piece of a file", piece)
