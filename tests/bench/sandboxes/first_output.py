"""Times one sandbox for each line of input: from Sandbox.create() until it returns, and until a command's output."""

import sys
import time

from e2b import Sandbox


def time_one() -> tuple[float, float]:
    arrivals: list[float] = []
    began = time.perf_counter()
    sandbox = Sandbox.create()
    created = time.perf_counter()
    result = sandbox.commands.run("echo hello", on_stdout=lambda _: arrivals.append(time.perf_counter()))
    assert result.stdout == "hello\n", result
    return created - began, arrivals[0] - began


for _ in sys.stdin:
    print(*time_one(), flush=True)
