"""A released version's stored data: the database's own dump of its schema and rows, and the facts beside it."""

import gzip
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import psycopg

from tests.support.services import postgres_folder

STORED = Path(__file__).with_name("stored")
VERSIONS = sorted(
    (each.parent.name for each in STORED.glob("*/agents.py")), key=lambda name: [*map(int, name.split("."))]
)


class Snapshot:
    def __init__(self, version, vendor, under=STORED):
        self.agents, self.vendor = under / version / "agents.py", vendor
        self._dump, self._facts = (under / version / f"{vendor}.{ending}" for ending in ("sql.gz", "json"))

    @property
    def facts(self):
        return json.loads(self._facts.read_text())

    def save(self, database, facts):
        """`database` is an SQLite file or a PostgreSQL URL."""
        if self.vendor == "sqlite":
            with closing(sqlite3.connect(database)) as source:
                lines = list(source.iterdump())
        else:
            command = [postgres_folder() / "pg_dump", "--inserts", "--no-owner", database]
            dumped = subprocess.check_output(command, text=True).splitlines()
            lines = [line for line in dumped if not line.startswith(("--", "\\"))]  # Only psql knows backslashes.
        self._dump.write_bytes(gzip.compress("\n".join(lines).encode(), mtime=0))
        runs = ",\n".join(f"  {json.dumps(name)}: {json.dumps(run)}" for name, run in facts["runs"].items())
        rest = json.dumps({name: value for name, value in facts.items() if name != "runs"}, indent=1)
        self._facts.write_text(f'{rest[:-2]},\n "runs": {{\n{runs}\n }}\n}}\n')

    def load(self, database):
        script = gzip.decompress(self._dump.read_bytes()).decode()
        if self.vendor == "sqlite":
            with closing(sqlite3.connect(database)) as target:
                target.executescript(script)
        else:
            with psycopg.connect(database) as target:
                target.execute(script)

    def install(self, site):
        """Makes an unused installation into the stored one."""
        facts = self.facts
        (site.folder / "data").mkdir()
        self.load(site.env.get("SAYSO_DATABASE_URL") or site.folder / "data/sayso.sqlite3")
        site.env |= facts["keys"]
        (site.folder / "ledger.txt").write_text(facts["ledger"])
        shutil.copy(self.agents, site.folder)
