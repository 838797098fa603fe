"""Arguments, as the API takes them."""

from __future__ import annotations

import base64
import json
import operator
import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import TypedDict
from urllib.parse import quote

from .errors import InvalidArgument, RequestTooLarge
from .models import Priority

Duration = float | timedelta | str
"""Seconds, a timedelta, or text such as "90s" or "1h30m"."""

PAYLOAD_LIMIT = 64 * 1024
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"(\d{1,12}(?:\.\d+)?)(ms|s|m|h|d) ?"


class AcquireOptions(TypedDict, total=False):
    key: str | None
    """Names the lease. While it lives, an acquire with the same key returns it."""
    wait: Duration | None
    """How long to wait for a pod; 30 s unless set. 0 fails fast."""
    ttl: Duration | None
    """How long the lease lasts without a renewal; the pool's unless set."""
    priority: Priority | str | None
    """A "low" acquire waits behind every "normal" one, and leaves the pool's reserve alone."""
    labels: Mapping[str, str] | None
    """For the pod. The pool's `lease.metadataPrefixes` must allow each key."""
    annotations: Mapping[str, str] | None
    wait_for_metadata: bool
    """Return only once the pod carries the labels and annotations."""
    payload: object
    """Posted to the pool's `onLease` hook: bytes as they are, and anything else as JSON."""
    env: Mapping[str, str] | None
    """Variables for every command of the lease, in a pool with an agent. They are its payload."""


def seconds(name: str, span: Duration) -> float:
    if isinstance(span, timedelta):
        span = span.total_seconds()
    elif isinstance(span, str) and re.fullmatch(f"(?:{_PART})+", words := span.strip().lower()):
        span = sum(float(count) * _UNITS[unit] for count, unit in re.findall(_PART, words))
    try:
        if 0 <= float(span) < 1e12:
            return float(span)
    except (OverflowError, TypeError, ValueError):
        pass
    raise InvalidArgument(f"{name} is not a duration: {span!r:.40}; write it like 30, '5m' or '1h30m'")


def segment(what: str, name: str) -> str:
    """A name as one step of a path, whatever it holds."""
    if not isinstance(name, str) or not name.strip(".") or len(name) > 253:
        raise InvalidArgument(f"{name!r:.40} cannot be {what}")
    return quote(name, safe="", errors="replace")


def text(what: str, value: object) -> str:
    """What a program can be given. It is not quoted, since it may be a secret."""
    if not isinstance(value, str):
        raise InvalidArgument(f"{what} must be text, and has the type {type(value).__name__}")
    if re.search("[\0\ud800-\udfff]", value):
        raise InvalidArgument(f"{what} cannot have a NUL character or a lone surrogate")
    return value


def environment(env: Mapping[str, str]) -> dict[str, str]:
    if not isinstance(env, Mapping):
        raise InvalidArgument(f"env must be a mapping of names to values, and is {type(env).__name__}")
    if not all(text("a name in env", name) and "=" not in name for name in env):
        raise InvalidArgument("a name in env cannot be empty or have `=`")
    return {name: text(f"the value of {name!r:.80} in env", value) for name, value in env.items()}


def id_list(lease_ids: Iterable[str]) -> list[str]:
    """The synchronous client calls this on the caller's thread, since the iterable may itself call that client."""
    if isinstance(lease_ids, str | bytes):
        raise InvalidArgument("give a list of lease IDs, not one ID")
    return list(lease_ids)


def acquire_fields(options: AcquireOptions) -> dict[str, object]:
    """The fields that every attempt of an acquire shares, but for the key."""
    if unknown := sorted(options.keys() - AcquireOptions.__optional_keys__):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    fields: dict[str, object] = {}
    if (ttl := options.get("ttl")) is not None:
        fields["ttl"] = seconds("ttl", ttl)
    if (priority := options.get("priority")) is not None:
        fields["priority"] = str(priority).strip().upper()
    if labels := options.get("labels"):
        fields["labels"] = dict(labels)
    if annotations := options.get("annotations"):
        fields["annotations"] = dict(annotations)
    if options.get("wait_for_metadata"):
        fields["waitForMetadata"] = True
    payload = options.get("payload")
    if env := options.get("env"):
        if payload is not None:
            raise InvalidArgument("give env or payload, not both")
        payload = {"env": environment(env)}
    if payload is not None:
        fields["payloadBase64"] = base64.b64encode(_payload(payload)).decode()
    return fields


def batch_fields(count: int, least: int | None) -> dict[str, object]:
    fields: dict[str, object] = {}
    for name, number in (("count", count), ("min", count if least is None else least)):
        try:
            # Also takes NumPy's integers, which JSON does not.
            fields[name] = operator.index(number)
        except TypeError:
            raise InvalidArgument(f"{name} is not a whole number: {number!r:.40}") from None
    return fields


def _payload(payload: object) -> bytes:
    if isinstance(payload, bytes | bytearray | memoryview):
        data = bytes(payload)
    else:
        try:
            written = json.dumps(payload, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        except (RecursionError, TypeError, ValueError) as error:
            raise InvalidArgument(f"payload must be bytes or fit JSON: {error}") from None
        data = written.encode(errors="backslashreplace")
    if len(data) > PAYLOAD_LIMIT:
        raise RequestTooLarge(f"payload has {len(data)} bytes, and the limit is {PAYLOAD_LIMIT}")
    return data
