"""The lines of a reply to /execute, and how Jupyter's messages become them."""

import itertools
import json
import re
import time
from typing import Any

Event = dict[str, Any]

DATA_TYPE = "application/vnd.warmpod.columns+json"
FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    DATA_TYPE: "data",
}
MAX_MESSAGE_BYTES = 16 << 20
# What a kernel sends in place of the content of a larger message. Its value is the size.
TOO_LARGE = "warmpod_too_large"
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def text(stream: str, written: str) -> Event:
    return {"type": stream, "text": written, "timestamp": time.time_ns()}


def notice(message: str) -> Event:
    """The server's own words, for what is no failure of this call."""
    return text("stderr", f"[interpreter] {message}\n")


def error(name: str, value: str, traceback: str = "") -> Event:
    return {"type": "error", "name": name, "value": value, "traceback": traceback or f"{name}: {value}"}


def traceback_text(frames: list[str]) -> str:
    lines = []
    for frame, run in itertools.groupby(frames):
        lines.append(COLOUR.sub("", frame).rstrip("\n"))
        if repeats := len(list(run)) - 1:
            lines.append(f"  [{repeats} more of the same]")
    return "\n".join(lines)


def result(bundle: dict[str, Any], is_main: bool) -> Event:
    event = {FIELDS[mime]: value for mime, value in bundle.items() if mime in FIELDS}
    extra = {mime: value for mime, value in bundle.items() if mime not in FIELDS}
    shown = event.get("text")
    # Callers of E2B expect a string's repr without its quotes.
    if isinstance(shown, str) and len(shown) > 1 and shown[0] == shown[-1] and shown[0] in "'\"":
        event["text"] = shown[1:-1]
    return {"type": "result", "is_main_result": is_main, **event, **({"extra": extra} if extra else {})}


def from_message(kind: str, content: dict[str, Any]) -> Event | None:
    if TOO_LARGE in content:
        size, limit = content[TOO_LARGE], MAX_MESSAGE_BYTES >> 20
        return error("ResultTooLarge", f"a result of {size} bytes is over the limit of {limit} MiB; write it to a file")
    match kind:
        case "execute_input":
            return {"type": "number_of_executions", "execution_count": content["execution_count"]}
        case "execute_result" | "display_data" | "update_display_data":
            return result(content["data"], kind == "execute_result")
        case "error":
            return error(content["ename"], content["evalue"], traceback_text(content["traceback"]))
    return None


def encode(events: list[Event]) -> bytes:
    # ASCII only, because the SDK also splits lines at characters such as U+2028.
    return "".join(json.dumps(event) + "\n" for event in events).encode("ascii")
