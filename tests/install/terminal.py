"""A shell on a terminal, typed at as a user would."""

import os
import pty
import re
import select
import signal
import time

PROMPT = r"\(warmpod\) \S+ # $"
PATIENCE = 180


class Terminal:
    def __init__(self, command, folder):
        self.unread = ""
        self.pid, self.fd = pty.fork()
        if self.pid == 0:
            try:
                os.chdir(folder)
                # A dumb terminal gets no escape codes, and a wide one no wrapped lines.
                script = f"stty cols 500 rows 50 && exec {command}"
                os.execvpe("bash", ["bash", "-c", script], os.environ | {"TERM": "dumb", "HISTFILE": os.devnull})
            finally:
                os._exit(127)

    def close(self):
        os.close(self.fd)
        os.kill(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)

    def type(self, line):
        os.write(self.fd, f"{line}\r".encode())

    def read_until(self, pattern):
        """Gives what came before it."""
        deadline = time.monotonic() + PATIENCE
        while not (found := re.search(pattern, self.unread)):
            is_ready = select.select([self.fd], [], [], max(0, deadline - time.monotonic()))[0]
            assert is_ready, f"waited {PATIENCE} s for {pattern!r} after {self.unread!r}"
            try:
                self.unread += os.read(self.fd, 65536).decode(errors="replace").replace("\r", "")
            except OSError:
                raise AssertionError(f"the shell ended before {pattern!r}, after {self.unread!r}") from None
        before, self.unread = self.unread[: found.start()], self.unread[found.end() :]
        return before

    def finish(self):
        """Waits for the typed command, which must succeed, and gives the lines after the one that echoes it."""
        printed = self.read_until(PROMPT)
        self.type("echo status $?")
        assert "\nstatus 0\n" in self.read_until(PROMPT), printed
        return [line for line in printed.splitlines()[1:] if line]

    def run(self, line):
        self.type(line)
        return self.finish()
