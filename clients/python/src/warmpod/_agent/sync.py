"""Commands and files for the synchronous client. Each call waits for its asynchronous twin."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import AsyncExitStack, closing, contextmanager
from typing import TYPE_CHECKING

from .._background import iterate, run, tidy
from .._options import Duration
from ..agent_models import CommandResult, FileEvent, FileInfo, Output
from .arguments import Path, WaitOptions
from .files import READ_LIMIT, AsyncFiles, Entries
from .local_files import Content
from .process import AsyncProcess

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Process:
    """A command in a held pod. `Hold.start` and `attach` make it."""

    def __init__(self, inner: AsyncProcess) -> None:
        self._inner = inner

    @property
    def pid(self) -> int:
        return self._inner.pid

    @property
    def exit_code(self) -> int | None:
        """None until the command's end has been seen. 128 plus the signal, if one ended it."""
        return self._inner.exit_code

    def output(self) -> Generator[Output, None, None]:
        """The output as it comes, until the command ends. What it gives is not kept for `wait`."""
        return iterate(self._inner.output())

    def wait(self, **options: Unpack[WaitOptions]) -> CommandResult:
        """Waits for the command's end. After a timeout the command goes on, and can be waited for again."""
        return run(self._inner.wait(**options))

    def write(self, data: str | bytes) -> None:
        """To the standard input of a command that was started with `stdin=True`. It waits while that reads nothing."""
        run(self._inner.write(data))

    def close_stdin(self) -> None:
        run(self._inner.close_stdin())

    def signal(self, number: int) -> None:
        """By its number on Linux. Like `kill`, it does nothing to a command that has ended."""
        run(self._inner.signal(number))

    def kill(self) -> None:
        run(self._inner.kill())

    def detach(self) -> None:
        """Stops taking the command's output, and leaves it running."""
        run(self._inner.detach())

    def __repr__(self) -> str:
        return f"<Process {self.pid}: exit code {self.exit_code}>"


class Files:
    """A relative path starts where commands do. `Hold.files` gives it."""

    def __init__(self, inner: AsyncFiles) -> None:
        self._inner = inner

    def as_user(self, user: str) -> Files:
        """The same calls as another account of the pod."""
        return Files(self._inner.as_user(user))

    def read(self, path: Path, *, encoding: str = "utf-8", errors: str = "strict", max_size: int = READ_LIMIT) -> str:
        return run(self._inner.read(path, encoding=encoding, errors=errors, max_size=max_size))

    def read_bytes(self, path: Path, *, max_size: int = READ_LIMIT) -> bytes:
        """Raises ResponseTooLarge for a file over `max_size`."""
        return run(self._inner.read_bytes(path, max_size=max_size))

    def stream(self, path: Path, *, max_size: int | None = None) -> Generator[bytes, None, None]:
        """The file in pieces. One that is cut short ends with an error."""
        return iterate(self._inner.stream(path, max_size=max_size))

    def download(self, path: Path, local_path: Path, *, max_size: int | None = None) -> None:
        """Copies a file out in constant memory. If that fails, a file at `local_path` stays as it was."""
        run(self._inner.download(path, local_path, max_size=max_size))

    def write(self, path: Path, content: Content, *, mode: int | None = None) -> None:
        """Writes text as UTF-8, bytes, or in constant memory an open file or an iterable. It makes missing folders."""
        run(self._inner.write(path, content, mode=mode))

    def upload(self, local_path: Path, path: Path) -> None:
        """Copies a file in, with its permissions, in constant memory."""
        run(self._inner.upload(local_path, path))

    def list(self, path: Path = ".", *, depth: int = 1) -> Entries:
        """What is in a folder and `depth` levels down, depth first and by name."""
        return run(self._inner.list(path, depth=depth))

    def stat(self, path: Path) -> FileInfo:
        return run(self._inner.stat(path))

    def exists(self, path: Path) -> bool:
        return run(self._inner.exists(path))

    def make_dir(self, path: Path) -> None:
        """Makes a folder and those above it, unless it is there."""
        run(self._inner.make_dir(path))

    def move(self, source: Path, destination: Path) -> None:
        run(self._inner.move(source, destination))

    def remove(self, path: Path) -> None:
        """Removes a file, or a folder with all that is in it, if it is there."""
        run(self._inner.remove(path))

    @contextmanager
    def watch(
        self, path: Path = ".", *, recursive: bool = False, timeout: Duration | None = None
    ) -> Iterator[Iterator[FileEvent]]:
        """Gives the changes in a folder from the start of the block. They end after `timeout`, if that is set."""
        stack = AsyncExitStack()
        try:
            events = run(stack.enter_async_context(self._inner.watch(path, recursive=recursive, timeout=timeout)))
            with closing(iterate(events)) as changes:
                yield changes
        finally:
            tidy(stack.aclose())
