"""The watches of a client's held leases. They only bring news sooner: the renewals bring it too, and report errors."""

from __future__ import annotations

import logging
import random
import sys
from collections.abc import Callable, Iterable
from contextlib import aclosing
from functools import partial
from itertools import islice

import anyio

from ._held_lease import HeldLease
from ._schedule import AFTER_FAILURE
from ._tasks import Job
from .errors import WarmpodError

log = logging.getLogger("warmpod")

# A replica takes 10,000 from all its callers.
MOST_WATCHES = 1000
# While the watches fail, all of them together try this often, so that they leave the loop to the renewals.
TRIES_A_SECOND = 50


def watch_limit() -> int:
    """Each watch is a connection, and most of the process's open files are left to the caller."""
    if sys.platform == "win32":
        return MOST_WATCHES
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return MOST_WATCHES if files == resource.RLIM_INFINITY else min(files // 4, MOST_WATCHES)


class Watches:
    def __init__(self, on_news: Callable[[HeldLease], None]) -> None:
        """`on_news` is called when a watch has brought a lease, and when it has broken."""
        self._on_news = on_news
        self._limit = watch_limit()
        self._jobs: dict[HeldLease, Job] = {}
        # A set that keeps its order.
        self._waiting: dict[HeldLease, None] = {}

    def add(self, leases: Iterable[HeldLease]) -> None:
        self._waiting.update(dict.fromkeys(leases))
        for held in list(islice(self._waiting, self._limit - len(self._jobs))):
            del self._waiting[held]
            self._jobs[held] = Job(partial(self._watch, held), held.context)

    def remove(self, leases: Iterable[HeldLease]) -> list[Job]:
        """Gives their places to leases that wait, and returns their jobs for the caller to stop."""
        jobs = []
        for held in leases:
            self._waiting.pop(held, None)
            if job := self._jobs.pop(held, None):
                jobs.append(job)
        self.add([])
        return jobs

    async def _watch(self, held: HeldLease) -> None:
        try:
            while held.is_held:
                if not await self._follow_one_connection(held):
                    held.watched = None
                    self._on_news(held)
                    await anyio.sleep(max(AFTER_FAILURE, random.uniform(0, 2 * len(self._jobs) / TRIES_A_SECOND)))
        finally:
            held.watched = None

    async def _follow_one_connection(self, held: HeldLease) -> bool:
        """False if it failed."""
        try:
            async with aclosing(held.api.watch_once(held.lease.id)) as leases:
                async for lease in leases:
                    held.watched = lease
                    held.learn(lease)
                    self._on_news(held)
            return True
        except WarmpodError:
            pass
        except Exception:
            log.exception("the watch of lease %s failed, and starts again", held.lease.id)
        return False
