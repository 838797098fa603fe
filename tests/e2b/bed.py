"""What the tests share. tests/scenarios/e2b.rs starts two replicas of the adapter, and sets the variables."""

import json
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import e2b
import httpx
from e2b import Sandbox

T = TypeVar("T")
S = TypeVar("S", bound=Sandbox)

PATIENCE = 120
LONG = 900
"""A timeout that no run of the suite reaches."""
IS_OLD = version("e2b") == "2.31.0"
API = os.environ["E2B_API_URL"]
KEY = os.environ["E2B_API_KEY"]
TLS_DOMAIN = os.environ["TLS_DOMAIN"]
KEYS_FILE = Path(os.environ["KEYS_FILE"])

NotRunning = e2b.TimeoutException if IS_OLD else e2b.SandboxNotRunningException


def until(check: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return value


def create_patiently(kind: type[S], **options: Any) -> S:
    """A slow machine takes longer to start a kernel than a create waits."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            return kind.create(timeout=LONG, **options)
        except e2b.SandboxException as error:
            if time.monotonic() > deadline or not ("POOL_STARTING" in str(error) or "POOL_AT_MAX" in str(error)):
                raise


def api(method: str, path: str, key: str = KEY, **request: Any) -> httpx.Response:
    return httpx.request(method, API + path, headers={"X-API-KEY": key}, timeout=PATIENCE, **request)


def write_keys(text: str) -> None:
    """At once, as Kubernetes changes a mounted Secret."""
    draft = KEYS_FILE.with_suffix(".new")
    draft.write_text(text)
    draft.rename(KEYS_FILE)


def add_key(key: str, **account: object) -> str:
    keys = json.loads(KEYS_FILE.read_text())["keys"]
    write_keys(json.dumps({"keys": [*keys, {**keys[0], "key": key, **account}]}))
    until(lambda: api("GET", "/v2/sandboxes", key).status_code != 401)
    return key


@dataclass
class Way:
    """One way to point the SDK at the adapter, and a plain HTTP client that goes the same way."""

    proxy: str | None
    web: httpx.Client

    def connect(self, sandbox: Sandbox) -> Sandbox:
        return type(sandbox).connect(sandbox.sandbox_id, proxy=self.proxy)

    def visit(self, host: str, path: str = "/", headers: dict[str, str] | None = None) -> httpx.Response:
        if self.proxy:
            return self.web.get(f"https://{host}{path}", headers=headers)
        # Only a browser knows by itself where the names under localhost are.
        return self.web.get(API + path, headers={"Host": host, **(headers or {})})
