"""Starting commands, and running one to its end."""

from __future__ import annotations

import asyncio
import logging
import math
import time
from contextlib import suppress
from functools import partial

import anyio

from .._tasks import Job, see_through
from ..agent_errors import CommandTimedOut, ProcessNotFound
from ..agent_models import CommandResult, ProcessInfo
from ..errors import LeaseEnded, WarmpodError
from . import arguments, replies
from .arguments import Command, RunOptions, StartOptions
from .connection import Agent
from .process import KILL, AsyncProcess, Waiting

log = logging.getLogger("warmpod")

# How long a pod gets to kill a command and to send the last of its output.
KILL_DEADLINE = 10.0
LIST_LIMIT = 16 << 20


async def start(agent: Agent, command: Command, stdin: bool, options: StartOptions) -> AsyncProcess:
    arguments.refuse_unknown(options, StartOptions)
    if not isinstance(stdin, bool):
        raise TypeError("the stdin of `start` is True or False; give the input to the command's `write`")
    process = _launch(agent, command, stdin, options)
    try:
        await process._started()
    except BaseException:
        await see_through(partial(_abandon, process))
        raise
    return process


async def attach(agent: Agent, pid: int) -> AsyncProcess:
    message = {"process": {"pid": arguments.number("pid", pid, 1, (1 << 32) - 1)}}
    process = AsyncProcess(agent, partial(agent.stream, "/process.Process/Connect", message, not_found=ProcessNotFound))
    try:
        await process._started()
    except BaseException:
        process._job.stop()
        raise
    return process


async def running(agent: Agent) -> list[ProcessInfo]:
    reply = await agent.call("/process.Process/List", {}, limit=LIST_LIMIT)
    return [replies.process_info(item) for item in replies.field(reply, "processes", list[object]())]


async def run(agent: Agent, command: Command, options: RunOptions) -> CommandResult:
    """However this ends, it leaves no command running that it can reach."""
    arguments.refuse_unknown(options, RunOptions)
    waiting = Waiting(options)
    stdin = b"" if options.get("stdin") is None else arguments.data("stdin", options["stdin"])
    process = _launch(agent, command, bool(stdin), options)
    helpers: list[Job] = []
    overdue = asyncio.Event()
    if stdin:
        helpers.append(agent.spawn(partial(_feed, process, stdin)))
    if waiting.timeout < math.inf:
        # A task of its own, so that a slow callback does not put the kill off.
        helpers.append(agent.spawn(partial(_kill_at, process, waiting.deadline, overdue)))
    try:
        result = await process._collect(waiting, waiting.deadline + KILL_DEADLINE)
    except BaseException:
        await see_through(partial(_abandon, process))
        raise
    finally:
        if helpers:
            await asyncio.wait([helper.stop() for helper in helpers])
    if overdue.is_set() and result.exit_code == 128 + KILL:
        raise CommandTimedOut(f"the command was killed at its timeout of {waiting.timeout:g} s", result)
    return waiting.checked(result)


def _launch(agent: Agent, command: Command, stdin: bool, options: StartOptions) -> AsyncProcess:
    message = {"process": arguments.process_config(command, options), "stdin": stdin}
    user = arguments.user(options.get("user"))
    return AsyncProcess(agent, partial(agent.stream, "/process.Process/Start", message, user=user))


async def _feed(process: AsyncProcess, stdin: bytes) -> None:
    try:
        await process._started()
        await process.write(stdin)
        await process.close_stdin()
    except WarmpodError as error:
        # A command need not read all of its input. After any other error it would wait for the rest for ever.
        if not isinstance(error, ProcessNotFound) and error.reason != "FAILED_PRECONDITION":
            process._failure = process._failure or error
            process._job.stop()


async def _kill_at(process: AsyncProcess, deadline: float, overdue: asyncio.Event) -> None:
    # If this fails, the wait ends by itself a little later.
    with suppress(WarmpodError):
        await process._started()
        await anyio.sleep(max(0, deadline - time.monotonic()))
        if process.exit_code is None:
            overdue.set()
            await process.kill()


async def _abandon(process: AsyncProcess) -> None:
    """Kills a command whose caller has given up on it. A start that is under way must first give the pid."""
    why = "no reply in time"
    with anyio.move_on_after(KILL_DEADLINE):
        with suppress(Exception):
            await process._started()
        await process.detach()
        try:
            if process.pid:
                await process.kill()
            return
        except LeaseEnded:
            return
        except WarmpodError as error:
            why = str(error)
    await process.detach()
    log.warning("an unfinished command may still run in pod %s: %s", process._agent.held.lease.pod.name, why)
