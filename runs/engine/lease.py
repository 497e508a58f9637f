"""A worker's ownership of one run. It `commit`s what it means to do, and `report`s what has already happened."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from typing import TYPE_CHECKING, NoReturn

from django.conf import settings
from django.db import connection

from people import admin_chain
from runs import clock
from runs.database import DATABASE_AWAY, outage_of, share_connection
from runs.engine.retries import Breakers
from runs.engine.writer import Waiting, Writer
from runs.history import History
from runs.journal import Change, Entry, Journal, Stale, Type, events
from runs.journal.values import Mismatch
from runs.models import Run
from runs.states import INTERRUPTED, Pause, State
from sayso.agents import Runnable

if TYPE_CHECKING:
    from runs.engine.workers import LocalWorker

log = logging.getLogger(__name__)
_AUTHORITY_SECONDS = 1
CONNECTION_SECONDS = 0.25
RETRY_SECONDS = 0.5


class Suspended(BaseException):
    """Unwinds a workflow whose run waits, has stopped or has passed to another worker. It is no `Exception`."""


class Lost(Suspended):
    """Another worker has claimed the run."""


class Lease(Writer):
    """The writer of the one worker that owns a run. Its fence tells it when another worker has taken over."""

    def __init__(
        self, worker: "LocalWorker", agent: Runnable, journal: Journal, history: History, breakers: Breakers
    ) -> None:
        super().__init__(journal, history, worker.backends, breakers)
        self.worker, self.agent = worker, agent
        self.fence = journal.run.fence
        self.until = journal.run.due_at or clock.now()
        self.interrupted = False
        """Set by another of the worker's threads when it finds the run cancelled or taken."""
        self.lets_writes_end = False
        """Set with `interrupted` if a later turn has taken over. A write that stopped halfway would be left unknown."""
        self.claimed_seq = journal.run.head_seq
        self.may_run_ahead = False
        """Set while a workflow makes a single call, whose result need not have committed when the workflow gets it."""
        self.unconfirmed: Callable[[], bytes] | None = None
        """Waits for the commit of such a result. See `runs.engine.sent_results`."""
        self._rules_have_moved = False
        self.began = self._authority_read = self._connection_shared = time.monotonic()

    @property
    def held(self) -> bool:
        """Whether the run was still this worker's when it was last read."""
        return self.run.leased and self.run.fence == self.fence

    def notice(self, fence: int, state: str, reason: str) -> None:
        """Take in what another thread has read of the run's row, so that a call under way can stop."""
        self.lets_writes_end = fence == self.fence and reason == INTERRUPTED
        self.interrupted = fence != self.fence or state == State.CANCELLED

    def refresh(self) -> None:
        """Catch up and renew the lease if either is due. Every append catches up too, so this rarely queries."""
        now = time.monotonic()
        if now - self._authority_read > _AUTHORITY_SECONDS or self._rules_have_moved:
            self.catch_up()
        if now - self._connection_shared > CONNECTION_SECONDS:
            self._connection_shared = now
            self.renew_if_short()  # The heartbeat skips a locked row, and quick steps keep it locked much of the time.
            share_connection()

    def require_running(self) -> None:
        """Raise `Suspended` unless the run is running and still this worker's."""
        if not self.held or self.run.state != State.RUNNING:
            raise Suspended

    def commit(self, change: Change | Entry) -> None:
        """Append a change. If someone else appended first, catch up with them and raise `Stale`."""
        try:
            super().commit(change)
        except Stale:
            self.catch_up()
            raise

    def send(self, change: Change) -> Callable[[], bytes | None] | None:
        """Apply a change while it commits, and return the function that waits for that. None if nothing was sent."""
        if self.with_grants_ended(self._masked(change)) != change or (sent := self.journal.send(change)) is None:
            return None
        for record in sent[0]:
            self.history.apply(record)
        self._authority_read = time.monotonic()  # As good as: it is compared when the result is confirmed.
        return sent[1]

    def confirm(self) -> None:
        """Wait for the commit of a result that was only sent. Raises `Suspended` if it had to be recorded afresh."""
        if unconfirmed := self.unconfirmed:
            self.unconfirmed = None
            # The journal keeps the old authority, since a call may have been judged by it in the meantime.
            self._rules_have_moved = unconfirmed() != self.journal.authority

    def confirm_for_call(self) -> None:
        """Confirm, before users' code is called. Raises `Stale` if the call was judged by rules that had changed."""
        self.confirm()
        if self._rules_have_moved:
            self.catch_up()
            raise Stale

    def report(self, describe: Callable[[], Change | Entry], sent: Change | None = None) -> None:
        """Append what has already happened, however long the database is away. `describe` sees the latest state.

        `sent` is an earlier try, which may or may not have committed.
        """
        # Each may still land, even after the next has been sent.
        in_doubt = [(self.run.head_seq + 1, sent.entries)] if sent else []
        behind = bool(sent)
        while True:
            in_flight = None
            try:
                if behind:
                    self.catch_up()
                    if any(self._landed(*each) for each in in_doubt):
                        return None
                change = self._masked(describe())
                in_flight = (self.run.head_seq + 1, change.entries)
                return self._append(change, None)
            except Stale:
                pass
            except DATABASE_AWAY as error:
                in_doubt += [in_flight] if in_flight and in_flight not in in_doubt else []
                log.warning("%s Run %s waits to record a step.", outage_of(error), self.run.id)
                connection.close()
                time.sleep(RETRY_SECONDS)
            behind = True

    def catch_up(self) -> None:
        """Apply the events that others have appended. Raises `Lost` if another worker has claimed the run."""
        self.confirm()
        journal = Journal.of(self.run.id)
        journal.authority = admin_chain.authority()
        for record in journal.read(since=self.run) if journal.run.head_seq != self.run.head_seq else []:
            self.history.apply(record)
        self.journal, self._authority_read, self._rules_have_moved = journal, time.monotonic(), False
        if self.run.fence != self.fence:
            raise Lost

    def reread(self) -> None:
        """Read the whole journal again, since what this lease has applied may have been rolled back."""
        journal = Journal.of(self.run.id)
        self.journal, self.history = journal, History(journal.read())
        self.catch_up()

    def renew_if_short(self) -> None:
        """Renew the lease if little of it is left. A write must not start in the hope of a heartbeat that is late."""
        if clock.after(settings.SAYSO_LEASE_SECONDS / 3) > self.until:
            until = clock.after(settings.SAYSO_LEASE_SECONDS)
            if Run.objects.filter(id=self.run.id, fence=self.fence, leased=True).update(due_at=until):
                self.until = until

    def park(self, waiting: Waiting, before: Change | None = None) -> NoReturn:
        """Let go of the run until what it waits for has come. Raises `Stale` if that happened in the meantime."""
        until = waiting.until
        if (deadline := self.history.budget.get("deadline_seconds", self.agent.budget.deadline_seconds)) is not None:
            latest = self.run.created_at + timedelta(seconds=deadline)
            until = min(until or latest, latest)
        self.commit((before or Change()) + replace(waiting, until=until).entry)
        raise Suspended

    def pause(self, reason: Pause, detail: str, awaits: str = "", mismatch: Mismatch | None = None) -> NoReturn:
        """Pause the run. `awaits` names an ancestor whose resumption also resumes this run."""
        told = self.notifier.tell_owner(self.run, "run.paused", f"{self.run.id} {self.run.head_seq}")
        data: events.Paused = {"reason": reason, "detail": detail, "awaits": awaits}
        if mismatch:
            data["mismatch"] = mismatch
        if reason is Pause.CODE_CHANGED:
            # The version that took its steps can still finish it, unless that is the very one that has just failed to.
            in_force = self.worker.rollout.assignments[self.agent.name].in_force
            is_other = self.history.stepped_under not in ("", self.run.version)
            data["version"] = self.history.stepped_under if is_other else in_force
        self.commit(told + Entry(Type.PAUSED, data))
        raise Suspended

    def _append(self, change: Change | Entry, authority: bytes | None) -> None:
        super()._append(change, authority)
        self._authority_read = time.monotonic()

    def _landed(self, seq: int, entries: tuple[Entry, ...]) -> bool:
        """Check whether an append that was cut off by an outage did commit."""
        first = entries[0]
        found = self.journal.select(seq=seq, type=first.type, step=first.step, actor="")
        return bool(found) and found[0].data.get("attempt") == first.data.get("attempt")
