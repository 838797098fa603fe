"""A running server, a stand-in for the agent's socket, and a small client."""

import contextlib
import json
import os
import socket
import subprocess
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import httpx

LEASE_ENV = {"FROM_LEASE": "it's $leased", "TZ": "XYZ-3", "PYTHONPATH": "/from/lease"}
MEMORY_LIMIT_BYTES = 1 << 30


class Reply:
    def __init__(self, events: list[dict[str, Any]]) -> None:
        self.events = events
        self.stdout = "".join(event["text"] for event in self.of("stdout"))
        self.stderr = "".join(event["text"] for event in self.of("stderr"))
        self.results = self.of("result")
        self.error = next(iter(self.of("error")), None)
        self.text = next((result["text"] for result in self.results if result["is_main_result"]), None)

    def of(self, kind: str) -> list[dict[str, Any]]:
        return [event for event in self.events if event["type"] == kind]


class Server:
    def __init__(self, home: Path, stop_seconds: float) -> None:
        self.home = home
        self.lease_env: dict[str, str] = {}
        name = f"interpreter-test/{uuid.uuid4()}"
        self._agent = socket.socket(socket.AF_UNIX)
        self._agent.bind("\0" + name)
        self._agent.listen()
        threading.Thread(target=self._give_env, daemon=True).start()
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "PYTHONPATH": str(Path(__file__).parent.parent),
            "MEMORY_LIMIT_BYTES": str(MEMORY_LIMIT_BYTES),
            "OMP_NUM_THREADS": "1",
        }
        flags = [f"--ready-file={home}/ready", f"--env-socket={name}", f"--stop-seconds={stop_seconds}", "--port=0"]
        command = [os.environ["INTERPRETER_PYTHON"], "-P", "-m", "interpreter", *flags]
        self.log = home / "log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, cwd=home, env=env, stdout=log, stderr=log)
        until(lambda: self.log.read_text().endswith("\n"))
        assert (home / "ready").exists(), self.log.read_text()
        self.http = httpx.Client(base_url=f"http://{self.log.read_text().split()[-1]}", timeout=120, trust_env=False)
        self.lease_env = LEASE_ENV

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(60) == 0
        assert self.log.read_text().splitlines()[1:] == [], "no code, output or fault may reach the pod's log"

    def _give_env(self) -> None:
        while True:
            with self._agent.accept()[0] as connection:
                connection.sendall(json.dumps(self.lease_env).encode())

    @contextlib.contextmanager
    def start(self, code: str, **fields: object) -> Iterator[Iterator[dict[str, Any]]]:
        """Hangs up at the end of the block."""
        with self.http.stream("POST", "/execute", json={"code": code, **fields}) as response:
            assert response.status_code == 200, response.read()
            yield (json.loads(line, parse_constant=not_json) for line in response.iter_lines())

    def run(self, code: str, **fields: object) -> Reply:
        with self.start(code, **fields) as events:
            reply = Reply(list(events))
        assert reply.events[-1] == {"type": "end_of_execution"}
        return reply


def not_json(constant: str) -> None:
    raise AssertionError(f"{constant} is not JSON")


def first(events: Iterator[dict[str, Any]], kind: str) -> dict[str, Any]:
    return next(event for event in events if event["type"] == kind)


def until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def has_ended(pid: int | str) -> bool:
    try:
        return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


def resident_mib(pid: int | str) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") >> 20
