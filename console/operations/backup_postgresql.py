"""A PostgreSQL database's backup is an archive of `pg_dump`, of the schema that holds Sayso's tables."""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from django.db import connection

from console.database import RESTORING, connect_to_postgresql
from sayso.exceptions import Invalid, Misconfigured

NAME = "PostgreSQL"
SIGNATURE = b"PGDMP"
# These belong to one server and its roles, and would stop a restore into another.
_LEFT_OUT = ("owner", "privileges", "comments", "publications", "subscriptions", "security-labels", "tablespaces")


def dump(file: Path) -> None:
    _require_programs("pg_dump", "pg_restore", "psql")
    _require_sessions("backup")
    _run(
        "pg_dump", *_address(), "--format=custom", f"--schema={connection.ops.quote_name(_schema())}", f"--file={file}"
    )


def check(file: Path) -> None:
    """Read the whole archive with the program that would restore it."""
    try:
        _run("pg_restore", f"--file={os.devnull}", str(file))
    except Invalid as error:
        raise Invalid(
            f"No backup was made, since pg_restore could not read it back: {error}. "
            "Use pg_dump and pg_restore of one version."
        ) from None


def load(file: Path) -> None:
    """Restore an archive through a script and `psql`, so that a pg_restore newer than the server works too."""
    _require_programs("pg_restore", "psql")
    _require_sessions("restore")
    unpack = ["pg_restore", "--file=-", "--single-transaction", f"--schema={_schema()}", str(file.resolve())]
    unpack[1:1] = [f"--no-{what}" for what in _LEFT_OUT]
    apply = ["psql", *_address(), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--set=VERBOSITY=terse"]
    # The script has its own BEGIN and COMMIT, so one that is cut short changes nothing.
    with tempfile.TemporaryFile() as errors:
        with (
            suppress(BrokenPipeError),  # psql has stopped, and says why.
            _start(apply, errors, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as psql,
            _start(unpack, errors, stdout=subprocess.PIPE) as restore,
        ):
            assert restore.stdout and psql.stdin  # noqa: PT018
            _pass_on(restore.stdout, psql.stdin)
        _raise_if_failed(errors, restore, psql)


def empty() -> None:
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            if table != RESTORING:
                cursor.execute(f"DROP TABLE {connection.ops.quote_name(table)} CASCADE")


def begin_restore() -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE TABLE IF NOT EXISTS {RESTORING} ()")


def end_restore() -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {RESTORING}")


def _pass_on(script: IO[bytes], psql: IO[bytes]) -> None:
    """Copy the script to psql, without those of its opening settings that this server is too old to know."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT lower(name) FROM pg_settings")
        known = {name.encode() for [name] in cursor.fetchall()}
    for line in script:
        if not line.startswith(b"SET ") or line.split()[1].lower() in known:
            psql.write(line)
        if line.startswith(b"CREATE "):
            break
    shutil.copyfileobj(script, psql)


def _require_programs(*programs: str) -> None:
    if missing := [program for program in programs if not shutil.which(program)]:
        raise Misconfigured(f"{missing[0]} is not on PATH. Install PostgreSQL's client programs.")


def _require_sessions(command: str) -> None:
    """Refuse an address that is a pooler's in transaction mode.

    PostgreSQL's programs empty their session's `search_path`. A pooler would hand that session to a worker next.
    """
    connection.ensure_connection()
    if not connection.connection.is_behind_pooler:
        return
    with connection.wrap_database_errors, connect_to_postgresql() as one, connect_to_postgresql() as other:
        # In transaction mode these share a backend if the pooler reuses the latest, and wander if it takes turns.
        seen = {(link, link.execute("SELECT pg_backend_pid()").fetchone()) for link in [one, one, other] * 10}
    if not len(seen) == len({backend for _, backend in seen}) == 2:
        raise Misconfigured(
            "This address is a pooler's in transaction mode, where PostgreSQL's own programs would spoil the "
            "connections of running workers. Give this one command the server's direct address: "
            f"SAYSO_DATABASE_URL=... sayso {command} FILE"
        )


def _schema() -> str:
    with connection.cursor() as cursor:
        cursor.execute("SELECT current_schema()")
        return str(cursor.fetchone()[0])


def _address() -> list[str]:
    from psycopg.conninfo import make_conninfo

    given = connection.get_connection_params()
    known = {name: value for name, value in given.items() if isinstance(value, str | int) and name != "password"}
    return ["--no-password", f"--dbname={make_conninfo('', **known)}"]


def _run(*command: str) -> None:
    with tempfile.TemporaryFile() as errors:
        (process := _start(list(command), errors)).wait()
        _raise_if_failed(errors, process)


def _start(command: list[str], errors: IO[bytes], **streams: Any) -> "subprocess.Popen[bytes]":
    # In the environment, since anyone on the host can read a command line.
    password = connection.get_connection_params().get("password")
    variables = os.environ | ({"PGPASSWORD": str(password)} if password else {})
    return subprocess.Popen(command, env=variables, stderr=errors, **streams)


def _raise_if_failed(errors: IO[bytes], *processes: "subprocess.Popen[bytes]") -> None:
    if any(process.returncode for process in processes):
        errors.seek(0)
        said = " ".join(errors.read(5000).decode(errors="replace").split())[:500]
        raise Invalid(said or "One of PostgreSQL's programs was stopped.")
