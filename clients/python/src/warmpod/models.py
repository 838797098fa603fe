"""What the API's replies hold. Fields that this release does not know are dropped, and unknown enum values kept."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import datetime, timedelta
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

T = TypeVar("T")


class _OpenEnum(str, Enum):
    """Equal to its name on the wire. A newer server's value becomes a member on the spot."""

    @classmethod
    def _missing_(cls, value: object) -> _OpenEnum:
        member = str.__new__(cls, value)
        member._name_ = member._value_ = str(value)
        return member

    def __str__(self) -> str:
        return self.name


class Priority(_OpenEnum):
    NORMAL = "NORMAL"
    LOW = "LOW"
    """Waits behind every normal acquire, and leaves the pool's reserve alone."""


class LeaseState(_OpenEnum):
    ACTIVE = "ACTIVE"
    RELEASED = "RELEASED"
    EXPIRED = "EXPIRED"
    LOST = "LOST"


class Notice(_OpenEnum):
    SILENT = "SILENT"
    """The pod is suspected of not answering."""
    RESTARTED = "RESTARTED"
    """A container has restarted since the grant."""
    DRAINING = "DRAINING"
    """The pod takes no new lease. If its node is being drained, the message says when the lease ends."""
    WANTED = "WANTED"
    """Others are waiting: give the lease back if it is idle."""
    METADATA_REFUSED = "METADATA_REFUSED"
    """Kubernetes refused the lease's labels or annotations, and the message says why."""


class PodState(_OpenEnum):
    REQUESTED = "REQUESTED"
    STARTING = "STARTING"
    READY = "READY"
    SUSPECT = "SUSPECT"
    RETIRED = "RETIRED"
    GONE = "GONE"
    RESETTING = "RESETTING"


@dataclass(frozen=True, kw_only=True)
class LeasedPod:
    name: str
    uid: str = ""
    ip: str = ""
    node: str = ""
    service: str = ""


@dataclass(frozen=True, kw_only=True)
class Lease:
    id: str
    namespace: str
    pool: str
    state: LeaseState
    created: bool = False
    """Whether the acquire that returned this made the lease, rather than found it by its key."""
    key: str = ""
    holder: str = ""
    pod: LeasedPod
    address: str
    """host:port of the template's first container port, or else of the probe's."""
    endpoints: Mapping[str, str] = field(default_factory=dict)
    ttl: timedelta
    created_at: datetime
    expires_at: datetime
    max_expires_at: datetime
    ended_at: datetime | None = None
    reason: str = ""
    message: str = ""
    notices: tuple[Notice, ...] = ()
    notice_messages: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    shared: bool = False
    repeatable: bool = False
    recycled: bool = False
    """The pod serves another lease after this one, so its ports are reached only through its agent."""
    agent_token: str = field(default="", repr=False, compare=False)
    """Opens the pod's agent, if it has one. Of the calls, only an acquire, a get and a list give it."""

    @property
    def active(self) -> bool:
        return self.state == LeaseState.ACTIVE


@dataclass(frozen=True, kw_only=True)
class Condition:
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a pool did in a span of time. A figure that has nothing to be computed from is None."""

    start: datetime
    span: timedelta
    hits: float = 0
    misses: float = 0
    hit_rate: float | None = None
    wait_mean_seconds: float | None = None
    wait_p95_seconds: float | None = None
    start_mean_seconds: float | None = None
    starts: float = 0
    free_pod_seconds: float = 0
    leased_pod_seconds: float = 0
    starting_pod_seconds: float = 0
    free_cpu_seconds: float = 0
    free_memory_byte_seconds: float = 0


@dataclass(frozen=True, kw_only=True)
class Pool:
    namespace: str
    name: str
    warm: int = 0
    max: int = 0
    ready: int = 0
    starting: int = 0
    suspect: int = 0
    leased: int = 0
    terminating: int = 0
    outdated: int = 0
    waiting: int = 0
    resources: Mapping[str, str] = field(default_factory=dict)
    conditions: tuple[Condition, ...] = ()
    slots: int = 0
    """How many leases a pod takes at once. 0: the pool is single-use."""
    reserve: int = 0
    """Free pods that a low acquire may not take."""
    max_per_caller: int = 0
    """The most live leases of one identity. 0: there is no limit."""
    warm_target: int = 0
    """The free pods that it aims at now: `warm`, or what autoWarm has chosen."""
    resetting: int = 0
    """Recycled pods between two leases."""
    labels: Mapping[str, str] = field(default_factory=dict)
    created_at: datetime | None = None
    usage: Usage | None = field(default=None, compare=False)
    """Over the last hour. It changes with the clock, so it is left out of comparisons."""


@dataclass(frozen=True, kw_only=True)
class Pod:
    namespace: str
    pool: str
    name: str
    uid: str = ""
    state: PodState
    ip: str = ""
    node: str = ""
    lease: str = ""
    revision: str = ""
    draining: bool = False
    reason: str = ""
    message: str = ""
    created_at: datetime
    leases: int = 0
    slots: int = 0
    service: str = ""
    status: str = ""
    """starting, ready (and free), leased, resetting, suspect, terminating or gone."""


@dataclass(frozen=True, kw_only=True)
class Event:
    """One step in a pod's history."""

    id: int
    time: datetime
    pool: str
    pod: str
    type: str
    reason: str = ""
    message: str = ""
    lease: str = ""
    trace_id: str = ""
    namespace: str = ""


def decode(kind: type[T], value: object) -> T:
    """Reads a model from its JSON form. Raises ValueError if that is something else."""
    try:
        model: T = _convert(kind, value)
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(f"not a {kind.__name__}: {error}") from None
    return model


@cache
def _layout(kind: Any) -> list[tuple[str, str, Any]]:
    """Each field's name, its name in JSON, and its type."""
    types = get_type_hints(kind)
    names = [member.name for member in fields(kind)]
    return [(name, re.sub("_(.)", lambda match: match[1].upper(), name), types[name]) for name in names]


def _convert(kind: Any, value: Any) -> Any:
    if get_origin(kind) is tuple:
        return tuple(_convert(get_args(kind)[0], item) for item in value)
    if get_origin(kind) is Mapping:
        return dict(value)
    if get_origin(kind) is UnionType:
        return _convert(get_args(kind)[0], value)
    if kind is datetime:
        # Python 3.10 reads neither a Z nor nanoseconds.
        return datetime.fromisoformat(re.sub(r"(\.\d{6})\d+", r"\1", value).replace("Z", "+00:00"))
    if kind is timedelta:
        return timedelta(seconds=float(value.removesuffix("s")))
    if isinstance(kind, type) and is_dataclass(kind):
        present = [(name, part, value[key]) for name, key, part in _layout(kind) if value.get(key) is not None]
        return kind(**{name: _convert(part, item) for name, part, item in present})
    return kind(value)
