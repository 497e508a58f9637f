"""Prints a run on stderr while it goes on: a line for each event, and a reply's words as they come."""

import sys
import time
from collections.abc import Callable
from contextlib import suppress

from console.processes.web import console_url
from runs.history import History
from runs.journal import Journal, Record, Type
from runs.llm.replies import words_in
from runs.models import Run
from runs.redaction.masking import mask_of
from runs.states import LIVE
from runs.streaming import relay, transport
from runs.streaming.following import BOUNDARIES
from runs.views import timeline
from sayso.exceptions import Tampered
from sayso.text import for_terminal

POLL_SECONDS = 0.1
_MARGIN = "    | "
"""Begins each line of a model's words, so that none can pass for one of Sayso's own."""


class Follower:
    """Follows one run. `note` prints a line."""

    def __init__(self, run: Run, note: Callable[[str], None]) -> None:
        self.run, self.history, self._note = run, History(Journal(run).select(seq=1)), note
        self._cipher = Journal(run).cipher
        self._boundary = 0
        """The last event that began or ended an attempt at a reply."""
        self._words, self._step, self._is_in_line = "", 0, False
        """What has been printed of the attempt that follows it."""

    def follow(self) -> None:
        """Return once the run has ended or is paused."""
        try:
            with relay.receiving(self.run.id, console_url):
                self._show_journal(None)
                while self.run.state in LIVE:
                    with suppress(Tampered):  # Something else answers at the console's last address.
                        self._show_draft()
                    time.sleep(POLL_SECONDS)
                    self._show_journal(self.run)
        finally:
            self._end_line()

    def _show_journal(self, seen: Run | None) -> None:
        self.run = Run.objects.get(id=self.run.id)
        records = Journal(self.run).read(since=seen)
        for record in map(mask_of(self.run).record, records) if records else ():
            if record.seq > 1:
                self.history.apply(record)
                self._show(record)

    def _show(self, record: Record) -> None:
        is_said = (record.type in BOUNDARIES or record.copied) and self._settle(record)
        if line := timeline.line(record, self.history):
            self._end_line()
            said = f": {line.text}" if line.text and not is_said else ""
            self._note(f"{f'[{record.step}] ' if record.step else ''}{line.title}{said}")
        if record.type is Type.OPENED:
            self._note(f"    Decide at {console_url()}/approvals/{record.approval}/")

    def _show_draft(self) -> None:
        if self._boundary <= (draft := transport.cache.latest(self.run.id)) <= self.run.head_seq:
            text, step = self._words, 0
            for piece in transport.cache.beyond(self.run.id, len(text), of_draft=draft):
                text, step = text[: piece.start] + piece.text(self._cipher), piece.step
            # A carriage return is spelled out unless a line feed follows, which only the next piece can tell.
            self._write(step, text[len(self._words) :].rstrip("\r"))

    def _settle(self, boundary: Record) -> bool:
        """Finish the words that were printed, or take them back. Return whether the event's reply is now printed."""
        reply = words_in(boundary.data["parts"]) if boundary.type is Type.REPLIED else ""
        stands = bool(self._words) and boundary.step == self._step and reply.startswith(self._words)
        if stands:
            self._write(self._step, reply[len(self._words) :])
        elif self._words:
            self._end_line()
            self._note(f"[{self._step}] Those words are taken back. They are not the model's reply.")
        self._boundary, self._words = boundary.seq, ""
        return stands

    def _write(self, step: int, words: str) -> None:
        if not words:
            return
        if not self._is_in_line:
            self._note(f"[{step}] The model {'goes on' if self._words else 'writes'}:")
        shown = for_terminal(words).replace("\r\n", "\n").replace("\n", f"\n{_MARGIN}")
        print("" if self._is_in_line else _MARGIN, shown, sep="", end="", file=sys.stderr, flush=True)
        self._words, self._step, self._is_in_line = self._words + words, step, True

    def _end_line(self) -> None:
        if self._is_in_line:
            print(file=sys.stderr, flush=True)
        self._is_in_line = False
