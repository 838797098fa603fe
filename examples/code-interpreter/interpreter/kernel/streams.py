"""Keeps stdout and stderr usable. If ipykernel cannot flush them, it reports no error and never ends the call."""

import os
import sys

DESCRIPTORS = {"stdout": 1, "stderr": 2}


class Streams:
    def __init__(self) -> None:
        self._spares = {name: os.dup(descriptor) for name, descriptor in DESCRIPTORS.items()}
        for name in DESCRIPTORS:
            self._open(name)

    def repair(self) -> None:
        """Replaces one that the code has closed."""
        for name in DESCRIPTORS:
            try:
                getattr(sys, name).flush()
            except (AttributeError, OSError, ValueError):
                self._open(name)

    def _open(self, name: str) -> None:
        descriptor = os.dup2(self._spares[name], DESCRIPTORS[name])
        by_line = open(descriptor, "w", buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
        setattr(sys, name, by_line)
        setattr(sys, f"__{name}__", by_line)
