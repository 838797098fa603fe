"""The calls themselves, each with a deadline, and retried while warmpod is away."""

from __future__ import annotations

import json
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from typing import Any, TypeVar

import anyio
import httpx

from . import errors
from ._config import Config
from ._connections import Connections
from ._options import id_list, segment
from ._per_loop import PerLoop
from .errors import InvalidArgument, RequestTooLarge, Unreachable, WarmpodError
from .models import Lease, decode

T = TypeVar("T")
Result = Lease | WarmpodError
"""What a call on many leases gives for one of them."""

BATCH_LIMIT = 1000
PAGE_SIZE = 1000
DEADLINE = 15.0
CONNECT_TIMEOUT = 3.0
REQUEST_LIMIT = 256 * 1024
# A watch is silent while nothing changes, so only a new connection shows that the server is still there.
WATCH_SILENCE = 60.0
# The replica or its way to Postgres failed, and the very next try may find another.
PASSING = (Unreachable, errors.ShuttingDown, errors.StoreUnavailable, errors.AuthUnavailable)


class Patience:
    """How long one call goes on after its first failure."""

    def __init__(self, span: float) -> None:
        self._span = span
        self._failing_since: float | None = None

    def restore(self) -> None:
        self._failing_since = None

    async def bear(self, error: WarmpodError) -> None:
        """Pauses before the next try, or raises the error."""
        if self._failing_since is None:
            self._failing_since = time.monotonic()
        failing_for = time.monotonic() - self._failing_since
        if not isinstance(error, PASSING) or failing_for >= self._span:
            raise error
        await anyio.sleep(min(max(failing_for / 2, 0.02), 0.5))


class Api:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._base = f"{config.url}/v1/namespaces/{segment('a namespace', config.namespace)}"
        self._connections = PerLoop(partial(Connections, config.tls))

    async def aclose(self) -> None:
        """Later calls still work, so that a block in another thread or task can release its lease."""
        await self._connections.get().aclose()

    async def attempt(
        self, read: Callable[[Any], T], method: str, path: str, fields: Mapping[str, object], deadline: float = DEADLINE
    ) -> T:
        """One try. `read` makes the result from the reply's JSON."""
        request, connections = self._request(method, path, fields), self._connections.get()
        failure = self._unreachable(f"no reply within {deadline:g} s")
        with anyio.move_on_after(deadline):
            try:
                response = await connections.for_calls.send(request)
            except httpx.RequestError as error:
                failure = self._unreachable(_root_cause(error))
                failure.connected = not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            else:
                try:
                    return self._open(read, response, response.content)
                except PASSING:
                    connections.doubt()
                    raise
        connections.doubt()
        # Raised out here, so that it does not carry the request along as its context.
        raise failure

    async def hedged(
        self,
        read: Callable[[Any], T],
        method: str,
        path: str,
        fields: Mapping[str, object],
        deadline: float,
        every: float,
    ) -> T:
        """One try, and while that has no reply another on a new connection `every` so many seconds.

        The first one stays until its deadline, so that a server that is only slow is still heard.
        """
        outcomes: list[T | WarmpodError] = []

        async def attempt(is_first: bool) -> None:
            try:
                outcomes.append(await self.attempt(read, method, path, fields, deadline if is_first else every))
            except WarmpodError as error:
                if not is_first and isinstance(error, PASSING):
                    return
                outcomes.append(error)
            tries.cancel_scope.cancel()

        async with anyio.create_task_group() as tries:
            tries.start_soon(attempt, True)
            while True:
                await anyio.sleep(every)
                self._connections.get().doubt()
                tries.start_soon(attempt, False)
        if isinstance(outcomes[0], WarmpodError):
            raise outcomes[0]
        return outcomes[0]

    async def call(self, read: Callable[[Any], T], method: str, path: str, fields: Mapping[str, object]) -> T:
        patience = Patience(self.config.retry_for)
        while True:
            try:
                return await self.attempt(read, method, path, fields)
            except WarmpodError as error:
                await patience.bear(error)

    async def on_lease(self, method: str, lease_id: str, action: str = "", **fields: object) -> Lease:
        return await self.call(read_lease, method, lease_path(lease_id) + action, fields)

    async def release(self, lease_id: str, discard: bool) -> Lease:
        return await self.on_lease("DELETE", lease_id, **({"discard": "true"} if discard else {}))

    async def on_leases(self, action: str, lease_ids: Iterable[str], **fields: object) -> list[Result]:
        """One result for each ID, in their order."""
        ids, results = id_list(lease_ids), list[Result]()
        for start in range(0, len(ids), BATCH_LIMIT):
            part = ids[start : start + BATCH_LIMIT]
            read = partial(read_results, len(part))
            results += await self.call(read, "POST", f"/leases/{action}", {"ids": part, **fields})
        return results

    async def release_each(self, leases: Sequence[Lease]) -> list[Result]:
        """Tidies up, so an error of the whole call is not raised, but is every lease's result."""
        try:
            if len(leases) == 1:
                return [await self.release(leases[0].id, discard=False)]
            return await self.on_leases("release", [lease.id for lease in leases])
        except WarmpodError as error:
            return [error] * len(leases)

    async def items(self, kind: type[T], path: str, **fields: object) -> AsyncGenerator[T, None]:
        """Follows a list to its last page. The path ends with the name of the reply's field."""

        def read(page: Any) -> tuple[list[T], str]:
            return [decode(kind, item) for item in page[path.rpartition("/")[2]]], page.get("nextPageToken", "")

        while True:
            items, fields["pageToken"] = await self.call(read, "GET", path, fields)
            for item in items:
                yield item
            if not fields["pageToken"]:
                return

    async def watch(self, lease_id: str) -> AsyncGenerator[Lease, None]:
        patience, last = Patience(self.config.retry_for), None
        while True:
            try:
                async with aclosing(self.watch_once(lease_id)) as leases:
                    async for lease in leases:
                        patience.restore()
                        if lease != last:
                            yield (last := lease)
                        if not lease.active:
                            return
            except WarmpodError as error:
                await patience.bear(error)

    async def watch_once(self, lease_id: str) -> AsyncGenerator[Lease, None]:
        """The leases of one connection. It finishes without an error only after a long silence."""
        request = self._request("GET", f"{lease_path(lease_id)}/watch", {}, silence=WATCH_SILENCE)
        why, heard = "the watch broke off", False
        try:
            async with aclosing(await self._connections.get().fresh.send(request, stream=True)) as response:
                if response.status_code != 200:
                    self._open(read_lease, response, await response.aread())
                # aiter_lines would also split at the Unicode separators that an annotation may hold.
                rest = b""
                async for chunk in response.aiter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    for line in filter(bytes.strip, lines):
                        heard = True
                        yield self._open(read_lease, response, line)
        except httpx.RequestError as error:
            if heard and isinstance(error, httpx.ReadTimeout):
                return
            why = _root_cause(error)
        raise self._unreachable(why)

    def _request(
        self, method: str, path: str, fields: Mapping[str, Any], silence: float | None = None
    ) -> httpx.Request:
        build = partial(
            self._connections.get().for_calls.build_request,
            method,
            self._base + path,
            timeout=httpx.Timeout(silence, connect=CONNECT_TIMEOUT),
        )
        headers = self.config.headers()
        if method != "POST":
            return build(params=fields, headers=headers)
        try:
            body = json.dumps(fields, separators=(",", ":")).encode()
        except TypeError as error:
            raise InvalidArgument(f"an argument must be text: {error}") from None
        # The server would hang up in the middle of a far larger body, which looks like an outage.
        if len(body) > REQUEST_LIMIT:
            raise RequestTooLarge(f"the request has {len(body)} bytes, and the limit is {REQUEST_LIMIT}")
        headers["content-type"] = "application/json"
        return build(content=body, headers=headers)

    def _open(self, read: Callable[[Any], T], response: httpx.Response, content: bytes) -> T:
        try:
            body = json.loads(content)
            if refusal := errors.from_json(body, response.headers.get("retry-after", "")):
                raise refusal
            if response.status_code == 200:
                return read(body)
        except (LookupError, TypeError, ValueError):
            pass
        # The body is not quoted, since a stranger's page may echo the request.
        if response.status_code in (502, 503, 504):
            raise self._unreachable(f"something on the way answered HTTP {response.status_code}")
        raise WarmpodError(f"the reply from {self.config.url} (HTTP {response.status_code}) is not warmpod's")

    def _unreachable(self, why: str) -> Unreachable:
        return Unreachable(f"cannot reach warmpod at {self.config.url}: {why}")


def read_lease(body: object) -> Lease:
    return decode(Lease, body)


def read_results(count: int, body: Any) -> list[Result]:
    if len(body["results"]) != count:
        raise ValueError("not one result for each ID")
    return [errors.from_json(result) or read_lease(result["lease"]) for result in body["results"]]


def lease_path(lease_id: str) -> str:
    return "/leases/" + segment("a lease's ID", lease_id)


def pool_path(pool: str) -> str:
    return "/pools/" + segment("a pool's name", pool)


def _root_cause(error: BaseException) -> str:
    """httpx's own text may say only that all attempts failed."""
    text = str(error) or type(error).__name__
    if isinstance(error, httpx.TimeoutException):
        return text
    while cause := error.__cause__ or error.__context__:
        error = cause
        if isinstance(error, OSError) and str(error):
            text = str(error)
    return text
