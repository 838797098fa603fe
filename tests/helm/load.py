"""Keeps load.sh running in a client pod for the length of a `with` block."""

import subprocess
from collections import Counter
from contextlib import contextmanager

from commands import HERE, eventually, kubectl


class Calls:
    def __init__(self, log):
        self.log = log

    def lines(self, start):
        return [line.removeprefix(start) for line in self.log.read_text().splitlines() if line.startswith(start)]

    def succeeded(self):
        return Counter(self.lines("ok "))

    def await_another_lease(self):
        before = self.succeeded()["release"]
        eventually("the load to use a pod", lambda: self.succeeded()["release"] > before)


@contextmanager
def load(bed, client, pool, held):
    calls = Calls(bed.folder / "load.log")
    command = ["kubectl", *client.inside("sh", "-s", client.namespace, pool, held["id"])]
    with (HERE / "load.sh").open() as script, calls.log.open("w") as log:
        process = subprocess.Popen(command, stdin=script, stdout=log, stderr=log)
    try:
        calls.await_another_lease()
        yield calls
        calls.await_another_lease()
        assert process.poll() is None, "the load ended early"
        kubectl(*client.inside("touch", "/tmp/stop"))
        process.wait(timeout=180)
    finally:
        process.kill()
        process.wait()
