"""A context runs its calls in turn on one kernel, and replaces that kernel when it dies."""

import asyncio
import time
from collections import deque
from dataclasses import dataclass
from http import HTTPStatus

from . import events, lease
from .call import Call
from .events import Event
from .process import KernelProcess
from .refusal import Refusal
from .unsent import CHUNK, Unsent

GATHER_SECONDS = 0.1
INTERRUPT_EVERY_SECONDS = 2
KEPT_BETWEEN_CALLS = {"size": 1 << 20, "events": 1000}
WARM_UP = "__import__('interpreter.kernel.warm_up').kernel.warm_up.run()"
STATE_LOST = "A new kernel takes its place, without the old one's variables."


@dataclass(frozen=True)
class Identity:
    id: str
    language: str
    cwd: str


class Context:
    def __init__(self, identity: Identity, env_socket: str, stop_seconds: float, warm: bool) -> None:
        self.identity = identity
        self._env_socket = env_socket
        self._stop_seconds = stop_seconds
        # The first one is running, and the others wait.
        self._calls: deque[Call] = deque()
        self._unsent = Unsent()
        self._kernel: KernelProcess | None = None
        self._failure: str | None = None
        self._tried = asyncio.Event()
        self._submitted = asyncio.Event()
        self._worker = asyncio.create_task(self._work(WARM_UP if warm else ""))

    async def started(self) -> None:
        await self._tried.wait()
        if self._failure:
            raise Refusal(self._failure, HTTPStatus.INTERNAL_SERVER_ERROR)

    def submit(self, call: Call) -> None:
        self._calls.append(call)
        self._submitted.set()
        if self._kernel:
            self._kernel.wake()

    async def close(self, reason: str) -> None:
        self._worker.cancel()
        await asyncio.wait([self._worker])
        self._failure = f"the context was {reason}"
        self._tried.set()
        while self._calls:
            self._end_call(events.error("ContextClosed", f"The context was {reason} before this call ended."))
        await self._drop_kernel()

    async def _work(self, first_code: str) -> None:
        await self._start_kernel(first_code)
        while True:
            try:
                await self._step()
            except Exception as error:
                # Code can send anything on its kernel's sockets. That must not leave the context without a worker.
                await self._replace_kernel(f"could not be understood ({error!r})")

    async def _step(self) -> None:
        if self._calls and self._calls[0].abandoned:
            self._calls.popleft()
        elif self._kernel is None:
            await self._retry_start()
        elif ending := self._kernel.ending():
            self._unsent.add(events.notice(f"The kernel {ending}, between calls. {STATE_LOST}"))
            await self._start_kernel()
        elif self._calls:
            await self._run(self._kernel, self._calls[0])
        else:
            # Threads and programs in the background would block on a full pipe.
            await self._kernel.wait(1)
            self._keep(await self._kernel.read())
            self._unsent.keep_newest(**KEPT_BETWEEN_CALLS)

    async def _retry_start(self) -> None:
        """A kernel that did not start gets one more try for each call."""
        while not self._calls:
            self._submitted.clear()
            await self._submitted.wait()
        await self._start_kernel()
        if self._failure:
            self._end_call(events.error("KernelStartFailed", self._failure))

    async def _run(self, kernel: KernelProcess, call: Call) -> None:
        try:
            # A warm kernel is older than its lease, so it gets the variables with its first call.
            lease_env = {} if kernel.has_lease_env else await lease.read_env(self._env_socket)
        except (OSError, ValueError) as error:
            self._end_call(events.error("AgentUnreachable", f"The agent did not give the lease's env: {error!r}"))
            return
        kernel.execute(call.code, lease_env=lease_env, call_env=call.env)
        kernel.has_lease_env = True
        ending = await self._relay(kernel, call)
        if kernel.busy and not ending:
            ending = await self._interrupt(kernel)
        if ending:
            await self._replace_kernel(ending)
        else:
            self._end_call()

    async def _relay(self, kernel: KernelProcess, call: Call) -> str | None:
        """Sends output until the code ends or the caller hangs up. Says how the kernel died, if it did."""
        sent_at = time.monotonic()
        while kernel.busy and not call.abandoned:
            await kernel.wait(GATHER_SECONDS)
            if ending := kernel.ending():
                self._keep(await kernel.read_rest())
                return ending
            if not self._unsent.size:
                sent_at = time.monotonic()
            self._keep(await kernel.read())
            if self._unsent.size >= CHUNK or time.monotonic() - sent_at >= GATHER_SECONDS:
                await call.send(self._unsent.take())
                sent_at = time.monotonic()
        return None

    async def _interrupt(self, kernel: KernelProcess) -> str | None:
        """Stops code that nobody listens to. Its kernel is given up only for a call that waits."""
        began = time.monotonic()
        # A kernel ignores the signal until it has begun the code, so the first one may come too early.
        due = began
        while kernel.busy:
            if ending := kernel.ending():
                return ending
            awaited = any(not call.abandoned for call in self._calls)
            if awaited and time.monotonic() - began >= self._stop_seconds:
                return f"did not stop within {self._stop_seconds:g} s of an interrupt"
            if time.monotonic() >= due:
                await kernel.interrupt()
                due = time.monotonic() + INTERRUPT_EVERY_SECONDS
            await kernel.wait(GATHER_SECONDS)
            await kernel.read()
        return None

    async def _replace_kernel(self, ending: str) -> None:
        message = f"The kernel {ending}. {STATE_LOST}"
        heard = bool(self._calls) and not self._calls[0].abandoned
        if self._calls:
            self._end_call(events.error("KernelDied", message))
        if not heard:
            self._unsent.add(events.notice(message))
        await self._start_kernel()

    async def _start_kernel(self, first_code: str = "") -> None:
        await self._drop_kernel()
        try:
            self._kernel = KernelProcess(self.identity.language)
            await self._kernel.start(self.identity.cwd, first_code)
            self._failure = None
        except Exception as error:
            self._failure = f"The {self.identity.language} kernel did not start: {error}"
            await self._drop_kernel()
        self._tried.set()

    async def _drop_kernel(self) -> None:
        kernel, self._kernel = self._kernel, None
        if kernel:
            await asyncio.shield(kernel.close())

    def _keep(self, output: list[Event]) -> None:
        for event in output:
            self._unsent.add(event)

    def _end_call(self, *last: Event) -> None:
        self._calls.popleft().end([*self._unsent.take(), *last])
