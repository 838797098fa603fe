"""Warms a Python kernel, listens, and only then says that the pod is ready."""

import argparse
import asyncio
import os
import signal
import sys
from pathlib import Path

from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets

from .contexts import Contexts
from .probe import answer_probes
from .refusal import Refusal
from .routes import application


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="interpreter", formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--port", type=int, default=49999, help="the port on 127.0.0.1")
    parser.add_argument("--ready-file", type=Path, default="/tmp/.interpreter-ready", help="made once warm")
    parser.add_argument("--ready-port", type=int, help="a port on every address, which answers a probe once warm")
    parser.add_argument("--env-socket", default="warmpod-agent/env", help="the agent's abstract socket")
    parser.add_argument(
        "--stop-seconds", type=float, default=15, help="how long interrupted code may hold up the next call"
    )
    return parser.parse_args()


async def serve(flags: argparse.Namespace) -> None:
    flags.ready_file.unlink(missing_ok=True)
    # The server checks no token. Only the agent's tunnel, which does, reaches this address from outside the pod.
    sockets = bind_sockets(flags.port, "127.0.0.1")
    contexts = Contexts(os.getcwd(), flags.env_socket, flags.stop_seconds)
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    try:
        await contexts.default("python", warm=True).started()
        # The routes limit a body themselves, because Tornado would hang up without saying why.
        HTTPServer(application(contexts), max_body_size=sys.maxsize).add_sockets(sockets)
        flags.ready_file.touch()
        if flags.ready_port:
            answer_probes(flags.ready_port)
        print(f"interpreter: listening on 127.0.0.1:{sockets[0].getsockname()[1]}", flush=True)
        await stop.wait()
    finally:
        await contexts.close()


if __name__ == "__main__":
    try:
        asyncio.run(serve(parse_flags()))
    except (Refusal, OSError) as error:
        sys.exit(f"interpreter: {error}")
