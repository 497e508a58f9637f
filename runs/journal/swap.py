"""The compare-and-swap behind every append.

On PostgreSQL an append is one prepared statement. Through the ORM it costs three to six times as much, and it is paid
at every step.
"""

import json
from collections.abc import Callable, Sequence
from datetime import datetime
from functools import cache
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, DataError, IntegrityError, connections, transaction

from people.admin_chain import authority as current_authority
from runs.journal.group_commit import GroupCommit
from runs.models import Run

EVENT_COLUMNS = {
    "seq": "int", "version": "smallint", "at": "timestamptz", "type": "text", "step": "int", "tool": "text",
    "actor": "text", "approval": "text", "args_hash": "text", "duration_ms": "int", "input_tokens": "int",
    "output_tokens": "int", "cost_micros": "bigint", "payload": "bytea", "hash": "bytea",
}  # fmt: skip
_SUMMARY = {
    "head_seq": "int", "head_hash": "bytea", "head_mac": "bytea", "state": "text", "reason": "text", "awaits": "text",
    "awaits_seq": "int", "flags": "text", "leased": "bool", "fence": "int", "crashes": "int", "steps": "int",
    "tool_calls": "int", "input_tokens": "bigint", "output_tokens": "bigint", "cost_micros": "bigint",
    "active_ms": "bigint", "version": "text", "updated_at": "timestamptz", "ended_at": "timestamptz",
}  # fmt: skip
_UPDATE_VALUES = _SUMMARY | {
    "keeps_lease": "bool", "due_at": "timestamptz", "id": "text", "old_seq": "int", "old_fence": "int",
    "authority": "bytea",
}  # fmt: skip
_MAX_SHARED_BYTES = 2**16
_summary_of = attrgetter(*_SUMMARY)
_AUTHORITY = "(SELECT authority FROM people_installation)"
_INSERT = f"INSERT INTO runs_event (run_id, {', '.join(EVENT_COLUMNS)})"


class Append(NamedTuple):
    """An update of a run's row, and the events to insert if that succeeds."""

    run_id: str
    update: Sequence[Any]
    """The values of `_UPDATE_VALUES`."""
    events: Sequence[Sequence[Any]]


def swap(
    before: Run,
    after: Run,
    events: Sequence[Sequence[Any]],
    authority: bytes | None,
    write_more: Callable[[], None] | None = None,
) -> bytes | None:
    """Move the run's row from `before` to `after`, add the events and call `write_more`, all or nothing.

    Returns the installation's authority (see `people.admin_chain`). Returns None if the run's head or fence had moved,
    or if `authority` was given and no longer stands. Outside a transaction, it may share its commit with other appends.
    """
    append, database = _append_of(before, after, events, authority), connections[DEFAULT_DB_ALIAS]
    if database.connection is None:  # A leader must not wait for the pool while its followers hold connections.
        database.ensure_connection()
    if write_more is None:
        if database.in_atomic_block:  # The caller holds the locks already.
            return write_appends([append], waits=True)[0]
        is_small = sum([len(payload) for *_, payload, _ in events]) <= _MAX_SHARED_BYTES
        if is_small and (shared := shared_commits.submit(append)) is not None:
            return shared
    # What a shared commit leaves out is tried alone, where it can hold up or fail no other.
    with transaction.atomic():
        [current] = write_appends([append], waits=True)
        if current is None:
            return None
        if write_more:
            write_more()
        # A statement reads the authority as it was before any wait for a lock, so it is read again after the last.
        if authority is not None and database.vendor == "postgresql" and current_authority() != authority:
            transaction.set_rollback(True)
            return None
    return current


def send(before: Run, after: Run, events: Sequence[Sequence[Any]]) -> Callable[[], bytes | None]:
    """Begin a `swap` that compares no authority, and return the function that waits for its outcome. See `can_send`."""
    return _send_single(connections[DEFAULT_DB_ALIAS], _append_of(before, after, events, None), waits=True)


def can_send() -> bool:
    """Check whether a statement that has been sent would commit even if this process died.

    A pooler may keep it in a queue, and drop it with its client.
    """
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql" or database.in_atomic_block:
        return False
    database.ensure_connection()
    return not database.connection.is_behind_pooler


def _append_of(before: Run, after: Run, events: Sequence[Sequence[Any]], authority: bytes | None) -> Append:
    # The heartbeat renews a lease without an event, so what this process last saw of its end may be old.
    keeps_lease = before.leased and after.leased and before.fence == after.fence
    update = (*_summary_of(after), keeps_lease, after.due_at, before.id, before.head_seq, before.fence, authority)
    return Append(before.id, update, events)


def write_appends(appends: list[Append], *, waits: bool = False) -> list[bytes | None]:
    """Write appends in one commit. Return the authority for each that was written, and None for the others.

    Unless it `waits`, an append whose row is locked is left out. That statement therefore never compares an authority
    that it read before a wait.
    """
    database = connections[DEFAULT_DB_ALIAS]
    try:
        if database.vendor == "postgresql":
            return _write_postgresql(database, appends, waits)
        with transaction.atomic(savepoint=False), database.cursor() as cursor:
            return [_write_sqlite(cursor, each, database.ops.adapt_datetimefield_value) for each in appends]
    except (DataError, IntegrityError):
        if len(appends) == 1:
            raise
        return [None] * len(appends)


shared_commits = GroupCommit(write_appends)


def _write_postgresql(database: Any, appends: list[Append], waits: bool) -> list[bytes | None]:
    if len(appends) == 1:
        return [_send_single(database, appends[0], waits)()]
    taken = {each.run_id: each for each in appends}  # A statement can move a row only once.
    updates = _json([each.update for each in taken.values()])
    added = _json([(*event, each.run_id) for each in taken.values() for event in each.events])
    cursor = database.sending_cursor()
    cursor.execute(_batch_sql(), [updates, added])
    moved = dict(cursor.fetchall())
    return [moved.get(each.run_id.encode()) if taken[each.run_id] is each else None for each in appends]


def _send_single(database: Any, append: Append, waits: bool) -> Callable[[], bytes | None]:
    """Send one append, and return the function that waits for its outcome."""
    run_id, update, events = append
    cursor = database.prepared_cursor() if database.in_atomic_block else database.sending_cursor()
    values = [*update, *([] if waits else [run_id]), *chain.from_iterable(events)]
    cursor.execute(_single_sql(len(events), waits), values)
    return lambda: rows[0][0] if (rows := cursor.fetchall()) else None


def _numbered(sql: str) -> str:
    """Turn each `%s` into one of PostgreSQL's own placeholders, `$1`, `$2` and so on."""
    return sql % tuple(f"${number + 1}" for number in range(sql.count("%s")))


def _write_sqlite(cursor: Any, append: Append, adapt_time: Any) -> bytes | None:
    values = [adapt_time(value) if isinstance(value, datetime) else value for value in append.update]
    if cursor.execute(_UPDATE, values).rowcount == 0:
        return None
    rows = [(append.run_id, seq, version, adapt_time(at), *rest) for seq, version, at, *rest in append.events]
    cursor.executemany(f"{_INSERT} VALUES (%s{', %s' * len(EVENT_COLUMNS)})", rows)
    return bytes(cursor.execute(f"SELECT {_AUTHORITY}").fetchone()[0])


def _update_sql(new: dict[str, str], source: str = "") -> str:
    """Return the UPDATE that compares and swaps. `new` has the SQL for each of `_UPDATE_VALUES`."""
    return (
        f"UPDATE runs_run SET {', '.join(f'{column} = {new[column]}' for column in _SUMMARY)}, undigested = TRUE,"
        f" due_at = CASE WHEN {new['keeps_lease']} THEN due_at ELSE {new['due_at']} END {source}"
        f" WHERE id = {new['id']} AND head_seq = {new['old_seq']} AND fence = {new['old_fence']}"
        f" AND {_AUTHORITY} = COALESCE({new['authority']}, {_AUTHORITY})"
    )


_UPDATE = _update_sql(dict.fromkeys(_UPDATE_VALUES, "%s"))


def _unless_locked(run_id: str) -> str:
    return f" AND EXISTS (SELECT FROM runs_run WHERE id = {run_id} FOR NO KEY UPDATE SKIP LOCKED)"


@cache
def _single_sql(events: int, waits: bool) -> str:
    """Return the statement for one append of this many events."""
    row = f"({', '.join(f'%s::{kind}' for kind in EVENT_COLUMNS.values())})"
    return _numbered(
        f"WITH moved AS ({_UPDATE}{'' if waits else _unless_locked('%s')} RETURNING id)"
        f" {_INSERT} SELECT moved.id, new.* FROM moved, (VALUES {', '.join([row] * events)}) AS new"
        f" RETURNING {_AUTHORITY}"
    )


@cache
def _batch_sql() -> str:
    """Return the statement for many appends, whose updates and events are two JSON parameters.

    A locked row is skipped, since waiting for it while holding others could deadlock.
    """
    new = {name: f"(move->>{index})::{kind}" for index, (name, kind) in enumerate(_UPDATE_VALUES.items())}
    event = ", ".join(f"(event->>{index})::{kind}" for index, kind in enumerate(EVENT_COLUMNS.values()))
    owner = f"event->>{len(EVENT_COLUMNS)}"
    return _numbered(
        f"WITH moved AS ({_update_sql(new, 'FROM jsonb_array_elements(%s::text::jsonb) AS move')}"
        f"{_unless_locked(new['id'])} RETURNING id),"
        f" added AS ({_INSERT} SELECT {owner}, {event} FROM jsonb_array_elements(%s::text::jsonb) AS event"
        f" WHERE {owner} IN (SELECT id FROM moved))"
        f" SELECT id, {_AUTHORITY} FROM moved"
    )


def _as_text(value: bytes | datetime) -> str:
    return value.isoformat() if isinstance(value, datetime) else f"\\x{value.hex()}"


_json = json.JSONEncoder(check_circular=False, separators=(",", ":"), default=_as_text).encode
