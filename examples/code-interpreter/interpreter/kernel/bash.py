"""A kernel that keeps one bash running, so that variables, functions and the folder last between calls."""

import os
import re
import shlex
import signal
import subprocess
from typing import Any

from ipykernel.kernelbase import Kernel

# It reads a prelude, the code and an ending, each closed by a NUL, and answers with the code's status.
# The code is sourced, and sees neither pipe. After an interrupt, each command returns instead of running,
# out of every function and then out of the code. The shell itself stays.
LOOP = r"""
set -T
__unwind='if [[ ${{BASH_SOURCE[*]-}} == */dev/fd/{cell}* ]]; then return 130; else trap - DEBUG; fi'
while :; do
  trap 'trap "$__unwind" DEBUG' INT
  IFS= builtin read -r -d '' -u {asks} __before || {{ (($? > 128)) && continue; exit; }}
  IFS= builtin read -r -d '' -u {asks} __code
  IFS= builtin read -r -d '' -u {asks} __after
  builtin eval "$__before"
  for __stray_break in 1; do builtin source /dev/fd/{cell} {cell}<<<"$__code" {asks}<&- {answers}>&-; done
  __status=$?
  builtin eval "$__after"
  builtin echo "$__status" >&{answers}
done
"""
# Far from the numbers that scripts choose.
DESCRIPTORS = {"asks": 200, "answers": 201, "cell": 202}
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def exports(env: dict[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in env.items())


def saving(names: list[str]) -> str:
    return "__saved=$(declare -p " + " ".join(names) + " 2>/dev/null || :)\n" if names else ""


def restoring(names: list[str]) -> str:
    return "unset " + " ".join(names) + '; eval "$__saved"' if names else ""


class Bash:
    def __init__(self) -> None:
        asked, asks = os.pipe()
        answers, answered = os.pipe()
        inherited = (os.dup2(asked, DESCRIPTORS["asks"]), os.dup2(answered, DESCRIPTORS["answers"]))
        self._process = subprocess.Popen(["bash", "-c", LOOP.format(**DESCRIPTORS)], pass_fds=inherited)
        for descriptor in (asked, answered, *inherited):
            os.close(descriptor)
        self._asks, self._answers = open(asks, "wb", buffering=0), open(answers, "rb")

    def run(self, code: str, env: dict[str, str]) -> int:
        parts = (saving(list(env)) + exports(env), code, restoring(list(env)))
        with open(self._asks.fileno(), "wb", closefd=False) as asks:
            asks.write("".join(part + "\0" for part in parts).encode())
        answer = self._answers.readline()
        return int(answer) if answer else self._process.wait()

    def has_exited(self) -> bool:
        return self._process.poll() is not None


class BashKernel(Kernel):
    _bash: Bash | None = None

    def pre_handler_hook(self) -> None:
        """An interrupt goes to the whole process group. It is for bash alone, which cannot trap an ignored signal."""
        signal.signal(signal.SIGINT, lambda *_: None)

    def post_handler_hook(self) -> None:
        pass

    async def do_execute(self, code: str, silent: bool, *args: Any, **kwargs: Any) -> dict[str, Any]:
        asked = self.get_parent("shell")["metadata"]
        os.environ.update(asked.get("lease_env", {}))
        env = asked.get("call_env", {})
        if unfit := [name for name in env if not NAME.fullmatch(name)]:
            return self._fail("ValueError", f"bash cannot have a variable named {unfit[0]!r}")
        if silent:
            return {"status": "ok"}
        if self._bash is None or self._bash.has_exited():
            self._bash = Bash()
        status = self._bash.run(code, env)
        if status and self._bash.has_exited():
            return self._fail("ShellExited", f"bash exited with status {status}. The next call gets a new shell.")
        return self._fail("ExitStatus", str(status)) if status else {"status": "ok"}

    def _fail(self, name: str, value: str) -> dict[str, Any]:
        error = {"ename": name, "evalue": value, "traceback": []}
        self.send_response(self.iopub_socket, "error", error)
        return {"status": "error", **error}
