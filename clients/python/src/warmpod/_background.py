"""The event loop on which every synchronous client does its work: one daemon thread for the process."""

from __future__ import annotations

import asyncio
import os
import sys
import threading
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty
from typing import Any, TypeVar

import httpx

from ._errands import Errands, waiting_thread

T = TypeVar("T")

# A signal that another thread receives, or any on Windows, does not end an endless wait.
SIGNAL_CHECK = 0.2


class _PlainThreads(ThreadPoolExecutor):
    """For name look-ups. The standard pool refuses work once the main thread has ended, though others go on."""

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def perform() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(*args, **kwargs))
                except BaseException as error:
                    future.set_exception(error)

        threading.Thread(target=perform, name="warmpod-worker", daemon=True).start()
        return future


class _Runner:
    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_default_executor(_PlainThreads())
        self.thread = threading.Thread(target=self._serve, name="warmpod", daemon=True)
        self.start_lock = threading.Lock()

    def _serve(self) -> None:
        while True:
            # asyncio stops for these, which a caller's upload may raise. They still reach that caller.
            with suppress(KeyboardInterrupt, SystemExit):
                self.loop.run_forever()


# By process ID, since a thread does not survive a fork.
_runners: dict[int, _Runner] = {}


def _runner() -> _Runner:
    runner = _runners.get(os.getpid()) or _runners.setdefault(os.getpid(), _Runner())
    if runner.thread.ident is None:
        with runner.start_lock:
            if runner.thread.ident is None:
                runner.thread.start()
    return runner


def run(work: Coroutine[Any, Any, T]) -> T:
    """Waits for the result. Ctrl-C cancels the work and waits for it to tidy up; a second one does not wait."""
    if sys.is_finalizing() or threading.current_thread() is _runner().thread:
        work.close()
        where = "while the interpreter shuts down" if sys.is_finalizing() else "on warmpod's own thread"
        raise RuntimeError(f"a call {where} would wait for ever; do not call a Client from a __del__ or a callback")
    loop, done, errands = _runner().loop, threading.Event(), Errands()
    tasks: list[asyncio.Task[T]] = []

    def finish(_: object) -> None:
        done.set()
        errands.put(lambda: None)

    def start() -> None:
        waiting_thread.set(errands)
        tasks.append(loop.create_task(work))
        tasks[0].add_done_callback(finish)

    def cancel() -> None:
        if not tasks:
            work.close()
            done.set()
            return
        # It goes behind the task's first step, so that work which shields itself gets to do so.
        loop.call_soon(tasks[0].cancel)
        tasks[0].add_done_callback(lambda task: task.cancelled() or task.exception())

    try:
        loop.call_soon_threadsafe(start)
        _do_errands(errands, done)
    except BaseException:
        loop.call_soon_threadsafe(cancel)
        _wait(done)
        raise
    return tasks[0].result()


def tidy(work: Coroutine[Any, Any, None]) -> None:
    """Like `run`, for what the garbage collector may also set off: on the loop's own thread, or after it has gone."""
    if sys.is_finalizing():
        work.close()
    elif threading.current_thread() is _runner().thread:
        asyncio.run_coroutine_threadsafe(work, _runner().loop)
    else:
        run(work)


def iterate(source: AsyncIterable[T]) -> Generator[T, None, None]:
    items = aiter(source)

    async def step() -> T | None:
        return await anext(items, None)

    async def close() -> None:
        if closer := getattr(items, "aclose", None):
            await closer()

    try:
        while (item := run(step())) is not None:
            yield item
    finally:
        tidy(close())


def _do_errands(errands: Errands, done: threading.Event) -> None:
    while not done.is_set():
        try:
            errand = errands.get(timeout=SIGNAL_CHECK)
        except Empty:
            continue
        errand()


def _wait(done: threading.Event) -> None:
    while not done.wait(SIGNAL_CHECK):
        pass


class BlockingTransport(httpx.BaseTransport):
    """An asynchronous transport behind httpx's synchronous client. Bodies stream in both directions."""

    def __init__(self, inner: httpx.AsyncBaseTransport) -> None:
        self._inner = inner

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        stream = request.stream if isinstance(request.stream, httpx.ByteStream) else _Upload(request.stream)
        copy = httpx.Request(
            request.method, request.url, headers=request.headers, stream=stream, extensions=request.extensions
        )
        response = run(self._inner.handle_async_request(copy))
        response.stream = _Download(response.stream)
        return response


class _Upload(httpx.AsyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._chunks = iter(stream)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        # The caller's iterator may block, which on the loop would hold up every renewal.
        while (chunk := await asyncio.to_thread(next, self._chunks, None)) is not None:
            yield chunk


class _Download(httpx.SyncByteStream):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __iter__(self) -> Generator[bytes, None, None]:
        return iterate(self._stream)

    def close(self) -> None:
        tidy(self._stream.aclose())
