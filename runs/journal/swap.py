"""The compare-and-swap behind every append, and the project's only hand-written SQL.

Through the ORM the same append costs three to six times as much, and it is paid at every step.
"""

from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import Any

from django.db import connection, transaction

from runs.models import Run

EVENT_COLUMNS = {
    "seq": "int", "version": "smallint", "at": "timestamptz", "type": "text", "step": "int", "tool": "text",
    "actor": "text", "approval": "text", "args_hash": "text", "duration_ms": "int", "input_tokens": "int",
    "output_tokens": "int", "cost_micros": "bigint", "payload": "bytea", "hash": "bytea",
}  # fmt: skip
_SUMMARY = (
    "head_seq", "head_hash", "head_mac", "state", "reason", "awaits", "awaits_seq", "flags", "leased", "fence",
    "crashes", "steps", "tool_calls", "input_tokens", "output_tokens", "cost_micros", "active_ms", "version",
)  # fmt: skip
_summary_of = attrgetter(*_SUMMARY)

_AUTHORITY = "(SELECT authority FROM people_installation)"
_UPDATE = (
    f"UPDATE runs_run SET {', '.join(f'{column} = %s' for column in _SUMMARY)}, updated_at = %s, ended_at = %s,"
    " undigested = TRUE, due_at = CASE WHEN %s THEN due_at ELSE %s END"
    f" WHERE id = %s AND head_seq = %s AND fence = %s AND {_AUTHORITY} = COALESCE(%s, {_AUTHORITY})"
)
_INSERT = f"INSERT INTO runs_event (run_id, {', '.join(EVENT_COLUMNS)})"


def swap(before: Run, after: Run, events: Sequence[Sequence[Any]], authority: bytes | None) -> bytes | None:
    """Move the run's row from `before` to `after` and add the events, all or nothing.

    Returns the installation's authority (see `people.chain`). Returns None if the run's head or fence had moved, or if
    `authority` was given and no longer stands.
    """
    moment: Any = connection.ops.adapt_datetimefield_value
    # The heartbeat renews a lease without an event, so what this process last saw of its end may be old.
    keeps_lease = before.leased and after.leased and before.fence == after.fence
    update = [*_summary_of(after), moment(after.updated_at), moment(after.ended_at), keeps_lease, moment(after.due_at)]
    update += [before.id, before.head_seq, before.fence, authority]
    if connection.vendor == "postgresql":
        connection.ensure_connection()
        with connection.wrap_database_errors, connection.Database.Cursor(connection.connection) as cursor:  # type: ignore[attr-defined]
            values = update + [value for event in events for value in event]
            row = cursor.execute(_single_statement(len(events)), values, prepare=True, binary=True).fetchone()
        return bytes(row[0]) if row else None
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        cursor.execute(_UPDATE, update)
        if cursor.rowcount == 0:
            return None
        rows = [(before.id, seq, version, moment(at), *rest) for seq, version, at, *rest in events]
        cursor.executemany(f"{_INSERT} VALUES (%s{', %s' * len(EVENT_COLUMNS)})", rows)
        cursor.execute(f"SELECT {_AUTHORITY}")
        return bytes(cursor.fetchone()[0])


@cache
def _single_statement(events: int) -> str:
    row = f"({', '.join(f'%s::{kind}' for kind in EVENT_COLUMNS.values())})"
    return (
        f"WITH moved AS ({_UPDATE} RETURNING id),"
        f" added AS ({_INSERT} SELECT moved.id, new.* FROM moved, (VALUES {', '.join([row] * events)}) AS new)"
        f" SELECT {_AUTHORITY} FROM moved"
    )
