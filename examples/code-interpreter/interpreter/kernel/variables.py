"""The environment of a Python kernel: the lease's variables stay, and a call's last for that call."""

import os
import sys
import time


class Variables:
    def __init__(self) -> None:
        self._hidden: dict[str, str | None] = {}
        self._call_paths: list[str] = []

    def begin_call(self, lease_env: dict[str, str], call_env: dict[str, str]) -> None:
        # An interrupt may have cut the last call's ending short.
        self.end_call()
        os.environ.update(lease_env)
        self._hidden = {name: os.environ.get(name) for name in call_env}
        os.environ.update(call_env)
        # Python reads PYTHONPATH and TZ only when it starts.
        self._call_paths = python_paths(call_env)
        sys.path[1:1] = self._call_paths + python_paths(lease_env)
        time.tzset()

    def end_call(self) -> None:
        for name, value in self._hidden.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        for path in self._call_paths:
            if path in sys.path:
                sys.path.remove(path)
        self._hidden, self._call_paths = {}, []
        time.tzset()


def python_paths(env: dict[str, str]) -> list[str]:
    return [path for path in env.get("PYTHONPATH", "").split(os.pathsep) if path]
