"""Brings a run's drafts to a command, which is a process of its own.

With Redis a command receives them as a web process does. An embedded installation has them only in the memory of
`sayso serve`, which relays the pieces over HTTP, still encrypted, to whoever proves to have the installation's keys.
"""

import asyncio
import base64
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager, suppress

import httpx
from django.conf import settings

from people.keys import keyring
from runs.states import ENDED
from runs.streaming import transport
from runs.streaming.transport import Piece
from runs.streaming.watching import watch_run_and_drafts

PROOF_HEADER = "Sayso-Proof"
_RETRY_SECONDS = 1.0
_SILENCE_SECONDS = 60


def proof_for(run_id: str) -> str:
    return keyring().keyed_hash("relay", run_id)


async def pieces_of(run_id: str) -> AsyncGenerator[bytes]:
    """Yield the pieces of a run's drafts as server-sent events, until the run has ended."""
    draft, length = 0, 0
    with watch_run_and_drafts(run_id) as watch:
        while not (watch.standing and watch.standing.state in ENDED):
            if (latest := transport.cache.latest(run_id)) != draft:
                draft, length = latest, 0
            for piece in transport.cache.beyond(run_id, length, of_draft=draft):
                length = piece.end
                yield b"data: %b,%b\n\n" % (piece.header.encode(), base64.b64encode(piece.sealed))
            await watch.wait(_SILENCE_SECONDS)


@contextmanager
def receiving(run_id: str, server_url: Callable[[], str]) -> Iterator[None]:
    """Fill this process's cache with a run's drafts, in the background. If none can be had, nothing is said."""
    over, proof = threading.Event(), proof_for(run_id)

    def receive() -> None:
        while not over.is_set():
            if settings.SAYSO_REDIS_URL:
                asyncio.run(transport.receive())
            elif url := server_url():  # It is asked each time, since the server may start later, or on another port.
                with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError):
                    _fetch(f"{url}/runs/{run_id}/drafts/stream", proof)
            over.wait(_RETRY_SECONDS)

    with transport.cache.listening(run_id, lambda: None):
        threading.Thread(target=receive, name="sayso-drafts", daemon=True).start()
        try:
            yield
        finally:
            over.set()


def _fetch(url: str, proof: str) -> None:
    with httpx.stream("GET", url, headers={PROOF_HEADER: proof}, timeout=_SILENCE_SECONDS, trust_env=False) as response:
        for line in response.raise_for_status().iter_lines():
            if line.startswith("data: "):
                header, sealed = line.removeprefix("data: ").split(",")
                transport.cache.put(Piece.parse(header.encode(), base64.b64decode(sealed)))
