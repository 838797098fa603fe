"""What a pod's agent tells of commands and files. The pod is not trusted, so a name may be any text, such as `../x`."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Stream = Literal["stdout", "stderr"]
_SHOWN = 200


@dataclass(frozen=True, kw_only=True)
class CommandResult:
    exit_code: int
    """128 plus the signal, if one ended the command. In an error it is -1 if the command's end was not seen."""
    stdout_bytes: bytes = b""
    stderr_bytes: bytes = b""

    @property
    def stdout(self) -> str:
        """As UTF-8, with U+FFFD for what is not."""
        return self.stdout_bytes.decode(errors="replace")

    @property
    def stderr(self) -> str:
        return self.stderr_bytes.decode(errors="replace")

    def __repr__(self) -> str:
        stdout, stderr = _preview(self.stdout_bytes), _preview(self.stderr_bytes)
        return f"CommandResult(exit_code={self.exit_code}, stdout={stdout}, stderr={stderr})"


@dataclass(frozen=True, kw_only=True)
class Output:
    """A piece of a command's output. It may end anywhere, also within a line."""

    stream: Stream
    data: bytes
    text: str
    """The characters that `data` completes."""


@dataclass(frozen=True, kw_only=True)
class ProcessInfo:
    pid: int
    argv: tuple[str, ...]
    cwd: str = ""


@dataclass(frozen=True, kw_only=True)
class FileInfo:
    name: str
    path: str
    """Absolute."""
    is_dir: bool = False
    """Also of a link to a folder."""
    size: int = 0
    mode: int = 0
    owner: str = ""
    group: str = ""
    modified_at: datetime | None = None
    symlink_target: str | None = None
    """Set only for a symbolic link."""


@dataclass(frozen=True, kw_only=True)
class FileEvent:
    name: str
    """Relative to the watched folder."""
    type: str
    """CREATE, WRITE, REMOVE, RENAME or CHMOD."""


def _preview(data: bytes) -> str:
    more = f" and {len(data) - _SHOWN} more bytes" if len(data) > _SHOWN else ""
    return repr(data[:_SHOWN].decode(errors="replace")) + more
