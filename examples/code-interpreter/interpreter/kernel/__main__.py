"""usage: python -m interpreter.kernel LANGUAGE CONNECTION-FILE

Runs ipykernel, changed so that it neither drops output nor gathers it without bound.
"""

import json
import sys
from typing import Any

import zmq
from ipykernel.kernelapp import IPKernelApp
from jupyter_client.jsonutil import json_default
from jupyter_client.session import Session
from traitlets.config import Config

from ..events import MAX_MESSAGE_BYTES, TOO_LARGE
from .memory import LIMIT

KERNELS = {"python": "interpreter.kernel.python.PythonKernel", "bash": "interpreter.kernel.bash.BashKernel"}


class App(IPKernelApp):
    def init_iopub(self, context: "zmq.Context[Any]") -> None:
        # By default, ZeroMQ queues 1,000 messages and drops the rest.
        context.sockopts.update({zmq.SNDHWM: 2, zmq.XPUB_NODROP: 1})
        super().init_iopub(context)
        del context.sockopts[zmq.SNDHWM], context.sockopts[zmq.XPUB_NODROP]


def pack(part: object) -> bytes:
    packed = json.dumps(part, default=json_default, ensure_ascii=False).encode(errors="surrogatepass")
    return packed if len(packed) <= MAX_MESSAGE_BYTES else pack({TOO_LARGE: len(packed)})


def main() -> None:
    _, language, connection_file = sys.argv
    # Code that parses its arguments should find none.
    del sys.argv[1:]
    LIMIT.loosen()

    config = Config()
    config.IPKernelApp.kernel_class = KERNELS[language]
    # Text goes straight to the server's pipes, as that of child processes does. A full pipe makes the writer wait.
    config.IPKernelApp.outstream_class = None
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    # The default form takes seconds to describe a deep stack.
    config.InteractiveShell.xmode = "Plain"
    config.InteractiveShell.display_page = True
    config.PlainTextFormatter.max_seq_length = 0
    session = Session()
    session.pack = pack
    app = App.instance(config=config, session=session, connection_file=connection_file)
    app.initialize([])
    app.start()


if __name__ == "__main__":
    main()
