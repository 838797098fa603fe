"""A kernel's process, as the server sees it: two pipes of text, and Jupyter's messages for the rest."""

import asyncio
import codecs
import json
import os
import signal
import subprocess
import sys
import tempfile
from typing import Any, cast

import zmq
import zmq.asyncio
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner
from jupyter_client.session import Session
from traitlets import Unicode

from . import events
from .events import Event

START_SECONDS = 150


class StartFailed(Exception):
    pass


class Manager(AsyncKernelManager):
    language = Unicode()

    @property
    def kernel_spec(self) -> KernelSpec:
        # -P keeps a sandbox's file named like a library out of the kernel's own imports.
        command = [sys.executable, "-P", "-m", "interpreter.kernel", self.language, "{connection_file}"]
        return KernelSpec(argv=command)


class Pipe:
    """The server holds the writing end too, so the pipe never ends and needs no care when the kernel does."""

    def __init__(self, stream: str) -> None:
        self.reading, self.writing = os.pipe()
        os.set_blocking(self.reading, False)
        self._stream = stream
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def read(self, final: bool) -> list[Event]:
        try:
            # No pipe holds more, so this is all that has been written.
            written = os.read(self.reading, 1 << 20)
        except BlockingIOError:
            written = b""
        text = self._decoder.decode(written, final)
        return [events.text(self._stream, text)] if text else []

    def close(self) -> None:
        os.close(self.reading)
        os.close(self.writing)


def unpack(packed: bytes) -> Any:
    # NaN and Infinity are not JSON, and JavaScript's SDK would fail on them.
    return json.loads(packed, parse_constant=lambda _: None)


class KernelProcess:
    def __init__(self, language: str) -> None:
        self.busy = False
        self.has_lease_env = False
        self._subscribed = False
        self._request_id = ""
        self._polling: asyncio.Future[Any] | None = None
        self._folder = tempfile.TemporaryDirectory(prefix=".kernel-", ignore_cleanup_errors=True)
        self._pipes = Pipe("stdout"), Pipe("stderr")
        self._zmq = zmq.asyncio.Context()
        self._zmq.setsockopt(zmq.RCVHWM, 2)
        self._poller = zmq.asyncio.Poller()
        self._session = Session(digest_history_size=0)
        self._session.unpack = unpack
        self._manager = Manager(
            language=language,
            context=self._zmq,
            session=self._session,
            transport="ipc",
            ip=f"{self._folder.name}/socket",
            connection_file=f"{self._folder.name}/connection.json",
        )

    async def start(self, cwd: str, first_code: str) -> None:
        stdout, stderr = (pipe.writing for pipe in self._pipes)
        if not (os.path.isdir(cwd) and os.access(cwd, os.X_OK)):
            raise StartFailed(f"its folder {cwd} is gone or closed")
        await self._manager.start_kernel(cwd=cwd, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr)
        self._shell = cast(zmq.asyncio.Socket, self._manager.connect_shell())
        self._iopub = cast(zmq.asyncio.Socket, self._manager.connect_iopub())
        for source in (self._shell, self._iopub, *(pipe.reading for pipe in self._pipes)):
            self._poller.register(source, zmq.POLLIN)
        try:
            async with asyncio.timeout(START_SECONDS):
                await self._run_first(first_code)
        except TimeoutError:
            raise StartFailed(f"it gave no answer in {START_SECONDS} s") from None

    async def _run_first(self, code: str) -> None:
        said = ""
        while self.busy or not self._request_id:
            # What a kernel publishes before the subscription has reached it is lost.
            if self._subscribed and not self._request_id:
                self.execute(code, silent=True)
            await self.wait(0.5)
            ending = self.ending()
            for event in await self.read():
                if event["type"] == "error":
                    raise StartFailed(event["traceback"])
                said = (said + event.get("text", ""))[-2000:]
            if ending:
                raise StartFailed(f"it {ending}\n{said}")

    def execute(self, code: str, silent: bool = False, **variables: dict[str, str]) -> None:
        content = {"code": code, "silent": silent, "allow_stdin": False, "stop_on_error": False}
        request = self._session.msg("execute_request", content, metadata=variables)
        self._session.send(self._shell, request)
        self._request_id = request["header"]["msg_id"]
        self.busy = True

    async def wait(self, seconds: float) -> None:
        """Returns when there is something to read, at `wake`, or after that long."""
        self._polling = asyncio.ensure_future(self._poller.poll(int(seconds * 1000)))
        try:
            await asyncio.wait([self._polling])
        finally:
            self.wake()

    def wake(self) -> None:
        if self._polling:
            self._polling.cancel()

    async def read(self) -> list[Event]:
        """Gives one message at most, after all the text that was written before it."""
        # A reply repeats what was published.
        while await self._shell.poll(0):
            await self._shell.recv_multipart()
        was_busy = self.busy
        event = self._note(await self._iopub.recv_multipart()) if await self._iopub.poll(0) else None
        written = [text for pipe in self._pipes for text in pipe.read(final=was_busy and not self.busy)]
        return [*written, event] if event else written

    async def read_rest(self) -> list[Event]:
        """Gives all that a dead kernel has left."""
        rest = await self.read()
        while await self._iopub.poll(0):
            rest += await self.read()
        return rest

    def _note(self, frames: list[bytes]) -> Event | None:
        message = self._session.deserialize(self._session.feed_identities(frames)[1])
        self._subscribed = True
        kind, content = message["msg_type"], message["content"]
        if kind == "status" and message["parent_header"].get("msg_id") == self._request_id:
            self.busy = content["execution_state"] != "idle"
        return events.from_message(kind, content)

    def ending(self) -> str | None:
        """Says how the process ended, if it has."""
        process = cast(LocalProvisioner, self._manager.provisioner).process
        status = cast("subprocess.Popen[bytes]", process).poll()
        if status is None:
            return None
        if status == -signal.SIGKILL:
            return "was killed, perhaps for using too much memory"
        return f"exited with status {status}" if status >= 0 else f"got signal {-status} ({signal.strsignal(-status)})"

    async def interrupt(self) -> None:
        await self._manager.interrupt_kernel()

    async def close(self) -> None:
        """Kills the kernel's whole process group."""
        if self._manager.has_kernel:
            await self._manager.shutdown_kernel(now=True)
        self._zmq.destroy(linger=0)
        for pipe in self._pipes:
            pipe.close()
        self._folder.cleanup()
