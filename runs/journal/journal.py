"""Reads and appends to a run's journal, which is encrypted with the run's key and chained by hashes.

An append also updates the run's row (`summarise`), and wakes a worker if that made the run due (`wake_worker_if_due`).
"""

import hmac
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from operator import attrgetter
from typing import Any

from django.db import transaction
from django.db.models import Q

from people.keys import keyring, unwrap, wrap
from people.sql import Insert, Selected, Statement, aware
from runs import broker, clock, faults, ids
from runs.journal import splices
from runs.journal.blobs import Blobs
from runs.journal.events import COPIED, FORMAT, Type, upgrade
from runs.journal.records import Change, CreatedRecord, Entry, OpenedRecord, Record, RecordOf
from runs.journal.summary import summarise
from runs.journal.swap import EVENT_COLUMNS, send, swap
from runs.journal.values import Message
from runs.journal.walking import in_parts
from runs.models import Event, Run
from sayso import codec
from sayso.crypto import Cipher, chain_hash
from sayso.exceptions import NotFound, Refusal, Tampered
from sayso.files import File, FileReference, references_in

_clear_columns = attrgetter(*list(EVENT_COLUMNS)[4:-2])
_CONDITIONS = 500  # SQLite refuses a query with 1,000.
_TYPES = {type.value: type for type in Type}
_insert = Insert(Run)
SELECTED_EVENT = ", ".join(f"event.{name}" for name in EVENT_COLUMNS)
"""The columns of the row `event`, for the end of a plain `SELECT`."""
_EVENTS = f"SELECT {SELECTED_EVENT} FROM runs_event event WHERE run_id = :run AND seq > :after AND seq <= :last"
_BETWEEN = Statement(f"{_EVENTS} ORDER BY seq")
_WITHOUT = Statement(f"{_EVENTS} AND NOT (type IN :types) ORDER BY seq LIMIT :most")


class Stale(Exception):
    """Nothing was appended, because what the change rested on has changed. Look again, then decide again."""


class Erased(Refusal):
    status = 410
    title = "Erased"

    def __init__(self, run: Run) -> None:
        super().__init__(f"The content of run {run.id} was erased on {run.erased_at:%Y-%m-%d}. Its trail remains.")


class Journal:
    """One run's events, as of the state of its row in `run`."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.blobs = Blobs(run.conversation)
        self.authority = b""
        """`Installation.authority` as of the last append."""
        if run.head_seq and not hmac.compare_digest(_mac(run), bytes(run.head_mac)):
            raise Tampered(f"The summary of run {run.id} does not match its seal: it was altered.")

    @classmethod
    def create(cls, run: Run, key: bytes | None = None) -> "Journal":
        """Give a new run its key and its row. Append its first event in the same transaction."""
        run.wrapped_key = wrap(key or os.urandom(32), f"run {run.id}")
        run.created_at = run.updated_at = run.due_at = clock.now()
        _insert(run)
        return cls(run)

    @classmethod
    def of(cls, run_id: str) -> "Journal":
        """Return the journal of a run as it stands now, without locking it."""
        if (run := Run.objects.filter(id=run_id).first()) is None:
            raise NotFound("There is no such run.")
        return cls(run)

    @cached_property
    def cipher(self) -> Cipher:
        if self.run.erased_at:
            raise Erased(self.run)
        return Cipher(unwrap(bytes(self.run.wrapped_key), f"run {self.run.id}"))

    def append(
        self, change: Change | Entry, *, authority: bytes | None = None, first: Callable[[], None] | None = None
    ) -> list[Record]:
        """Commit a change, and wake a worker if it makes the run due.

        Raises `Stale` if someone else has appended since, and then nothing happened. `first` is called when the events
        are ready to be written. The bytes of their files commit with them, unless the conversation has them already.
        """
        change = Change.of(change)
        after, records, rows, files = self._draft(change)
        if files:
            change = Change.writing(lambda _: self._store_files(files)) + change
        if first:
            first()
        name = change.entries[-1].type
        faults.point(f"before:{name}")
        current = swap(self.run, after, rows, authority, partial(change.write, records) if change.writes else None)
        if current is None:
            raise Stale
        self.run, self.authority = after, current
        if faults.hook:
            transaction.on_commit(partial(faults.point, f"after:{name}"))
        wake_worker_if_due(after, records[-1])
        return records

    def send(self, change: Change) -> tuple[list[Record], Callable[[], bytes | None]] | None:
        """Begin to append to a leased run, and go on as if that had succeeded. See `runs.engine.sent_results`.

        Return the records, and the function that waits for the outcome. Return None if the change has to be appended.
        """
        if change.writes:
            return None
        after, records, rows, files = self._draft(change)
        if files:
            return None
        faults.point(f"before:{change.entries[-1].type}")
        self.run, answer = after, send(self.run, after, rows)
        return records, answer

    def _draft(self, change: Change) -> tuple[Run, list[Record], list[Sequence[Any]], dict[str, File]]:
        """Return the run's row after a change, its events as records and as rows, and the files in them.

        An entry that is another run's `Record` becomes a copy.
        """
        after, now = _copy_of(self.run), clock.now()
        records, rows, files = [], list[Sequence[Any]](), dict[str, File]()
        for entry in change.entries:
            type = entry.type.value
            data: Mapping[str, object] = entry.data
            if isinstance(entry, RecordOf):
                type, data = COPIED, {**data, "original": [type, entry.at]}
            seq, stored = after.head_seq + 1, codec.encode(data, files)
            payload = self.cipher.seal(stored, self._place(seq))
            columns = (seq, FORMAT, now, type, *_clear_columns(entry))
            after.head_hash = _hash(after.id, bytes(after.head_hash), columns, payload)
            rows.append((*columns, payload, after.head_hash))
            # Decoded afresh, so that the live run goes on with exactly what a replay will read.
            records.append(_record(columns, stored, self.blobs))
            summarise(after, records[-1], now)
        after.head_mac = _mac(after)
        return after, records, rows, files

    def _store_files(self, files: dict[str, File]) -> None:
        for sha256 in sorted(self.blobs.missing(files)):  # In order, so that two children cannot deadlock.
            self.blobs.put_all({sha256: files[sha256].data})

    def read(self, since: Run | None = None) -> list[Record]:
        """Return every event, or those that follow an earlier state of the run's row, and check their chain."""
        return list(self.stream(since))

    def stream(self, since: Run | None = None) -> Iterator[Record]:
        """Yield what `read` returns. A `History` takes this, so that it never holds every form of a changed message."""
        rows = self._rows(since.head_seq if since else 0, self.run.head_seq + 1)
        for columns, payload, _ in self.checked(rows, since):
            yield self.decode(columns, payload)

    def checked(self, rows: Iterable[Sequence[Any]], since: Run | None = None) -> Iterator[tuple[Any, bytes, bytes]]:
        """Check the rows' chain, and yield each one's clear columns, ciphertext and hash. It needs no run key."""
        seq, previous = (since.head_seq, bytes(since.head_hash)) if since else (0, b"")
        run_id, head = self.run.id, self.run.head_seq
        for row in rows:
            columns, payload = row[:-2], bytes(row[-2])
            # One past the head is in order only if the row has moved on since it was read.
            if seq == head:
                if Run.objects.filter(id=self.run.id, head_seq__gt=seq).exists():
                    break
                raise Tampered(f"Event {seq + 1} of run {self.run.id} was added, or the run's summary was set back.")
            seq, previous = seq + 1, _hash(run_id, previous, columns, payload)
            if previous != row[-1]:
                raise _altered(run_id, seq)
            yield columns, payload, previous
        if previous != bytes(self.run.head_hash) or not previous:
            raise Tampered(f"Event {seq + 1} of run {self.run.id} is missing: its journal was cut short.")

    def select(self, limit: int | None = None, **where: Any) -> list[Record]:
        """Return the events that match a filter. Each is checked by its encryption, but the chain is not."""
        events = self.run.events_where(**where).values_list(*EVENT_COLUMNS)
        return [self.decode(columns, bytes(payload)) for *columns, payload, _ in events[:limit]]

    def created(self) -> CreatedRecord:
        """Return the run's first event. It is checked like those of `select`."""
        [record] = self.between(0, 1)
        return as_created(self.run.id, record)

    def opened(self, seq: int) -> OpenedRecord:
        """Return the event that opened an approval, given the approval's `seq`."""
        [record] = self.between(seq - 1, seq)
        return as_opened(self.run.id, record)

    def between(self, after: int, last: int) -> list[Record]:
        """Return the events that follow `after`, up to `last`. They are checked like those of `select`."""
        return [self.decode_row(row) for row in _BETWEEN.rows(run=self.run.id, after=after, last=last)]

    def without(self, types: Iterable[Type], after: int, limit: int) -> list[Record]:
        """Return the first events after `after` that are of none of these types, checked like those of `select`."""
        rows = _WITHOUT.rows(run=self.run.id, after=after, last=self.run.head_seq, types=[*map(str, types)], most=limit)
        return [self.decode_row(row) for row in rows]

    def decode(self, columns: Sequence[Any], payload: bytes) -> Record:
        record = _record(columns, self.cipher.open(payload, self._place(columns[0])), self.blobs)
        if record.type is Type.SAID and "edits" in record.data:
            splices.make_whole(record.data, self._stored_messages)
        return record

    @cached_property
    def _stored_messages(self) -> Callable[[int], list[Message]]:
        """Gives the messages of a `thread.said` as they are stored. Many later events may be edits of the same."""

        @lru_cache(maxsize=32)
        def read(seq: int) -> list[Message]:
            for *columns, payload, _ in self._rows(seq - 1, seq):
                record = _record(columns, self.cipher.open(bytes(payload), self._place(seq)), self.blobs)
                if record.type is Type.SAID:
                    return record.data["messages"]
            raise _altered(self.run.id, seq)

        return read

    def decode_row(self, row: Sequence[Any]) -> Record:
        """Return the event of a row that ends with `SELECTED_EVENT`. It is checked like those of `select`."""
        *columns, payload, _ = event_in(row)
        return self.decode(columns, payload)

    def files(self) -> Iterator[FileReference]:
        """Yield the files in its events, as far as they are asked for."""
        for row in in_parts(Event.objects.filter(run_id=self.run.id)):
            yield from self.files_in(row[0], bytes(row[-2]))

    def files_in(self, seq: int, payload: bytes) -> Iterator[FileReference]:
        """Yield the files in one stored event, which is parsed only if it has any."""
        if codec.FILE_MARK in (stored := self.cipher.open(payload, self._place(seq))):
            yield from references_in(codec.decode(stored, self.blobs.get))

    def erase(self) -> None:
        """Destroy a locked run's key. The new fence keeps whoever has read the key already from appending."""
        run = self.run
        run.erased_at, run.wrapped_key, run.labels, run.traceparent = clock.now(), b"", {}, ""
        run.fence, run.head_mac = run.fence + 1, _mac(run)
        run.save(update_fields=["erased_at", "wrapped_key", "labels", "traceparent", "fence", "head_mac"])

    def _rows(self, after: int, last: int) -> Iterable[Sequence[Any]]:
        return map(event_in, _BETWEEN.rows(run=self.run.id, after=after, last=last))

    def _place(self, seq: int) -> str:
        return f"event {seq} of run {self.run.id}"


def wake_worker_if_due(run: Run, last: Record) -> None:
    """If the append that ended with `last` made a hosted run due, send for a worker once it has committed.

    Every append calls this, so no writer can forget to. A decision wakes its run here.
    """
    if run.due_at == run.updated_at and run.needs_worker(run.updated_at):
        # Someone has just waited for this run, unless it is new or has only used up its time slice.
        urgent = last.type not in (Type.CREATED, Type.RELEASED)
        transaction.on_commit(lambda: broker.wake(run.id, run.agent, urgent))


_RUN = Selected(Run, "run")
_SELECT = f"SELECT {_RUN} FROM runs_run run WHERE id = :id"
_LOCK = Statement(_SELECT, locking="FOR NO KEY UPDATE")
_LOCK_ROOT = Statement(f"{_SELECT} AND parent_id IS NULL", locking="FOR NO KEY UPDATE")
_LINEAGE = Statement("SELECT lineage FROM runs_run WHERE id = :id")


@contextmanager
def locked(run_id: str) -> Iterator[Journal]:
    """Lock a run in a transaction, and yield its journal. Run no user code and make no network call inside.

    For a child the root of its tree is locked first, so that relatives can then be locked in any order.
    """
    with transaction.atomic():
        run_id = run_id if ids.is_id(run_id) else ""
        if (row := _LOCK_ROOT.first(id=run_id)) is None:
            if (found := _LINEAGE.first(id=run_id)) is None:
                raise NotFound("There is no such run.")
            _LOCK.rows(id=Run(id=run_id, lineage=found[0]).root_id)
            [row] = _LOCK.rows(id=run_id)
        yield Journal(_RUN.read(row))


_AT_EITHER = Statement(
    f"SELECT run_id, {', '.join(EVENT_COLUMNS)} FROM runs_event WHERE run_id IN :runs AND seq IN (:one, :other)"
)


def read_records(places: Iterable[tuple[Run, int]]) -> dict[tuple[str, int], Record]:
    """Return events of many runs, by run id and number, in one query for each 500 numbers."""
    journals: dict[str, Journal] = {}
    by_seq: dict[int, list[str]] = defaultdict(list)
    for run, seq in places:
        journals[run.id] = journals.get(run.id) or Journal(run)
        by_seq[seq].append(run.id)
    if not journals:
        return {}
    if len(by_seq) <= 2:  # Such as one run's first and last, which every page of it reads.
        pairs = {(run_id, seq) for seq, runs in by_seq.items() for run_id in runs}
        rows = _AT_EITHER.rows(runs=list(journals), one=min(by_seq), other=max(by_seq))
        return {
            (run_id, seq): journals[run_id].decode((seq, version, aware(at), *clear), bytes(payload))
            for run_id, seq, version, at, *clear, payload, _ in rows
            if (run_id, seq) in pairs
        }
    # Grouped, since the ORM builds one condition for each pair of a composite key, and that is slower than the query.
    wanted = [Q(seq=seq, run_id__in=runs) for seq, runs in by_seq.items()]
    parts = (Q(*wanted[at : at + _CONDITIONS], _connector=Q.OR) for at in range(0, len(wanted), _CONDITIONS))
    return {
        (run_id, columns[0]): journals[run_id].decode(columns, bytes(payload))
        for part in parts
        for run_id, *columns, payload, _ in Event.objects.filter(part).values_list("run_id", *EVENT_COLUMNS)
    }


def event_in(row: Sequence[Any]) -> Sequence[Any]:
    """Return an event's `EVENT_COLUMNS` as the ORM gives them, from a row that ends with `SELECTED_EVENT`."""
    seq, version, at, *rest = row[-len(EVENT_COLUMNS) :]
    return seq, version, aware(at), *rest


def as_created(run_id: str, record: Record) -> CreatedRecord:
    """Return a run's first event as the `run.created` that it must be. Raises `Tampered` if it is not."""
    if record.type is not Type.CREATED:
        raise _altered(run_id, record.seq)
    return record


def as_opened(run_id: str, record: Record) -> OpenedRecord:
    """Return an approval's first event as the `approval.opened` that it must be. Raises `Tampered` if it is not."""
    if record.type is not Type.OPENED:
        raise _altered(run_id, record.seq)
    return record


def _copy_of(run: Run) -> Run:
    """Return a shallow copy of a run. Every append makes one, and `copy.copy` takes ten times as long over a model."""
    twin = Run.__new__(Run)
    vars(twin).update(vars(run))
    return twin


def _record(columns: Sequence[Any], stored: bytes, blobs: Blobs) -> Record:
    seq, version, at, type, *clear = columns
    data = codec.decode(stored, blobs.get)
    if copied := type == COPIED:
        type, at = data.pop("original")
    if version != FORMAT:
        data = upgrade(version, type, data)
    record: Record = RecordOf(_TYPES.get(type) or Type(type), data, *clear, seq=seq, at=at, copied=copied)  # type: ignore[assignment]
    record.size = codec.decoded_size(stored)
    return record


def _altered(run_id: str, seq: int) -> Tampered:
    return Tampered(f"Event {seq} of run {run_id} was altered, moved or removed.")


def _hash(run_id: str, previous: bytes, columns: Sequence[Any], payload: bytes) -> bytes:
    seq, version, at, *rest = columns
    return chain_hash(previous, (run_id, seq, version, at.isoformat(), *rest), payload)


def _mac(run: Run) -> bytes:
    identity = (run.id, run.agent, run.requester_id, run.conversation, run.outside, bool(run.erased_at))
    relatives = (run.continues_id, run.parent_id, run.lineage)
    return keyring().mac(*identity, *relatives, run.head_seq, bytes(run.head_hash).hex(), run.state, run.flags)
