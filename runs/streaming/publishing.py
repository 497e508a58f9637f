"""Publishes a reply while the model writes it. The model's call only hands over text, and one thread does the rest."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from runs.database import share_connection
from runs.engine.lease import Lease
from runs.redaction.masking import mask_of
from runs.redaction.partial import PartialMask
from runs.streaming import transport
from runs.streaming.transport import Piece
from sayso import Agent
from sayso.crypto import Cipher

log = logging.getLogger(__name__)
WHOLE_SECONDS = 2.0
"""How often a growing draft is sent whole, which mends any gap that a lost or trimmed piece has left."""
RETRY_SECONDS = 1.0


@contextmanager
def publishing(lease: Lease, agent: Agent, step: int) -> Iterator[Callable[[str], None]]:
    """Yield the function that takes the deltas of the attempt that is about to start."""
    if (mask := _mask_for(lease, agent)) is None:
        yield lambda delta: None
        return
    share_connection()
    draft = Draft(lease.run.id, lease.run.head_seq, step, lease.journal.cipher, mask)
    try:
        yield draft.add
    finally:
        draft.is_open = False


def shown_words(lease: Lease, agent: Agent, unfinished: str) -> str:
    """Return what readers may see of an unfinished reply. It may end in most of a secret, which no mask finds."""
    return mask.add(unfinished) if unfinished and (mask := _mask_for(lease, agent)) else ""


def _mask_for(lease: Lease, agent: Agent) -> PartialMask | None:
    """Return the mask for a reply that is being written, or None if none of it may be shown before it is whole."""
    # A reply's calls come after its words. Until they have, any of those words may be a secret argument's value.
    if not agent.stream or any(tool.secret for tool in agent.tools.values()):
        return None
    return PartialMask(mask_of(lease.run).patterns)


class Draft:
    """The text of one attempt at a reply, so far. It is never stored, and the journal's reply takes its place."""

    def __init__(self, run_id: str, after: int, step: int, cipher: Cipher, mask: PartialMask) -> None:
        self._run_id, self._after, self._step, self._cipher, self._mask = run_id, after, step, cipher, mask
        self._deltas: deque[str] = deque()
        self._text, self._sent, self._sent_whole_at = "", 0, 0.0
        self.is_open = True

    def add(self, delta: str) -> None:
        """Publish more of the reply. Any thread may call this, and it neither blocks nor raises."""
        if self.is_open and delta:
            self._deltas.append(delta)
            _sender.schedule(self)

    def next_piece(self) -> Piece | None:
        """Mask and encrypt what has not been sent, if any of it may be shown yet."""
        self._text += self._mask.add("".join(self._deltas.popleft() for _ in range(len(self._deltas))))
        start, now = self._sent, time.monotonic()
        if start == len(self._text):
            return None
        if start == 0 or now - self._sent_whole_at > WHOLE_SECONDS:
            start, self._sent_whole_at = 0, now
        self._sent = len(self._text)
        return Piece(self._run_id, self._after, self._step, start, self._sent).holding(self._text[start:], self._cipher)

    def send_again(self) -> None:
        """Have the draft sent from its start, if it is still being written."""
        if self.is_open:
            self._sent = 0
            _sender.schedule(self)


class _Sender:
    """The thread that sends all of this process's drafts. While Redis is slow, their deltas add up to larger pieces."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._due: set[Draft] = set()
        self._thread: threading.Thread | None = None

    def schedule(self, draft: Draft) -> None:
        with self._changed:
            self._due.add(draft)
            self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="sayso-deltas", daemon=True)
                self._thread.start()

    def _run(self) -> None:
        is_down = False
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._due)
                drafts, self._due = self._due, set()
            try:
                if pieces := [piece for draft in drafts if (piece := draft.next_piece())]:
                    transport.send(pieces)
                    is_down = False
            except Exception as error:  # Whatever the trouble, readers will have the reply from the journal.
                if not is_down:  # Only its kind, since an error can quote what was being sent.
                    log.warning("Deltas cannot be sent (%s). Streams give a reply at a time.", type(error).__name__)
                is_down = True
                time.sleep(RETRY_SECONDS)
                for draft in drafts:
                    draft.send_again()
            del drafts  # Or the last words would stay in memory until the next reply.


_sender = _Sender()
