"""A sandbox: runs shell commands for whoever holds its lease.

GET  /healthz   for warmpod's probe
POST /lease     warmpod's onLease hook, signed and taken once: {"token": "...", "env": {"NAME": "value"}}
POST /execute   {"command": "...", "stdin": "...", "timeout_seconds": 10}, with the token in X-Sandbox-Token

With SANDBOX_AUTH=none, /execute needs no token and no hook.
"""

import base64
import hmac
import json
import os
import selectors
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

PORT = 8888
BODY_LIMIT = 1024 * 1024
OUTPUT_LIMIT = 1024 * 1024
DEFAULT_SECONDS = 30
MOST_SECONDS = 3600
LINGER_SECONDS = 10


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def check_signature(lease_id: str, body: bytes, signature: str) -> None:
    """warmpod gives each pod a key of its own, so another pod's hook does not pass either."""
    if not (key := os.environ.get("WARMPOD_HOOK_PUBLIC_KEY")):
        raise Refusal(403, "this pod has no WARMPOD_HOOK_PUBLIC_KEY, which warmpod sets if the pool has onLease")
    try:
        public_key = Ed25519PublicKey.from_public_bytes(base64.b64decode(key, validate=True))
        public_key.verify(base64.b64decode(signature, validate=True), f"{lease_id}\n".encode() + body)
    except (InvalidSignature, ValueError):
        raise Refusal(403, "warmpod-signature is not warmpod's signature for this pod") from None


def parse(body: bytes) -> dict[str, Any]:
    with suppress(RecursionError, ValueError):
        if isinstance(value := json.loads(body), dict):
            return value
    raise Refusal(400, "the body must be a JSON object")


class Tenant:
    """What the hook delivered."""

    def __init__(self) -> None:
        self.env: dict[str, str] = {}
        self._token: bytes | None = None
        self._lock = threading.Lock()

    def move_in(self, payload: dict[str, Any]) -> None:
        token, env = payload.get("token"), payload.get("env", {})
        if not isinstance(token, str) or not token or not token.isascii():
            raise Refusal(400, "token must be ASCII text")
        if not isinstance(env, dict) or not all(isinstance(value, str) for value in env.values()):
            raise Refusal(400, "env must map names to text")
        with self._lock:
            # Whoever has seen warmpod's request could send it again.
            if self._token is not None:
                raise Refusal(409, "this sandbox is taken")
            self._token, self.env = token.encode(), env

    def admit(self, token: str) -> None:
        if os.environ.get("SANDBOX_AUTH") == "none":
            return
        if self._token is None or not hmac.compare_digest(token.encode(), self._token):
            raise Refusal(401, "X-Sandbox-Token must be this lease's token")


def collect(process: subprocess.Popen[bytes], deadline: float) -> tuple[bytes, bytes, str]:
    """Reads stdout and stderr until the command exits or meets a limit. The third value names that limit."""
    assert process.stdout and process.stderr
    outputs = {process.stdout.fileno(): bytearray(), process.stderr.fileno(): bytearray()}
    limit = ""
    with selectors.DefaultSelector() as selector:
        for pipe in outputs:
            selector.register(pipe, selectors.EVENT_READ)
        while not limit:
            exited = process.poll() is not None
            # A child in the background may keep the pipes open, so their end is not waited for.
            ready = selector.select(0 if exited else 0.01)
            if exited and not ready:
                break
            for key, _ in ready:
                if chunk := os.read(key.fd, 65536):
                    outputs[key.fd] += chunk
                else:
                    selector.unregister(key.fd)
            if any(len(output) > OUTPUT_LIMIT for output in outputs.values()):
                limit = "output"
            elif not exited and time.monotonic() > deadline:
                limit = "time"
    stdout, stderr = (bytes(output[:OUTPUT_LIMIT]) for output in outputs.values())
    return stdout, stderr, limit


def execute(request: dict[str, Any], env: dict[str, str]) -> dict[str, Any]:
    command, text = request.get("command"), request.get("stdin", "")
    seconds = request.get("timeout_seconds", DEFAULT_SECONDS)
    if not isinstance(command, str) or not isinstance(text, str):
        raise Refusal(400, "command and stdin must be text")
    if not isinstance(seconds, int | float) or not 0 < seconds <= MOST_SECONDS:
        raise Refusal(400, f"timeout_seconds must be above 0, and at most {MOST_SECONDS}")
    with tempfile.TemporaryFile() as stdin:
        stdin.write(text.encode(errors="replace"))
        stdin.seek(0)
        try:
            process = subprocess.Popen(
                ["/bin/sh", "-c", command],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=os.environ | env,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise Refusal(400, f"cannot start the command: {error}") from None
    with process:
        stdout, stderr, limit = collect(process, time.monotonic() + seconds)
        if limit:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return {
        "stdout": stdout.decode(errors="replace"),
        "stderr": stderr.decode(errors="replace"),
        "exit_code": process.returncode,
        "timed_out": limit == "time",
        "truncated": limit == "output",
    }


class Handler(BaseHTTPRequestHandler):
    tenant = Tenant()
    timeout = 30

    def do_GET(self) -> None:
        if self.path in ("/", "/healthz"):
            self.reply(200, {"status": "ok"})
        else:
            self.reply(404, {"error": "there is no such route"})

    def do_POST(self) -> None:
        try:
            body = self.read_body()
            if self.path == "/lease":
                lease_id, signature = (self.headers.get(f"warmpod-{name}", "") for name in ("lease-id", "signature"))
                check_signature(lease_id, body, signature)
                self.tenant.move_in(parse(body))
                self.reply(200, {})
            elif self.path == "/execute":
                self.tenant.admit(self.headers.get("X-Sandbox-Token", ""))
                self.reply(200, execute(parse(body), self.tenant.env))
            else:
                raise Refusal(404, "there is no such route")
        except Refusal as refusal:
            self.reply(refusal.status, {"error": str(refusal)})

    def read_body(self) -> bytes:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal():
            raise Refusal(411, "Content-Length is required")
        if len(length) > 9 or int(length) > BODY_LIMIT:
            raise Refusal(413, f"the body is over the limit of {BODY_LIMIT} bytes")
        return self.rfile.read(int(length))

    def reply(self, status: int, body: dict[str, Any]) -> None:
        data = json.dumps(body).encode()
        # A probe hangs up once it has the status.
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            # This tells warmpod that the address has not passed to another pod.
            if uid := os.environ.get("POD_UID"):
                self.send_header("warmpod-pod-uid", uid)
            self.end_headers()
            self.wfile.write(data)

    def finish(self) -> None:
        """Reads the rest of a refused body. Closing with that unread resets the connection, and may lose the reply."""
        super().finish()
        deadline = time.monotonic() + LINGER_SECONDS
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)
            self.connection.settimeout(LINGER_SECONDS)
            while time.monotonic() < deadline and self.connection.recv(65536):
                pass

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """The probes would fill the log."""


class Server(ThreadingHTTPServer):
    request_queue_size = 128
    address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET

    def server_bind(self) -> None:
        if self.address_family == socket.AF_INET6:
            self.socket.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        # The inherited one looks up the host's name, which takes many seconds where DNS is blocked.
        self.socket.bind(self.server_address)


if __name__ == "__main__":
    # A container's first process ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    Server(("", PORT), Handler).serve_forever()
