"""What the agent's replies mean. Whatever a pod sends gives a value of the right type, or BadReply."""

from __future__ import annotations

import base64
import json
import re
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from ..agent_errors import AgentError, BadReply, PermissionDenied
from ..agent_models import FileEvent, FileInfo, ProcessInfo, Stream
from ..errors import InvalidArgument, WarmpodError
from ..models import decode

T = TypeVar("T")
Message = dict[str, Any]

MESSAGE_LIMIT = 500
# Python spends up to 100 bytes on a value that takes 3 in JSON. This many are enough for 100,000 files.
VALUE_LIMIT = 1_500_000
# The routes that are not RPCs have only a status.
_CODES = {
    400: "invalid_argument",
    401: "unauthenticated",
    403: "permission_denied",
    404: "not_found",
    **dict.fromkeys((413, 429, 507), "resource_exhausted"),
}


class Started(NamedTuple):
    pid: int


class Data(NamedTuple):
    stream: Stream
    data: bytes


class Ended(NamedTuple):
    exit_code: int


def parse(body: bytes) -> Message:
    if len(body) > VALUE_LIMIT and sum(body.count(mark) for mark in b",[{") > VALUE_LIMIT:
        raise BadReply(f"the pod's reply is over the limit of {VALUE_LIMIT} values")
    try:
        message = json.loads(body)
    except (RecursionError, ValueError):
        message = None
    if not isinstance(message, dict):
        raise BadReply("the pod's reply is not a JSON object")
    return message


def printable(text: str) -> str:
    """The pod's words, fit for one line of a log or a terminal."""
    shown = "".join(character if character.isprintable() else " " for character in text[:MESSAGE_LIMIT]).strip()
    return shown + ("…" if len(text) > MESSAGE_LIMIT else "")


def refusal(status: int, body: Message, not_found: type[AgentError]) -> WarmpodError:
    """From `{code, message}`."""
    code, words = body.get("code"), body.get("message")
    if not (isinstance(code, str) and re.fullmatch("[a-z_]{1,40}", code)):
        code = _CODES.get(status, "unknown")
    message = printable(words if isinstance(words, str) else "") or f"the agent refused with {code} (HTTP {status})"
    kinds: dict[str, type[WarmpodError]] = {
        "invalid_argument": InvalidArgument,
        "not_found": not_found,
        "permission_denied": PermissionDenied,
    }
    error = kinds.get(code, AgentError)(message)
    if code not in kinds:
        error.reason = code.upper()
    return error


def field(message: object, name: str, default: T) -> T:
    """Protobuf's JSON leaves a default out."""
    if not isinstance(message, dict):
        raise BadReply(f"the pod's reply has no object around {name}")
    value = message.get(name)
    if value is None:
        return default
    # Protobuf's JSON writes a 64-bit number as text.
    if type(default) is int and isinstance(value, str) and re.fullmatch("-?[0-9]{1,20}", value):
        value = int(value)
    if not isinstance(value, type(default)):
        raise BadReply(f"{name} in the pod's reply has the wrong type")
    return value


def process_event(message: Message) -> Started | Data | Ended | None:
    """None for a keep-alive, and for what only a newer agent sends."""
    match field(message, "event", Message()):
        case {"start": start}:
            return Started(_pid(start))
        case {"data": {"stdout": text}} | {"data": {"pty": text}}:
            return Data("stdout", _bytes(text))
        case {"data": {"stderr": text}}:
            return Data("stderr", _bytes(text))
        case {"end": end}:
            return Ended(_exit_code(end))
    return None


def process_info(message: object) -> ProcessInfo:
    config = field(message, "config", Message())
    argv = (field(config, "cmd", ""), *field(config, "args", list[str]()))
    if not all(isinstance(word, str) for word in argv):
        raise BadReply("args in the pod's reply has the wrong type")
    return ProcessInfo(pid=_pid(message), argv=argv, cwd=field(config, "cwd", ""))


def file_info(entry: object) -> FileInfo:
    if not (path := field(entry, "path", "")):
        raise BadReply("a file in the pod's reply has no path")
    target = field(entry, "symlinkTarget", "")
    return FileInfo(
        name=field(entry, "name", ""),
        path=path,
        is_dir=field(entry, "type", "") == "FILE_TYPE_DIRECTORY",
        size=field(entry, "size", 0),
        mode=field(entry, "mode", 0),
        owner=field(entry, "owner", ""),
        group=field(entry, "group", ""),
        modified_at=_time(field(entry, "modifiedTime", "")),
        symlink_target=target if target or field(entry, "isSymlink", False) else None,
    )


def file_event(message: Message) -> FileEvent | None:
    if not (event := field(message, "filesystem", Message())):
        return None
    return FileEvent(name=field(event, "name", ""), type=field(event, "type", "").removeprefix("EVENT_TYPE_"))


def _pid(message: object) -> int:
    if not 0 < (pid := field(message, "pid", 0)) < 1 << 32:
        raise BadReply("a command in the pod's reply has no pid")
    return pid


def _bytes(text: Any) -> bytes:
    try:
        return base64.b64decode(text, validate=True)
    except (TypeError, ValueError):
        raise BadReply("the output in the pod's reply is not base64") from None


def _time(text: str) -> datetime | None:
    """A file may have a time that Python cannot hold, which must not hide its folder."""
    try:
        return decode(datetime, text)
    except ValueError:
        return None


def _exit_code(end: object) -> int:
    code, status = field(end, "exitCode", 0), field(end, "status", "")
    if 0 < code < 256 or (code == 0 and field(end, "exited", False)):
        return code
    if match := re.fullmatch(r"signal: ([1-9][0-9]?)", status):
        return 128 + int(match[1])
    raise BadReply(f"the command ended with no exit code: {printable(status)}")
