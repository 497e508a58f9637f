"""Tells async code when runs change, with one query for all the long polls and streams of a process."""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple, TypeVar

from django.conf import settings
from django.db import connection
from django.db.models import Subquery

from people.models import Installation
from runs.database import DATABASE_AWAY, share_connection
from runs.models import Run
from runs.streaming import transport

T = TypeVar("T")
POLL_SECONDS = 0.03
_REST = 10
"""With very many runs to watch, it rests this many times as long as it has worked."""
THREADS = 2


class Standing(NamedTuple):
    """What a poll reads of a run. `fence` also grows when the run is erased."""

    state: str
    head_seq: int
    fence: int
    authority: bytes
    """The installation's, which changes with anyone's rights."""


class Watch:
    """One waiter's view of a run. `standing` is None until the first poll."""

    def __init__(self, run_id: str) -> None:
        self.run_id = run_id
        self.standing: Standing | None = None
        self.woken = asyncio.Event()

    async def wait(self, seconds: float) -> None:
        """Return once the standing has changed or someone has set `woken`, or else after `seconds`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.woken.wait()
        self.woken.clear()


class _Watcher:
    """What the watches of one event loop share."""

    def __init__(self) -> None:
        self.watches: set[Watch] = set()
        self.threads = ThreadPoolExecutor(THREADS, "sayso-watcher")
        self.one_at_a_time = asyncio.Lock()
        self.polling: asyncio.Task[None] | None = None
        self.receiving: asyncio.Task[None] | None = None

    async def poll(self) -> None:
        worked = 0.0
        while self.watches:
            await asyncio.sleep(max(POLL_SECONDS, worked * _REST))
            watches = list(self.watches)
            with suppress(*DATABASE_AWAY):
                standings, worked = await in_database(_standings, {watch.run_id for watch in watches})
                for each in watches:
                    if (standing := standings.get(each.run_id)) != each.standing:
                        each.standing = standing
                        each.woken.set()

    async def receive(self) -> None:
        while transport.cache.has_listeners:  # A reader may have come just as it was giving up its connection.
            await transport.receive()


def one_for_each_loop(make: Callable[[], T]) -> Callable[[], T]:
    """Return a function that gives the running event loop's own object, which `make` provides the first time."""
    made: dict[asyncio.AbstractEventLoop, T] = {}

    def own() -> T:
        if (loop := asyncio.get_running_loop()) not in made:
            for closed in [each for each in list(made) if each.is_closed()]:
                made.pop(closed, None)
            made[loop] = make()
        return made[loop]

    return own


_watcher = one_for_each_loop(_Watcher)


@contextmanager
def watch_run(run_id: str) -> Iterator[Watch]:
    """Yield a watch that is woken whenever the run's standing changes."""
    watcher, watch = _watcher(), Watch(run_id)
    watcher.watches.add(watch)
    if watcher.polling is None or watcher.polling.done():
        watcher.polling = asyncio.create_task(watcher.poll())
    try:
        yield watch
    finally:
        watcher.watches.remove(watch)


@contextmanager
def watch_run_and_drafts(run_id: str) -> Iterator[Watch]:
    """Yield a watch that is also woken by each new piece of the run's drafts."""
    watcher, loop = _watcher(), asyncio.get_running_loop()

    def wake() -> None:
        if not watch.woken.is_set():  # Or wake-ups would pile up for a reader that is slow.
            loop.call_soon_threadsafe(watch.woken.set)

    with watch_run(run_id) as watch, transport.cache.listening(run_id, wake):
        if settings.SAYSO_REDIS_URL and (watcher.receiving is None or watcher.receiving.done()):
            watcher.receiving = asyncio.create_task(watcher.receive())
        yield watch


async def in_database(function: Callable[..., T], *args: object) -> T:
    """Call a function that makes a few quick queries, on threads that all waiters share."""

    def call() -> T:
        try:
            return function(*args)
        except DATABASE_AWAY:
            connection.close()
            raise
        finally:
            share_connection()

    return await asyncio.get_running_loop().run_in_executor(_watcher().threads, call)


async def in_background(function: Callable[[], T]) -> T:
    """Like `in_database`, for what every stream may ask at the same moment. It leaves a thread free for the rest."""
    async with _watcher().one_at_a_time:
        return await in_database(function)


def _standings(run_ids: set[str]) -> tuple[dict[str, Standing], float]:
    """Return the standing of each run, and the processor time that it took."""
    began, authority = time.thread_time(), Subquery(Installation.objects.values("authority")[:1])
    rows = Run.objects.filter(id__in=run_ids).values_list("id", "state", "head_seq", "fence", authority)
    found = {run_id: Standing(state, head, fence, bytes(rights)) for run_id, state, head, fence, rights in rows}
    return found, time.thread_time() - began
