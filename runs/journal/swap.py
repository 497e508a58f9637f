"""The compare-and-swap behind every append, and the engine's only hand-written SQL.

Through the ORM the same append costs three to six times as much, and it is paid at every step.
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
_MOVE = _SUMMARY | {
    "keeps_lease": "bool", "due_at": "timestamptz", "id": "text", "old_seq": "int", "old_fence": "int",
    "authority": "bytea",
}  # fmt: skip
_MOST_SHARED_BYTES = 2**16
_summary_of = attrgetter(*_SUMMARY)
_AUTHORITY = "(SELECT authority FROM people_installation)"
_INSERT = f"INSERT INTO runs_event (run_id, {', '.join(EVENT_COLUMNS)})"


class _Append(NamedTuple):
    run_id: str
    move: Sequence[Any]
    """The values of `_MOVE`."""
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
    # The heartbeat renews a lease without an event, so what this process last saw of its end may be old.
    keeps_lease = before.leased and after.leased and before.fence == after.fence
    move = (*_summary_of(after), keeps_lease, after.due_at, before.id, before.head_seq, before.fence, authority)
    append, database = _Append(before.id, move, events), connections[DEFAULT_DB_ALIAS]
    if database.connection is None:  # Before others, who hold theirs, come to wait for this thread.
        database.ensure_connection()
    if write_more is None:
        if database.in_atomic_block:  # The caller holds the locks already.
            return _write([append], waits=True)[0]
        is_small = sum([len(payload) for *_, payload, _ in events]) <= _MOST_SHARED_BYTES
        if is_small and (shared := _carpool.ride(append)) is not None:
            return shared
    # What a shared commit leaves out is tried alone, where it can hold up or fail no other.
    with transaction.atomic():
        [current] = _write([append], waits=True)
        if current is None:
            return None
        if write_more:
            write_more()
        # A statement reads the authority as it was before any wait for a lock, so it is read again after the last.
        if authority is not None and database.vendor == "postgresql" and current_authority() != authority:
            transaction.set_rollback(True)
            return None
    return current


def _write(appends: list[_Append], *, waits: bool = False) -> list[bytes | None]:
    """Make the appends in one commit. Unless it `waits`, one whose row is locked is left out."""
    database = connections[DEFAULT_DB_ALIAS]
    try:
        if database.vendor == "postgresql":
            return _to_postgresql(database, appends, waits)
        with transaction.atomic(savepoint=False), database.cursor() as cursor:
            return [_to_sqlite(cursor, each, database.ops.adapt_datetimefield_value) for each in appends]
    except (DataError, IntegrityError):
        if len(appends) == 1:
            raise
        return [None] * len(appends)


_carpool = GroupCommit(_write)


def _to_postgresql(database: Any, appends: list[_Append], waits: bool) -> list[bytes | None]:
    if len(appends) == 1:
        [(run_id, move, events)] = appends
        values = [*move, *([] if waits else [run_id]), *chain.from_iterable(events)]
        rows = _run_prepared(database, _for_one(len(events), waits), values)
        return [rows[0][0] if rows else None]
    taken = {each.run_id: each for each in appends}  # A statement can move a row only once.
    moves = _json([each.move for each in taken.values()])
    added = _json([(*event, each.run_id) for each in taken.values() for event in each.events])
    moved = dict(_run_prepared(database, _for_many(), [moves, added]))
    return [moved.get(each.run_id) if taken[each.run_id] is each else None for each in appends]


def _run_prepared(database: Any, sql: str, values: list[Any]) -> list[Any]:
    with database.prepared_cursor() as cursor:
        return list(cursor.execute(sql, values).fetchall())


def _numbered(sql: str) -> str:
    return sql % tuple(f"${number + 1}" for number in range(sql.count("%s")))


def _to_sqlite(cursor: Any, append: _Append, moment: Any) -> bytes | None:
    move = [moment(value) if isinstance(value, datetime) else value for value in append.move]
    if cursor.execute(_UPDATE, move).rowcount == 0:
        return None
    rows = [(append.run_id, seq, version, moment(at), *rest) for seq, version, at, *rest in append.events]
    cursor.executemany(f"{_INSERT} VALUES (%s{', %s' * len(EVENT_COLUMNS)})", rows)
    return bytes(cursor.execute(f"SELECT {_AUTHORITY}").fetchone()[0])


def _update(new: dict[str, str], source: str = "") -> str:
    """`new` spells each value of `_MOVE`."""
    return (
        f"UPDATE runs_run SET {', '.join(f'{column} = {new[column]}' for column in _SUMMARY)}, undigested = TRUE,"
        f" due_at = CASE WHEN {new['keeps_lease']} THEN due_at ELSE {new['due_at']} END {source}"
        f" WHERE id = {new['id']} AND head_seq = {new['old_seq']} AND fence = {new['old_fence']}"
        f" AND {_AUTHORITY} = COALESCE({new['authority']}, {_AUTHORITY})"
    )


_UPDATE = _update(dict.fromkeys(_MOVE, "%s"))


def _unless_locked(run_id: str) -> str:
    return f" AND EXISTS (SELECT FROM runs_run WHERE id = {run_id} FOR NO KEY UPDATE SKIP LOCKED)"


@cache
def _for_one(events: int, waits: bool) -> str:
    row = f"({', '.join(f'%s::{kind}' for kind in EVENT_COLUMNS.values())})"
    return _numbered(
        f"WITH moved AS ({_UPDATE}{'' if waits else _unless_locked('%s')} RETURNING id)"
        f" {_INSERT} SELECT moved.id, new.* FROM moved, (VALUES {', '.join([row] * events)}) AS new"
        f" RETURNING {_AUTHORITY}"
    )


@cache
def _for_many() -> str:
    """Moves and events come as JSON. A locked row is skipped, since waiting while holding others could deadlock."""
    new = {name: f"(move->>{index})::{kind}" for index, (name, kind) in enumerate(_MOVE.items())}
    event = ", ".join(f"(event->>{index})::{kind}" for index, kind in enumerate(EVENT_COLUMNS.values()))
    owner = f"event->>{len(EVENT_COLUMNS)}"
    return _numbered(
        f"WITH moved AS ({_update(new, 'FROM jsonb_array_elements(%s::jsonb) AS move')}"
        f"{_unless_locked(new['id'])} RETURNING id),"
        f" added AS ({_INSERT} SELECT {owner}, {event} FROM jsonb_array_elements(%s::jsonb) AS event"
        f" WHERE {owner} IN (SELECT id FROM moved))"
        f" SELECT id, {_AUTHORITY} FROM moved"
    )


def _as_text(value: bytes | datetime) -> str:
    return value.isoformat() if isinstance(value, datetime) else f"\\x{value.hex()}"


_json = json.JSONEncoder(check_circular=False, separators=(",", ":"), default=_as_text).encode
