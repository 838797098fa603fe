"""IPython's kernel, for a program at the other end instead of a person."""

import asyncio
import contextlib
import ctypes
import importlib
import os
import signal
import site
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from ipykernel.zmqshell import ZMQDisplayPublisher, ZMQInteractiveShell
from traitlets import Type

from . import formats
from .memory import LIMIT
from .streams import Streams
from .variables import Variables

LIBC = ctypes.CDLL(None)


class Publisher(ZMQDisplayPublisher):
    """Waits until each message has left, because the queue of the thread that sends them has no limit."""

    def publish(self, *args: Any, **kwargs: Any) -> None:
        super().publish(*args, **kwargs)
        sent = threading.Event()
        self.pub_socket.io_thread.schedule(sent.set)
        sent.wait()

    def clear_output(self, wait: bool = False) -> None:
        """A caller cannot take output back, so nothing is sent."""


class Shell(ZMQInteractiveShell):
    display_pub_class = Type(Publisher)

    def init_io(self) -> None:
        super().init_io()
        self.streams = Streams()

    def init_environment(self) -> None:
        """Leaves out ipykernel's variables, which force programs to write colours."""
        os.environ.setdefault("PYTHONUNBUFFERED", "1")

    def init_user_ns(self) -> None:
        super().init_user_ns()
        # IPython's own would run the rest of the cell, and then end the kernel.
        exits = {"exit": sys.exit, "quit": sys.exit}
        self.user_ns.update(exits)
        self.user_ns_hidden.update(exits)

    def system(self, cmd: str) -> None:
        """Runs `!command` on the kernel's own pipes. IPython's way keeps all the output in memory."""
        sys.stdout.flush()
        self.user_ns["_exit_code"] = subprocess.call(["bash", "-c", self.var_expand(cmd, depth=1)])

    async def run_code(self, *args: Any, **kwargs: Any) -> Any:
        try:
            LIMIT.tighten()
            return await super().run_code(*args, **kwargs)
        finally:
            LIMIT.loosen()

    # A call with **kwargs needs memory, and there may be none until the first line has run.
    def showtraceback(
        self,
        exc_tuple: Any = None,
        filename: str | None = None,
        tb_offset: int | None = None,
        exception_only: bool = False,
        running_compiled_code: bool = False,
    ) -> None:
        LIMIT.loosen()
        self.streams.repair()
        super().showtraceback(exc_tuple, filename, tb_offset, exception_only, running_compiled_code)

    def show_usage_error(self, exc: Exception) -> None:
        self._showtraceback(type(exc), exc, [])

    @contextlib.contextmanager
    def _tee(self, channel: str) -> Iterator[None]:
        """IPython would keep a copy of all that a cell prints."""
        yield


class PythonKernel(IPythonKernel):
    shell_class = Type(Shell)
    shell: Any

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._variables = Variables()
        formats.install(self.shell)
        warnings.filterwarnings("ignore", "To exit: use")

    def raw_input(self, prompt: str = "") -> str:
        raise EOFError("run_code has no standard input to read from")

    def getpass(self, prompt: str = "", stream: object = None, *, echo_char: str | None = None) -> str:
        return self.raw_input(prompt)

    @contextlib.contextmanager
    def _cancel_on_sigint(self, future: "asyncio.Future[Any]") -> Iterator[None]:
        """Interrupts a cell that has `await`. ipykernel's way neither wakes an idle loop nor stops a busy cell."""

        def interrupt(*_: object) -> None:
            if asyncio.current_task() is future:
                raise KeyboardInterrupt
            future.get_loop().call_soon_threadsafe(future.cancel)

        before = signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, before)

    async def do_execute(self, code: str, silent: bool, *args: Any, **kwargs: Any) -> Any:
        asked = self.get_parent("shell")["metadata"]
        if not silent:
            add_import_folders()
        # A module may have been uploaded or installed since the last call.
        importlib.invalidate_caches()
        try:
            self._variables.begin_call(asked.get("lease_env", {}), asked.get("call_env", {}))
            return await super().do_execute(code, silent, *args, **kwargs)
        except Exception as error:
            # IPython itself failed, as it does when it cannot print. ipykernel would only log that.
            self.shell.streams.repair()
            self.shell.show_usage_error(error)
            return {"status": "error"}
        finally:
            self._variables.end_call()
            self.shell.streams.repair()
            LIBC.fflush(None)
            # IPython would keep every form of every result.
            self.shell.history_manager.outputs.clear()
            self.shell.history_manager.output_hist_reprs.clear()


def add_import_folders() -> None:
    """Adds the working folder, and that of 'pip install', which Python left out if it did not exist at the start."""
    later = site.getsitepackages()
    for folder in (site.getusersitepackages(), ""):
        if folder not in sys.path:
            sys.path.insert(next((place for place, path in enumerate(sys.path) if path in later), 0), folder)
        later.append(folder)
