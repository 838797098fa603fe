"""What the tests share. tests/scenarios/python.rs starts the stack, and names it in the environment."""

import json
import os
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
# Far beyond what anything takes, on slow and shared cores too.
PATIENCE = 120


def setting(name):
    assert name in os.environ, f"{name} is not set; run `make test-rust ONLY=python`"
    return os.environ[name]


def until(what, check):
    deadline = time.monotonic() + PATIENCE
    while not (value := check()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)
    return value


def kubectl(*args, stdin=None, namespace=None):
    command = ["kubectl", "--namespace", namespace or setting("WARMPOD_NAMESPACE"), *args]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def apply(*objects, namespace=None):
    items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    kubectl("apply", "-f", "-", stdin=items, namespace=namespace)


def token_of(account):
    return kubectl("create", "token", account, "--audience", "warmpod")


def pool(name, **spec):
    """A pool of the example server."""
    container = {"name": "server", "image": setting("SERVER_IMAGE"), "ports": [{"name": "http", "containerPort": 8080}]}
    defaults = {
        "probe": {"httpGet": {"port": "http", "path": "/healthz"}, "timeoutSeconds": 10},
        "template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}},
        "lease": {"ttl": "10m"},
    }
    return {"apiVersion": "warmpod.dev/v1", "kind": "WarmPool", "metadata": {"name": name}, "spec": defaults | spec}


def without_settings(**variables):
    """An environment for a child that has none of the client's variables but these."""
    return {name: value for name, value in os.environ.items() if not name.startswith("WARMPOD_")} | variables
