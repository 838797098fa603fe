"""The arguments of commands and file calls, checked before anything is sent. No error quotes a text."""

from __future__ import annotations

import operator
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypedDict

from .._options import Duration, environment, text
from ..errors import InvalidArgument

Path = str | os.PathLike[str]
Command = str | Sequence[Path]
"""A string goes to the shell. A list is a program and its arguments, which no shell reads."""
Callback = Callable[[str], Awaitable[object] | object]


class StartOptions(TypedDict, total=False):
    env: Mapping[str, str] | None
    """Added to the container's and the lease's."""
    cwd: Path | None
    """The container's working directory unless set, or the home if that is `/` or `user` is another."""
    user: str | None
    """An account of the pod; the container's own unless set."""


class WaitOptions(TypedDict, total=False):
    timeout: Duration | None
    """Raises CommandTimedOut after this time. There is no limit unless set."""
    check: bool
    """Raises CommandFailed for an exit code other than 0."""
    on_stdout: Callback | None
    """Gets the text as it comes. An asynchronous client also takes a coroutine function."""
    on_stderr: Callback | None
    capture: bool
    """False keeps no output for the result, so that any amount may pass."""
    max_output: int
    """Raises OutputTooLarge beyond this many bytes of both streams; 16 MiB unless set."""


class RunOptions(StartOptions, WaitOptions, total=False):
    stdin: str | bytes | None
    """The command's whole input, which is empty unless set."""


def refuse_unknown(options: Mapping[str, object], kind: Any) -> None:
    if unknown := sorted(options.keys() - kind.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")


def process_config(command: Command, options: StartOptions) -> dict[str, object]:
    # Not a login shell, since /etc/profile would replace the image's PATH. The agent falls back to /bin/sh.
    words = ["/bin/bash", "-c", command] if isinstance(command, str) else command
    if isinstance(words, bytes) or not isinstance(words, Sequence) or not words:
        raise InvalidArgument("a command is a string for the shell, or a list of a program and its arguments")
    program, *args = (text("a command", _unwrapped(word)) for word in words)
    config: dict[str, object] = {"cmd": program, "args": args, "envs": environment(options.get("env") or {})}
    if (cwd := options.get("cwd")) is not None:
        config["cwd"] = path(cwd)
    return config


def path(name: Path) -> str:
    if not (checked := text("a path", _unwrapped(name))):
        raise InvalidArgument("a path cannot be empty")
    return checked


def user(name: str | None) -> str | None:
    if name is not None and (not text("a user", name) or ":" in name):
        raise InvalidArgument("a user's name cannot be empty or have a colon")
    return name


def number(name: str, value: int, least: int, most: int = 1 << 62) -> int:
    try:
        if least <= operator.index(value) <= most:
            return operator.index(value)
    except TypeError:
        pass
    bounds = f"of at least {least}" if most == 1 << 62 else f"from {least} to {most}"
    raise InvalidArgument(f"{name} must be a whole number {bounds}, and is {value!r:.40}")


def data(what: str, content: object) -> bytes:
    if isinstance(content, bytes | bytearray | memoryview):
        return bytes(content)
    if not isinstance(content, str):
        raise InvalidArgument(f"{what} must be text or bytes, and is {type(content).__name__}")
    try:
        return content.encode()
    except UnicodeEncodeError:
        raise InvalidArgument(f"{what} has a lone surrogate, which UTF-8 cannot hold") from None


def _unwrapped(word: object) -> object:
    return os.fspath(word) if isinstance(word, os.PathLike) else word
