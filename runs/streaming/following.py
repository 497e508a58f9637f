"""Follows a run for one reader: its replies from the journal, the reply being written from its draft, and its state.

Every attempt at a reply lies between two *boundaries*, which are the events in `BOUNDARIES`. So at most one draft is
newer than the last boundary. Any other is over, even if a worker that has lost the run is still writing it.
"""

import asyncio
import hashlib
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from people.keys import keyring
from runs.database import DATABASE_AWAY
from runs.journal import Journal, Type
from runs.journal.events import COPIED
from runs.llm.replies import words_in
from runs.redaction.masking import mask_of
from runs.selectors.status import RunStatus, statuses
from runs.states import State
from runs.streaming import transport
from runs.streaming.events import Ended, Position, Reset, StreamEvent, Text, Waiting, not_an_id
from runs.streaming.watching import in_background, in_database, watch_run_and_drafts
from sayso import codec
from sayso.crypto import Cipher
from sayso.exceptions import Tampered

BOUNDARIES = (Type.CLAIMED, Type.REPLIED, Type.MODEL_FAILED, Type.FAILED, Type.CANCELLED, COPIED)
PAGE = 50
CHECK_SECONDS = 30
"""How often a reader's right is checked although nobody's rights have changed, since tokens and sessions expire."""


async def follow(
    run_id: str, position: Position | None = None, check: Callable[[], object] | None = None
) -> AsyncGenerator[StreamEvent]:
    """Yield the run's events after a position, masked, up to and including `Ended`.

    `check` raises a `Refusal` once the reader may no longer read the run. That, or `Erased`, is raised from here.
    Nothing is queued for a reader. One that is slow gets all that it has missed in a single `Text`.
    """
    position = position or Position()
    if position.run not in ("", run_id):
        raise not_an_id()
    reader = _Reader(replace(position, run=run_id))
    with watch_run_and_drafts(run_id) as watch:
        read_at, checked_under, checked_at = (0, 0), None, time.monotonic()
        while True:
            standing, draft = watch.standing, transport.cache.latest(run_id)
            authority = standing.authority if standing else None
            try:
                if authority != checked_under or time.monotonic() - checked_at >= CHECK_SECONDS:
                    await (in_background(check) if check else asyncio.sleep(0))
                    checked_under, checked_at = authority, time.monotonic()
                has_moved = standing is not None and (standing.head_seq, standing.fence) > read_at
                is_behind = has_moved or not read_at[0] or max(draft, read_at[0]) > reader.read_to
                page = await in_database(_read, run_id, reader.read_to) if is_behind else None
            except DATABASE_AWAY:
                await asyncio.sleep(1)
                continue
            if page:
                for event in reader.take(page):
                    yield event
                    if isinstance(event, Ended):
                        return
                read_at = page.read_at
                if reader.read_to < read_at[0]:
                    continue
            if text := reader.take_draft(draft):
                yield text
            await watch.wait(checked_at + CHECK_SECONDS - time.monotonic())


class _Boundary(NamedTuple):
    seq: int
    step: int
    words: str
    """Those of a reply, masked. Any other boundary has none."""


@dataclass(frozen=True)
class _Page:
    """Some of a run's boundaries, with what it takes to go on from them."""

    boundaries: list[_Boundary]
    last_seq: int
    read_at: tuple[int, int]
    """The run's head and fence."""
    status: RunStatus | None
    """On the last page, unless the run is queued or running."""
    cipher: Cipher
    digest_key: bytes


def _read(run_id: str, after: int) -> _Page:
    journal = Journal.of(run_id)
    run, cipher = journal.run, journal.cipher
    records = journal.select(PAGE, seq__gt=after, seq__lte=run.head_seq, type__in=BOUNDARIES)
    words = [words_in(record.data["parts"]) if record.type is Type.REPLIED else "" for record in records]
    words = mask_of(run).value(words) if any(words) else words
    boundaries = [_Boundary(record.seq, record.step or 0, text) for record, text in zip(records, words, strict=True)]
    is_last = len(records) < PAGE
    status = statuses([run])[0] if is_last and run.state not in (State.QUEUED, State.RUNNING) else None
    last_seq = run.head_seq if is_last else records[-1].seq
    return _Page(boundaries, last_seq, (run.head_seq, run.fence), status, cipher, keyring().mac("stream", run_id))


class _Reader:
    """Works out what a reader at some position lacks."""

    def __init__(self, position: Position) -> None:
        self._position, self.read_to = position, position.seq
        self._digested = 0
        """How much of the present draft is in `_digest`. After a resume that is at first less than the reader has."""

    def take(self, page: _Page) -> Iterator[StreamEvent]:
        """Yield the events for the next page of the journal."""
        self._cipher, self._digest_key = page.cipher, page.digest_key
        if page.boundaries or not self._digested:
            self._digest, self._digested = self._digest_of(""), 0
        for record in page.boundaries:
            yield from self._cross(record)
        self.read_to = page.last_seq
        if (status := page.status) and (status.run.ended or status.cause_seq > self._position.told):
            run, id = status.run, self._move(told=status.cause_seq)
            if run.ended:
                yield Ended(id, run.state, codec.exact(status.output))
            else:
                yield Waiting(id, run.reason if run.state == State.WAITING else run.state)

    def _cross(self, boundary: _Boundary) -> Iterator[StreamEvent]:
        """Finish the attempt that the reader has part of. What the journal does not bear out is taken back."""
        had, text = self._position, boundary.words
        stands = had.step == boundary.step and self._digest_of(text[: had.length]).hexdigest() == had.digest
        if had.length and not stands:
            yield Reset(self._move(length=0), had.step)
        rest, id = text[self._position.length :], self._move(seq=boundary.seq, length=0)
        if rest:
            yield Text(id, boundary.step, rest)

    def take_draft(self, draft: int) -> Text | None:
        """Return the words of a draft that the reader lacks, if it is the one that follows the last boundary."""
        had = self._position
        if not had.seq <= draft <= self.read_to:
            return None
        new, step = "", 0
        for piece in transport.cache.beyond(had.run, self._digested, of_draft=draft):
            try:
                text = piece.text(self._cipher)
            except Tampered:  # No worker of this run wrote it, so it is as good as lost.
                break
            self._digest.update(_encoded(text[self._digested - piece.start :]))
            new += text[max(self._digested, had.length) - piece.start :]
            self._digested, step = piece.end, piece.step
        if not new:
            return None
        return Text(self._move(step=step, length=self._digested, digest=self._digest.hexdigest()), step, new)

    def _move(self, **changes: Any) -> str:
        self._position = replace(self._position, **changes)
        return str(self._position)

    def _digest_of(self, text: str) -> hashlib.blake2b:
        return hashlib.blake2b(_encoded(text), key=self._digest_key, digest_size=6)


def _encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")
