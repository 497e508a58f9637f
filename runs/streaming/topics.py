"""Tells open pages when what they show has changed, so that they need not poll.

A page follows *topics*, such as `approvals` or `run:ID`. Its stream carries nothing but each topic's *version*, and the
page fetches its update in the ordinary way when that differs from the last. Two questions are kept apart:

- Has anything happened? That is a topic's *pulse*. It is read from the database once for all of a process's readers,
  whatever their rights, and is never sent.
- Does this reader see a difference? That is the version. It is read with their present rights, and only after the pulse
  has moved. So a page at rest costs no query, and nobody learns even the time of a change that they may not see.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from people import admin_chain
from people.keys import keyring
from people.roles import Actor
from runs.database import DATABASE_AWAY
from runs.journal import Erased
from runs.streaming.watching import in_background, in_database, one_for_each_loop
from sayso import codec
from sayso.exceptions import NotFound

PULSE_SECONDS = (0.5, 2.0)
"""The least and the most time between two readings of the pulses. Between those, it goes by what a reading costs."""
_PULSE_REST, _VERSION_REST = 50, 10
"""After reading the pulses, or a version, it rests this many times as long as that took."""
HEARTBEAT_SECONDS = 10.0
"""An `EventSource` hides comments from its page, so only an event can tell it that the stream still works."""


@dataclass(frozen=True)
class Subject:
    """A kind of topic. A topic's key says which one of the kind it is, and is empty if there is only one."""

    pulses: Callable[[Collection[str]], Mapping[str, object]]
    """Returns a value for each key that changes whenever anyone's version might."""
    version: Callable[[Actor, str], object]
    """Returns a value that changes whenever this person's page would. It may raise `NotFound` or `Erased`."""
    reader_gap: float
    """The least seconds between two changes that one reader is told of."""
    shared_gap: float
    """The same for all of a process's readers together, who take turns. It bounds what their updates can cost."""


class Topic(NamedTuple):
    subject: Subject
    key: str


class _Pulses:
    """What the readers of one event loop share."""

    def __init__(self) -> None:
        self.turns: defaultdict[Subject, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._watched: dict[asyncio.Event, tuple[Topic, object]] = {}
        self._polling: asyncio.Task[None] | None = None

    @contextmanager
    def watch(self, topic: Topic) -> Iterator[asyncio.Event]:
        """Yield an event that is set at the next reading of the topic's pulse, and then whenever that moves."""
        moved = asyncio.Event()
        self._watched[moved] = (topic, None)
        if self._polling is None or self._polling.done():
            self._polling = asyncio.create_task(self._poll())
        try:
            yield moved
        finally:
            del self._watched[moved]

    async def _poll(self) -> None:
        while watched := dict(self._watched):
            began, topics = time.monotonic(), {topic for topic, _ in watched.values()}
            try:
                pulses = await in_database(_read_pulses, topics)
            except DATABASE_AWAY:  # Each reader then finds that out for itself, and its page says so.
                pulses = dict.fromkeys(topics, object())
            for moved, (topic, last) in watched.items():
                if moved in self._watched and pulses[topic] != last:
                    self._watched[moved] = (topic, pulses[topic])
                    moved.set()
            least, most = PULSE_SECONDS
            await asyncio.sleep(min(most, max(least, (time.monotonic() - began) * _PULSE_REST)))


_pulses = one_for_each_loop(_Pulses)


def _read_pulses(topics: Collection[Topic]) -> dict[Topic, object]:
    """Return each topic's pulse. The admin chain is part of every one, since rights and sessions change with it."""
    keys, head = defaultdict(set), admin_chain.chain_head()
    for subject, key in topics:
        keys[subject.pulses].add(key)
    found = {read: read(wanted) for read, wanted in keys.items()}
    return {topic: (head, found[topic.subject.pulses].get(topic.key)) for topic in topics}


def _read_version(topic: Topic, actor_now: Callable[[], Actor]) -> tuple[str, float]:
    """Return a topic's version, and the seconds that it took. What is hidden has the version of what does not exist."""
    began, actor, version = time.monotonic(), actor_now(), None
    with suppress(NotFound, Erased):
        version = topic.subject.version(actor, topic.key)
    return keyring().mac("version", actor.name, repr(version)).hex()[:16], time.monotonic() - began


async def _follow(topic: Topic, actor_now: Callable[[], Actor], tell: Callable[[str], None]) -> None:
    """Call `tell` with the topic's version, and again with each new one."""
    pulses, subject = _pulses(), topic.subject
    with pulses.watch(topic) as moved:

        async def read() -> tuple[str, float]:
            moved.clear()  # Whatever happens from here on moves the pulse again.
            return await in_background(lambda: _read_version(topic, actor_now))

        await moved.wait()
        told, _ = await read()  # The first waits for no turn, since a page polls until it has one.
        tell(told)
        while await moved.wait():
            async with pulses.turns[subject]:
                version, took = await read()
                if is_new := version != told:
                    tell(told := version)
                next_at = time.monotonic() + subject.reader_gap * is_new
                await asyncio.sleep(subject.shared_gap if is_new else min(subject.shared_gap, took * _VERSION_REST))
            await asyncio.sleep(next_at - time.monotonic())


async def versions(topics: Mapping[str, Topic], actor_now: Callable[[], Actor]) -> AsyncGenerator[bytes]:
    """Yield the events of a stream of topics. Each is an object with the new versions, by the topics' names.

    It ends if the database is away, or if `actor_now` raises a `Refusal`. The page then polls, and so learns why.
    """
    news: dict[str, str] = {}
    woken = asyncio.Event()

    def tell(name: str, version: str) -> None:
        news[name] = version
        woken.set()

    tasks = [asyncio.create_task(_follow(topic, actor_now, partial(tell, name))) for name, topic in topics.items()]
    for task in tasks:
        task.add_done_callback(lambda _: woken.set())
    try:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await woken.wait()
            woken.clear()
            if errors := [error for task in tasks if task.done() and (error := task.exception())]:
                raise errors[0]
            data = codec.dumps(news)
            news.clear()
            yield f"event: versions\ndata: {data}\n\n".encode()
    except DATABASE_AWAY:
        return
    finally:
        for task in tasks:
            task.cancel()
