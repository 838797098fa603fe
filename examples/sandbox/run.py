"""usage: run.py [CODE]

Runs Python code in a fresh sandbox, prints its output, and exits as the code did.
"""

import secrets
import sys

import httpx
import warmpod

GREETING = "import os, socket; print(f'hello {os.environ[\"SANDBOX_USER\"]}, from {socket.gethostname()}')"
SECONDS = 30


def run(code: str, user: str) -> int:
    token = secrets.token_urlsafe()
    with (
        warmpod.Client() as client,
        client.lease(
            "code-sandboxes",
            wait="2m",
            labels={"sandbox.example.com/user": user},
            payload={"token": token, "env": {"SANDBOX_USER": user}},
        ) as pod,
    ):
        reply = pod.http.post(
            "/execute",
            headers={"X-Sandbox-Token": token},
            json={"command": "python3 -", "stdin": code, "timeout_seconds": SECONDS},
        )
    if not reply.is_success:
        sys.exit(f"run.py: the sandbox answered {reply.status_code}: {reply.text}")
    result = reply.json()
    sys.stdout.write(result["stdout"])
    sys.stderr.write(result["stderr"])
    if result["timed_out"] or result["truncated"]:
        sys.exit(f"run.py: the code was stopped at its {'time' if result['timed_out'] else 'output'} limit")
    return int(result["exit_code"])


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    try:
        sys.exit(run(sys.argv[1] if sys.argv[1:] else GREETING, user="ada"))
    except (warmpod.WarmpodError, httpx.TransportError) as error:
        sys.exit(f"run.py: {error}")
