"""Gives code that asks for too much a MemoryError. At the container's limit, Kubernetes would kill every process."""

import os
import resource

# For the server, the agent and the kernel's own code, which the limit on data does not count.
RESERVED_BYTES = 192 << 20
# The kernel needs some of that to report the error, and to take the call that frees the memory.
HEADROOM_BYTES = 32 << 20


class MemoryLimit:
    def __init__(self) -> None:
        self._for_code = self._for_kernel = _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if container := int(os.environ.get("MEMORY_LIMIT_BYTES", "0")):
            allowed = max(container - RESERVED_BYTES, container // 2)
            self._for_code, self._for_kernel = (allowed, hard), (allowed + HEADROOM_BYTES, hard)

    def tighten(self) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, self._for_code)

    def loosen(self) -> None:
        resource.setrlimit(resource.RLIMIT_DATA, self._for_kernel)


LIMIT = MemoryLimit()
