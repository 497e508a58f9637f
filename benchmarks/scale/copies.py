"""Has PostgreSQL multiply the rows of a real run and its children, with other ids and earlier times.

The seals are copied too, and so do not open. A process that opened a copy would log an error, and so fail the trial.
"""

from psycopg.sql import SQL, Identifier, Literal

TABLES = {"runs_run": "id"}
TABLES |= dict.fromkeys(("runs_event", "runs_listener", "approvals_approval", "approvals_notice"), "run_id")
_COLUMNS = (
    "SELECT column_name, data_type FROM information_schema.columns"
    " WHERE table_name = %s AND is_identity = 'NO' AND is_generated = 'NEVER'"
)


def multiply(database, original, numbers):
    """Makes one copy for each number in a range. No number may be used twice."""
    runs = [id for [id] in database.execute("SELECT id FROM runs_run WHERE conversation = %s", [original])]
    approvals = [id for [id] in database.execute("SELECT id FROM approvals_approval WHERE run_id = ANY(%s)", [runs])]
    with database.transaction():
        database.execute("SET LOCAL session_replication_role = replica")  # Spares the checks of foreign keys.
        for table, run_column in TABLES.items():
            columns = database.execute(_COLUMNS, [table]).fetchall()
            statement = SQL(
                "INSERT INTO {0} ({1}) SELECT {2} FROM generate_series({3}, {4}) n, {0} WHERE {5} = ANY({6})"
            )
            names = SQL(", ").join(Identifier(name) for name, _ in columns)
            values = SQL(", ").join(_varied(name, kind, runs + approvals) for name, kind in columns)
            rows = (numbers.start, numbers.stop - 1, Identifier(run_column), Literal(runs))
            database.execute(statement.format(Identifier(table), names, values, *rows))


def _varied(name, kind, ids):
    value = Identifier(name)
    if kind.startswith("timestamp"):
        return SQL("{} - n * interval '0.5 s'").format(value)
    for each in ids if kind in ("text", "character varying") else []:
        value = SQL("replace({}, {}, {} || lpad(n::text, 7, '0') || {})").format(value, each, each[:3], each[-10:])
    return value
