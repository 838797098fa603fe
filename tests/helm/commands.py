"""Runs programs and waits for conditions."""

import json
import os
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
REPO = HERE.parents[1]
CHART = REPO / "deploy/helm/warmpod"
BINARIES = Path(os.environ.get("WARMPOD_BIN_DIR", REPO / "target/debug")).resolve()
WARMPOD = BINARIES / "warmpod"


def attempt(*command, stdin="", env=None):
    return subprocess.run(
        [str(word) for word in command],
        input=stdin,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        timeout=420,
        check=False,
    )


def output(*command, **options):
    """The output of a command that must succeed. Credentials go in `stdin` or `env`, which no failure shows."""
    done = attempt(*command, **options)
    assert done.returncode == 0, f"{' '.join(done.args)}: exit {done.returncode}\n{done.stderr}"
    return done.stdout


def refusal(*command, **options):
    """What a command that must fail says."""
    done = attempt(*command, **options)
    assert done.returncode != 0, f"{' '.join(done.args)} succeeded"
    return done.stdout + done.stderr


def kubectl(*words, **options):
    return output("kubectl", *words, **options)


def get(*words):
    return json.loads(kubectl("get", *words, "-o", "json"))


def names(*words):
    return kubectl("get", *words, "--ignore-not-found", "-o", "name").split()


def create(*objects):
    kubectl("create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def eventually(what, condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.5)
    return result


def settled(check, seconds=180):
    """Repeats a check until its assertions hold, and gives its result. The last failure is the one shown."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return check()
        except AssertionError:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.5)


def expect(found, wanted):
    assert found == wanted, f"found {found!r}, wanted {wanted!r}"


def expect_in(part, text):
    assert part in text, f"{part!r} is not in {text!r}"
