"""A PostgreSQL database's backup is an archive of `pg_dump`."""

import os
import subprocess
from pathlib import Path

from django.db import connection

from console.database import RESTORING
from people.refusals import Invalid, Misconfigured

NAME = "PostgreSQL"
SIGNATURE = b"PGDMP"


def dump(file: Path) -> None:
    _run("pg_dump", "--format=custom", f"--file={file}")


def load(file: Path) -> None:
    _run("pg_restore", "--single-transaction", "--no-owner", "--no-privileges", str(file.resolve()))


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


def _run(program: str, *arguments: str) -> None:
    from psycopg.conninfo import make_conninfo

    given = {name: value for name, value in connection.get_connection_params().items() if isinstance(value, str | int)}
    # In the environment, since anyone on the host can read a command line.
    secret = {"PGPASSWORD": str(given.pop("password"))} if "password" in given else {}
    command = [program, "--no-password", f"--dbname={make_conninfo('', **given)}", *arguments]
    try:
        done = subprocess.run(command, env=os.environ | secret, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise Misconfigured(f"{program} is not on PATH. Install PostgreSQL's client programs.") from None
    if done.returncode:
        raise Invalid(" ".join(done.stderr.split())[:500] or f"{program} was stopped.")
