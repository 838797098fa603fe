"""A running command. A task takes its output as it comes, so that a command which nobody reads does not stall."""

from __future__ import annotations

import asyncio
import base64
import math
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio

from .._errands import call_back
from .._options import seconds
from .._pool import TIMEOUT
from ..agent_errors import BadReply, CommandFailed, CommandTimedOut, OutputTooLarge, ProcessNotFound
from ..agent_models import CommandResult, Output
from ..errors import InvalidArgument
from . import arguments, replies
from .arguments import WaitOptions
from .connection import PATIENT, Agent, Messages
from .output import OUTPUT_LIMIT, Captured, Unread
from .replies import Data, Ended, Message, Started

if TYPE_CHECKING:
    from typing_extensions import Unpack

INPUT_CHUNK = 256 << 10
# How long a command with a full buffer waits for a reader to appear.
READER_WAIT = 10.0
KILL, TERMINATE = 9, 15
_SIGNAL_NAMES = {KILL: "SIGNAL_SIGKILL", TERMINATE: "SIGNAL_SIGTERM"}


class Waiting:
    """The checked options of one wait."""

    def __init__(self, options: WaitOptions) -> None:
        timeout = options.get("timeout")
        self.timeout = math.inf if timeout is None else seconds("timeout", timeout)
        self.deadline = time.monotonic() + self.timeout
        self.check = options.get("check", False)
        self.capture = options.get("capture", True)
        self.limit = arguments.number("max_output", options.get("max_output", OUTPUT_LIMIT), 0)
        self.callbacks = {"stdout": options.get("on_stdout"), "stderr": options.get("on_stderr")}

    def checked(self, result: CommandResult) -> CommandResult:
        if not self.check or result.exit_code == 0:
            return result
        last_words = replies.printable(result.stderr_bytes.rstrip()[-replies.MESSAGE_LIMIT :].decode(errors="replace"))
        raise CommandFailed(
            ": ".join(filter(None, [f"the command exited with {result.exit_code}", last_words])), result
        )


class _Unheard(Exception):
    """The buffer was full, and nobody came to read it."""


class AsyncProcess:
    """A command in a held pod. `AsyncHold.start` and `attach` make it."""

    def __init__(self, agent: Agent, open_stream: Callable[[], Awaitable[Messages]]) -> None:
        self.pid = 0
        self.exit_code: int | None = None
        """None until the command's end has been seen. 128 plus the signal, if one ended it."""
        self._agent = agent
        self._home = (os.getpid(), asyncio.get_running_loop())
        self._unread, self._captured = Unread(), Captured()
        self._readers = 0
        self._failure: Exception | None = None
        self._changed = asyncio.Event()
        self._writing = asyncio.Lock()
        self._job = agent.spawn(partial(self._follow, open_stream))
        self._job.task.add_done_callback(lambda _: self._notify())

    async def output(self) -> AsyncGenerator[Output, None]:
        """The output as it comes, until the command ends. What it gives is not kept for `wait`."""
        self._readers += 1
        try:
            while output := await self._take(math.inf):
                yield output
        finally:
            self._readers -= 1
            self._notify()

    async def wait(self, **options: Unpack[WaitOptions]) -> CommandResult:
        """Waits for the command's end. After a timeout the command goes on, and can be waited for again."""
        arguments.refuse_unknown(options, WaitOptions)
        waiting = Waiting(options)
        return waiting.checked(await self._collect(waiting, waiting.deadline))

    async def write(self, data: str | bytes) -> None:
        """To the standard input of a command that was started with `stdin=True`. It waits while that reads nothing."""
        content = arguments.data("a command's input", data)
        self._check_home()
        async with self._writing:
            for start in range(0, len(content), INPUT_CHUNK):
                await self._call(
                    "SendInput", input={"stdin": base64.b64encode(content[start : start + INPUT_CHUNK]).decode()}
                )

    async def close_stdin(self) -> None:
        self._check_home()
        async with self._writing:
            await self._call("CloseStdin")

    async def signal(self, number: int) -> None:
        """By its number on Linux. Like `kill`, it does nothing to a command that has ended."""
        number = arguments.number("a signal", number, 1, 31)
        with suppress(ProcessNotFound):
            await self._call("SendSignal", signal=_SIGNAL_NAMES.get(number, number))

    async def kill(self) -> None:
        await self.signal(KILL)

    async def detach(self) -> None:
        """Stops taking the command's output, and leaves it running."""
        self._check_home()
        await self._job.finish()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.pid}: exit code {self.exit_code}>"

    async def _started(self) -> None:
        while not self.pid:
            if self._job.task.done():
                self._raise_failure()
            await self._changed.wait()

    async def _collect(self, waiting: Waiting, deadline: float) -> CommandResult:
        self._readers += 1
        try:
            while not self._captured.is_cut and (output := await self._take(deadline)):
                if waiting.capture:
                    self._captured.add(output, waiting.limit)
                if output.text and (callback := waiting.callbacks[output.stream]):
                    await call_back(callback, output.text)
        finally:
            self._readers -= 1
            self._notify()
        if self._captured.is_cut:
            advice = "raise max_output, or take the output in callbacks with capture=False"
            raise OutputTooLarge(f"the output is over the limit of {waiting.limit} bytes: {advice}", self._result())
        if self.exit_code is None:
            raise CommandTimedOut(f"the command has not ended within {waiting.timeout:g} s", self._result())
        return self._result()

    async def _take(self, deadline: float) -> Output | None:
        """None at the command's end, or at the deadline if the command is still running then."""
        self._check_home()
        while True:
            is_over = self._job.task.done()
            if self.exit_code is None and not is_over and time.monotonic() >= deadline:
                return None
            if output := self._unread.pop(is_over):
                self._notify()
                return output
            if is_over:
                if self.exit_code is None:
                    self._raise_failure()
                return None
            with anyio.move_on_after(deadline - time.monotonic() if self.exit_code is None else None):
                await self._changed.wait()

    async def _follow(self, open_stream: Callable[[], Awaitable[Messages]]) -> None:
        try:
            async with aclosing(await open_stream()) as messages:
                while self.exit_code is None:
                    await self._until_room()
                    if (message := await messages.next()) is None:
                        raise BadReply("the pod's reply does not tell how the command ended")
                    self._learn(message)
                # The last frame follows at once, and leaves the connection fit for another call.
                with anyio.move_on_after(1):
                    await messages.next()
        except Exception as error:
            self._failure = error

    def _learn(self, message: Message) -> None:
        match replies.process_event(message):
            case None:
                return
            case Started(pid) if not self.pid:
                self.pid = pid
            case Data(stream, data) if self.pid:
                self._unread.push(stream, data)
            case Ended(exit_code) if self.pid:
                self.exit_code = exit_code
            case _:
                raise BadReply("the pod's reply does not begin with the command's one start")
        self._notify()

    async def _until_room(self) -> None:
        """A reader slows the command down to its own pace. Without one, the command goes on unheard."""
        while self._unread.is_full:
            with self._agent.held.guard(), anyio.move_on_after(None if self._readers else READER_WAIT) as scope:
                await self._changed.wait()
            if scope.cancelled_caught and not self._readers:
                raise _Unheard

    async def _call(self, method: str, **fields: object) -> None:
        # By now another command may have its pid.
        if self.exit_code is not None:
            raise ProcessNotFound(f"command {self.pid} has ended")
        message = {"process": {"pid": self.pid}, **fields}
        timeout = PATIENT if method == "SendInput" else TIMEOUT
        await self._agent.call(f"/process.Process/{method}", message, not_found=ProcessNotFound, timeout=timeout)

    def _result(self) -> CommandResult:
        return self._captured.result(self.exit_code)

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    def _raise_failure(self) -> None:
        if isinstance(self._failure, _Unheard):
            why = f"{OUTPUT_LIMIT} bytes of output lay unread, so the rest was not taken; `attach` follows it again"
            raise OutputTooLarge(why, self._result())
        if self._failure:
            raise self._failure
        self._agent.held.check()
        raise InvalidArgument(f"command {self.pid} was detached; `attach` follows it again")

    def _check_home(self) -> None:
        if self._home != (os.getpid(), asyncio.get_running_loop()):
            raise RuntimeError("a command belongs to the process and the loop that started it; `attach` to its pid")
