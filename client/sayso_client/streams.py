"""Reads a run's stream of server-sent events, and reconnects from the last one whenever it breaks."""

import random
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

import httpx

from sayso_client.errors import Unavailable
from sayso_client.plain import loads
from sayso_client.transport import Server, Wire, is_event_stream, run_now

_SILENT_SECONDS = 35
"""Sayso sends something every 15 seconds, so a connection that is silent for longer is dead."""


@dataclass(frozen=True)
class StreamEvent:
    """One event of a run's stream. The fields that its `type` does not have are empty."""

    type: str
    """`text`, `reset`, `waiting` or `ended`. A later release may add others."""
    id: str
    """Pass it as `after` to go on from here, in this process or another."""
    step: int | None = None
    """Which reply a `text` adds to, or a `reset` takes back."""
    delta: str = ""
    kind: str | None = None
    """What the run is `waiting` for."""
    state: str | None = None
    """How the run `ended`."""
    output: Any = None


async def follow(server: Server, wire: Wire, path: str, after: str, outage: float) -> AsyncGenerator[StreamEvent, None]:
    """Yield events up to `ended`. Once Sayso has been heard from, it may be away for `outage` seconds at a time."""
    deadline, delay = time.monotonic() + server.patience, 0.05
    while True:
        is_alive = False
        request = server.prepare(path, headers={"Last-Event-ID": after} if after else {}, held=_SILENT_SECONDS)
        try:
            async with wire.stream(request) as (response, lines):
                if response.status_code == 204:
                    return
                if not (trouble := server.trouble_with(response)):
                    if not is_event_stream(response):
                        server.read(response)
                        raise Unavailable(f"What answers at {server.url} is not a stream of Sayso's.")
                    async with aclosing(_events(lines)) as events:
                        async for event in events:
                            is_alive, after = True, event.id if event else after
                            if event:
                                yield event
                                if event.type == "ended":
                                    return
        except httpx.HTTPError as error:
            trouble = str(error) or type(error).__name__
        if is_alive:
            deadline, delay = time.monotonic() + outage, 0.05
        if (left := deadline - time.monotonic()) <= 0:
            raise Unavailable(f"Sayso does not answer at {server.url} ({trouble or 'the stream was closed'}).")
        await wire.sleep(min(left, delay * random.uniform(1, 1.5)))
        delay = min(delay * 2, 2)


async def _events(lines: AsyncIterator[str]) -> AsyncGenerator[StreamEvent | None, None]:
    """Yield each event that arrives whole, and None for each heartbeat."""
    fields: dict[str, str] = {}
    async for line in lines:
        if line:
            name, _, value = line.partition(":")
            fields[name] = value.removeprefix(" ")
            continue
        if "event" in fields:
            yield _event(fields)
        elif "" in fields:
            yield None
        fields = {}


def _event(fields: dict[str, str]) -> StreamEvent:
    try:
        data = loads(fields["data"].encode())
        known = {name: data[name] for name in ("step", "delta", "kind", "state", "output") if name in data}
        return StreamEvent(fields["event"], fields["id"], **known)
    except (KeyError, TypeError, ValueError):
        raise Unavailable("Sayso's answer is not an event that this client understands. Check its address.") from None


def iterate_now(events: AsyncGenerator[StreamEvent, None]) -> Iterator[StreamEvent]:
    """Yield the events of a stream on the blocking wire, with no event loop."""
    try:
        while event := run_now(_next(events)):
            yield event
    finally:
        run_now(events.aclose())


async def _next(events: AsyncIterator[StreamEvent]) -> StreamEvent | None:
    return await anext(events, None)
