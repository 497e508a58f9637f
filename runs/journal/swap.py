"""The compare-and-swap behind every append, and the engine's only hand-written SQL.

Through the ORM the same append costs three to six times as much, and it is paid at every step.
"""

import json
from collections.abc import Sequence
from datetime import datetime
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, DataError, IntegrityError, connections, transaction

from people import statements
from runs.journal.carpool import Carpool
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
_summary_of = attrgetter(*_SUMMARY)
_AUTHORITY = "(SELECT authority FROM people_installation)"
_INSERT = f"INSERT INTO runs_event (run_id, {', '.join(EVENT_COLUMNS)})"


class _Append(NamedTuple):
    run_id: str
    move: Sequence[Any]
    """The values of `_MOVE`."""
    events: Sequence[Sequence[Any]]


def swap(before: Run, after: Run, events: Sequence[Sequence[Any]], authority: bytes | None) -> bytes | None:
    """Move the run's row from `before` to `after` and add the events, all or nothing.

    Returns the installation's authority (see `people.chain`). Returns None if the run's head or fence had moved, or if
    `authority` was given and no longer stands. Outside a transaction, it may share its commit with other runs' appends.
    """
    # The heartbeat renews a lease without an event, so what this process last saw of its end may be old.
    keeps_lease = before.leased and after.leased and before.fence == after.fence
    move = (*_summary_of(after), keeps_lease, after.due_at, before.id, before.head_seq, before.fence, authority)
    append, database = _Append(before.id, move, events), connections[DEFAULT_DB_ALIAS]
    if not database.in_atomic_block:
        if database.connection is None:  # Before the others, who hold theirs, come to wait for this thread.
            database.ensure_connection()
        if (current := _carpool.ride(append)) is not None:
            return current
    return _write([append], waits=True)[0]


def _write_together(appends: list[_Append]) -> list[bytes | None]:
    """None is not the last word here: that append is tried again alone, where it holds up and fails no other."""
    distinct = list({each.run_id: each for each in appends}.values())
    try:
        written = dict(zip(map(id, distinct), _write(distinct, waits=False), strict=True))
    except (DataError, IntegrityError):
        written = {}
    return [written.get(id(each)) for each in appends]


_carpool = Carpool(_write_together)


def _write(appends: list[_Append], *, waits: bool) -> list[bytes | None]:
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql":
        with transaction.atomic(savepoint=False), database.cursor() as cursor:
            return [_write_to_sqlite(cursor, each, database.ops.adapt_datetimefield_value) for each in appends]
    moves = _json([each.move for each in appends])
    events = _json([(*event, each.run_id) for each in appends for event in each.events])
    moved = dict(statements.run(database, _statement(waits), [moves, events]))
    return [moved.get(each.run_id) for each in appends]


def _write_to_sqlite(cursor: Any, append: _Append, moment: Any) -> bytes | None:
    cursor.execute(
        f"UPDATE runs_run SET {_assignments(dict.fromkeys(_MOVE, '%s'))}"
        f" WHERE id = %s AND head_seq = %s AND fence = %s AND {_AUTHORITY} = COALESCE(%s, {_AUTHORITY})",
        [moment(value) if isinstance(value, datetime) else value for value in append.move],
    )
    if cursor.rowcount == 0:
        return None
    rows = [(append.run_id, seq, version, moment(at), *rest) for seq, version, at, *rest in append.events]
    cursor.executemany(f"{_INSERT} VALUES (%s{', %s' * len(EVENT_COLUMNS)})", rows)
    cursor.execute(f"SELECT {_AUTHORITY}")
    return bytes(cursor.fetchone()[0])


@cache
def _statement(waits: bool) -> str:
    """One statement for any number of runs and events. Each comes as a JSON array of its columns."""
    new = {name: f"(move->>{index})::{kind}" for index, (name, kind) in enumerate(_MOVE.items())}
    event = ", ".join(f"(event->>{index})::{kind}" for index, kind in enumerate(EVENT_COLUMNS.values()))
    owner = f"event->>{len(EVENT_COLUMNS)}"
    unmoved = f"id = {new['id']} AND head_seq = {new['old_seq']} AND fence = {new['old_fence']}"
    if not waits:
        unmoved += f" AND EXISTS (SELECT FROM runs_run WHERE id = {new['id']} FOR NO KEY UPDATE SKIP LOCKED)"
    return (
        f"WITH moved AS (UPDATE runs_run SET {_assignments(new)} FROM jsonb_array_elements(%s::jsonb) AS move"
        f" WHERE {unmoved} AND {_AUTHORITY} = COALESCE({new['authority']}, {_AUTHORITY}) RETURNING id),"
        f" added AS ({_INSERT} SELECT {owner}, {event} FROM jsonb_array_elements(%s::jsonb) AS event"
        f" WHERE {owner} IN (SELECT id FROM moved))"
        f" SELECT id, {_AUTHORITY} FROM moved"
    )


def _assignments(new: dict[str, str]) -> str:
    summary = ", ".join(f"{column} = {new[column]}" for column in _SUMMARY)
    return f"{summary}, undigested = TRUE, due_at = CASE WHEN {new['keeps_lease']} THEN due_at ELSE {new['due_at']} END"


def _as_text(value: bytes | datetime) -> str:
    return value.isoformat() if isinstance(value, datetime) else f"\\x{value.hex()}"


_json = json.JSONEncoder(check_circular=False, separators=(",", ":"), default=_as_text).encode
