"""What a system has used, read from outside it: processor time and disk."""

import math
import os
from pathlib import Path

import psycopg

_SIZE = """SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"""


def processor_seconds(system):
    """By process: its own, its database's backends, and those of PostgreSQL that serve every database."""
    with psycopg.connect(system.postgres.url()) as connection:
        query = "SELECT pid FROM pg_stat_activity WHERE datname IS NULL OR datname = %s"
        backends = [pid for (pid,) in connection.execute(query, [system.url.rsplit("/", 1)[1]])]
    return {pid: seconds_of(pid) for pid in (system.worker.pid, *system.others, *backends)}


def seconds_of(pid):
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return 0 if Path("/proc/self").exists() else math.nan
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def seconds_since(system, before):
    return sum(max(now - before.get(pid, 0), 0) for pid, now in processor_seconds(system).items())


def stored_bytes(system, vacuum):
    """Of all its tables, with their indexes and TOAST."""
    with psycopg.connect(system.url, autocommit=True) as connection:
        for (table,) in connection.execute("SELECT relid::regclass::text FROM pg_stat_user_tables").fetchall():
            connection.execute(f"{vacuum} {table}")
        return int(connection.execute(_SIZE).fetchone()[0])
