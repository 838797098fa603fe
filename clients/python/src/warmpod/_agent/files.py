"""A held pod's files."""

from __future__ import annotations

import math
import os
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing, asynccontextmanager

from .._errands import blocking
from .._options import Duration, seconds
from .._pool import TIMEOUT
from ..agent_errors import AgentError, BadReply, FileNotFound
from ..agent_models import FileEvent, FileInfo
from ..errors import ResponseTooLarge
from . import arguments, local_files, replies
from .arguments import Path
from .changes import Changes
from .connection import PATIENT, REPLY_LIMIT, Agent, Reply
from .local_files import Content
from .replies import Message

READ_LIMIT = 64 << 20
LIST_LIMIT = 32 << 20
# The class has a method of that name.
Entries = list[FileInfo]


class AsyncFiles:
    """A relative path starts where commands do. `AsyncHold.files` gives it."""

    def __init__(self, agent: Agent, user: str | None = None) -> None:
        self._agent = agent
        self._user = arguments.user(user)

    def as_user(self, user: str) -> AsyncFiles:
        """The same calls as another account of the pod."""
        return AsyncFiles(self._agent, user)

    async def read(
        self, path: Path, *, encoding: str = "utf-8", errors: str = "strict", max_size: int = READ_LIMIT
    ) -> str:
        return (await self.read_bytes(path, max_size=max_size)).decode(encoding, errors)

    async def read_bytes(self, path: Path, *, max_size: int = READ_LIMIT) -> bytes:
        """Raises ResponseTooLarge for a file over `max_size`."""
        content = bytearray()
        async with aclosing(self.stream(path, max_size=max_size)) as chunks:
            async for chunk in chunks:
                content += chunk
        return bytes(content)

    async def stream(self, path: Path, *, max_size: int | None = None) -> AsyncGenerator[bytes, None]:
        """The file in pieces. One that is cut short ends with an error."""
        limit = math.inf if max_size is None else arguments.number("max_size", max_size, 0)
        async with aclosing(await self._agent.send("GET", "/files", {}, query=self._query(path))) as reply:
            announced, size = _announced_size(reply), 0
            while max(announced, size) <= limit:
                if (chunk := await reply.chunk()) is None:
                    return
                size += len(chunk)
                if size <= limit:
                    yield chunk
        raise ResponseTooLarge(f"{os.fspath(path)} is over the limit of {limit} bytes: raise max_size, or stream it")

    async def download(self, path: Path, local_path: Path, *, max_size: int | None = None) -> None:
        """Copies a file out in constant memory. If that fails, a file at `local_path` stays as it was."""
        async with aclosing(self.stream(path, max_size=max_size)) as chunks:
            await local_files.save(chunks, local_path)

    async def write(self, path: Path, content: Content | AsyncIterable[bytes], *, mode: int | None = None) -> None:
        """Writes text as UTF-8, bytes, or in constant memory an open file or an iterable. It makes missing folders."""
        query = self._query(path)
        if mode is not None:
            query["mode"] = f"{arguments.number('mode', mode, 0, 0o7777):o}"
        headers = {"content-type": "application/octet-stream"}
        reply = await self._agent.send("POST", "/files", headers, local_files.body(content), query=query)
        await reply.read()

    async def upload(self, local_path: Path, path: Path) -> None:
        """Copies a file in, with its permissions, in constant memory."""
        with await blocking(open, local_path, "rb") as file:
            await self.write(path, file, mode=os.fstat(file.fileno()).st_mode & 0o777)

    async def list(self, path: Path = ".", *, depth: int = 1) -> Entries:
        """What is in a folder and `depth` levels down, depth first and by name."""
        message = {"path": arguments.path(path), "depth": arguments.number("depth", depth, 1, (1 << 32) - 1)}
        reply = await self._call("ListDir", message, limit=LIST_LIMIT)
        return [replies.file_info(entry) for entry in replies.field(reply, "entries", Entries())]

    async def stat(self, path: Path) -> FileInfo:
        return replies.file_info((await self._call("Stat", {"path": arguments.path(path)})).get("entry"))

    async def exists(self, path: Path) -> bool:
        try:
            await self.stat(path)
        except FileNotFound:
            return False
        return True

    async def make_dir(self, path: Path) -> None:
        """Makes a folder and those above it, unless it is there."""
        try:
            await self._call("MakeDir", {"path": arguments.path(path)})
        except AgentError as error:
            if error.reason != "ALREADY_EXISTS":
                raise

    async def move(self, source: Path, destination: Path) -> None:
        message = {"source": arguments.path(source), "destination": arguments.path(destination)}
        await self._call("Move", message, is_slow=True)

    async def remove(self, path: Path) -> None:
        """Removes a file, or a folder with all that is in it, if it is there."""
        await self._call("Remove", {"path": arguments.path(path)}, is_slow=True)

    @asynccontextmanager
    async def watch(
        self, path: Path = ".", *, recursive: bool = False, timeout: Duration | None = None
    ) -> AsyncIterator[AsyncIterator[FileEvent]]:
        """Gives the changes in a folder from the start of the block. They end after `timeout`, if that is set."""
        span = math.inf if timeout is None else seconds("timeout", timeout)
        message = {"path": arguments.path(path), "recursive": bool(recursive)}
        route = "/filesystem.Filesystem/WatchDir"
        async with aclosing(await self._agent.stream(route, message, user=self._user)) as messages:
            if "start" not in (await messages.next() or {}):
                raise BadReply("the pod's reply does not begin with the watch's start")
            async with aclosing(Changes(self._agent, messages, span)) as changes, aclosing(changes.events()) as events:
                yield events

    async def _call(self, method: str, message: Message, limit: int = REPLY_LIMIT, is_slow: bool = False) -> Message:
        route, timeout = f"/filesystem.Filesystem/{method}", PATIENT if is_slow else TIMEOUT
        return await self._agent.call(route, message, user=self._user, limit=limit, timeout=timeout)

    def _query(self, path: Path) -> dict[str, str]:
        return {"path": arguments.path(path), **({"username": self._user} if self._user else {})}


def _announced_size(reply: Reply) -> int:
    if reply.headers.get("content-encoding", "identity") != "identity":
        raise BadReply("the pod's reply has an encoding that was not asked for")
    if "transfer-encoding" in reply.headers:
        return 0
    if "content-length" not in reply.headers:
        # Such a body ends when its connection does, so a part would look like the whole.
        raise BadReply("the pod's reply does not mark the file's end")
    return int(reply.headers["content-length"])
