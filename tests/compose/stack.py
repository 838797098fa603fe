"""Drives the compose stack. Every request starts in a container on its internal networks."""

import json
import re
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode

REPO = Path(__file__).resolve().parents[2]
SERVICES = ("cache", "watcher", "prober", "evictor", "provisioner")
ADAPTERS = ("gateway", "e2b")
API = "http://cache:7070/v1/namespaces/default"

T = TypeVar("T")


def run(*command: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    done = subprocess.run(
        command, input=stdin, env=env, cwd=REPO, capture_output=True, text=True, timeout=420
    )
    assert done.returncode == 0, f"{' '.join(command)}: {done.stdout}{done.stderr}"
    return done.stdout


def compose(*arguments: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    return run("docker", "compose", *arguments, stdin=stdin, env=env)


def up(*arguments: str, env: Mapping[str, str] | None = None) -> None:
    compose("up", "--detach", "--wait", "--wait-timeout", "360", *arguments, env=env)


def down() -> None:
    try:
        compose("down")
    except AssertionError as failure:
        # Docker can miscount a network's endpoints, and then keeps it until the engine restarts.
        if "has active endpoints" not in str(failure):
            raise
    assert not containers()


def containers() -> list[Any]:
    return [json.loads(line) for line in compose("ps", "--all", "--format", "json").splitlines()]


def documented(start: str, page: str = "docs/compose.md") -> list[str]:
    [line] = re.findall(f"^{re.escape(start)}.*", (REPO / page).read_text(), re.M)
    return shlex.split(line, comments=True)


def address_of(service: str, network: str) -> Any:
    [container] = json.loads(run("docker", "inspect", f"warmpod-test-{service}-1"))
    return container["NetworkSettings"]["Networks"][f"warmpod-test_{network}"]["IPAddress"]


def inside(service: str, *command: str, stdin: str = "") -> str:
    """As `docker compose exec`, without the cost of loading the project for every poll."""
    return run("docker", "exec", "-i", f"warmpod-test-{service}-1", *command, stdin=stdin)


def kubectl(*arguments: str, stdin: str = "") -> str:
    return inside("kubernetes", "kubectl", *arguments, stdin=stdin)


def warmpod(*arguments: str) -> Any:
    return json.loads(inside("cache", "warmpod", *arguments, "-o", "json"))


def curl(*arguments: str, stdin: str = "") -> str:
    return inside("caller", "curl", "-sS", "--max-time", "150", *arguments, stdin=stdin)


def get(url: str, **query: object) -> Any:
    return json.loads(curl("--fail-with-body", f"{url}?{urlencode(query)}" if query else url))


def eventually(check: Callable[[], T], seconds: float = 120) -> T:
    """Repeats a check until it raises no AssertionError and returns something true."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            result = check()
            assert result, f"still {result!r} after {seconds} s"
            return result
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def try_acquire(pool: str, **body: str) -> Any:
    return json.loads(curl("--json", json.dumps(body), f"{API}/pools/{pool}/leases"))


def acquire(pool: str, **body: str) -> Any:
    lease = try_acquire(pool, **{"wait": "120s", **body})
    assert lease.get("state") == "ACTIVE", lease
    return lease


def release(lease: Any) -> None:
    curl("--fail-with-body", "-X", "DELETE", f"{API}/leases/{lease['id']}")


def ready_pods(pool: str) -> list[Any]:
    pods = get(f"{API}/pools/{pool}/pods").get("pods", [])
    return [pod for pod in pods if pod["state"] == "READY" and not pod.get("lease")]


def create_pool(name: str, pod: Mapping[str, object] | None = None, **spec: object) -> None:
    """Makes a pool like the example, with some fields of its spec and of its pod's replaced."""
    pool = json.loads(kubectl("get", "warmpool", "example", "-o", "json"))
    pool["spec"]["template"]["spec"].update(pod or {})
    pool["spec"].update(spec)
    pool.pop("status", None)
    kubectl("apply", "-f", "-", stdin=json.dumps(pool | {"metadata": {"name": name}}))
    eventually(lambda: any(known["name"] == name for known in get(f"{API}/pools")["pools"]))


def prometheus(path: str, **query: object) -> Any:
    return get(f"http://prometheus:9090/api/v1/{path}", **query)["data"]


def instant(expression: str) -> list[Any]:
    return list(prometheus("query", query=expression)["result"])
