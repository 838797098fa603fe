"""What the tests share. tests/scenarios/python.rs starts the stack, and names it in the environment."""

import json
import os
import signal
import subprocess
import sys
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


def is_renewed(pod):
    """Compares with the grant, since the first renewal comes within a second and may be over before a test looks."""
    lease = pod.lease
    return lease.expires_at > lease.created_at + lease.ttl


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


def agent_pool(name):
    """Its pods run as root, and also have the account `user`."""
    template = {"spec": {"containers": [{"name": "sandbox", "image": setting("SANDBOX_IMAGE")}]}}
    return pool(name, warm=1, agent={}, probe={"timeoutSeconds": 10}, template=template)


def output_of(script):
    """What a script prints in a process of its own, which must end well and in silence."""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-u", "-c", script]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as process:
        try:
            stdout, stderr = process.communicate(timeout=PATIENCE)
        except BaseException:
            # With the children that it has forked.
            os.killpg(process.pid, signal.SIGKILL)
            raise
    assert (stderr, process.returncode) == ("", 0)
    return stdout.splitlines()


def without_settings(**variables):
    """An environment for a child that has none of the client's variables but these."""
    return {name: value for name, value in os.environ.items() if not name.startswith("WARMPOD_")} | variables
