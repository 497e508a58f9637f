"""`python -m tests.release.store` writes this version's stored data. Run it last before a release, and never after.

Given a folder, it writes a trial there, from SQLite alone, and leaves the checkout as it is.
"""

import shutil
import sys
import tempfile
import tomllib
from contextlib import chdir, closing
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import tests.conftest  # noqa: F401  # isort: skip  # It sets Django up, with new keys.
from django.conf import settings
from django.core.management import call_command
from django.test.utils import setup_test_environment

from console import environment
from runs import clock
from runs.engine.loading import import_source
from sayso.agents import Runnable
from tests.release.scenario import Scenario
from tests.release.snapshots import STORED, VERSIONS, Snapshot
from tests.support import databases
from tests.support.engine import Engine
from tests.support.services import Postgres

AGENTS = Path(__file__).with_name("agents.py")


def move_clock(**length):
    clock.shift += timedelta(**length)


def store(snapshot, described, database):
    databases.use(described)
    call_command("migrate", verbosity=0, skip_checks=True)
    # Neither this checkout's path nor this host's name is to be stored.
    with tempfile.TemporaryDirectory() as folder, chdir(folder), patch("socket.gethostname", lambda: "host"):
        defined = import_source(shutil.copy(snapshot.agents, folder))
        agents = [each for each in vars(defined).values() if isinstance(each, Runnable)]
        facts = Scenario(Engine(None, move_clock), agents).play()
    keys = {"SAYSO_SECRET_KEY": settings.SECRET_KEY, "SAYSO_ENCRYPTION_KEYS": settings.SAYSO_ENCRYPTION_KEYS[0]}
    facts |= {"keys": keys, "stored_at": clock.now().isoformat()}
    databases.release()
    snapshot.save(database, facts)
    print(f"Stored {len(facts['runs'])} cases from {snapshot.vendor} in {snapshot.agents.parent}.")


def store_sqlite(snapshot):
    file = Path(settings.SAYSO_DATA, "stored.sqlite3")
    store(snapshot, environment.sqlite(file), file)


def store_trial(folder):
    shutil.copy(AGENTS, folder)
    store_sqlite(Snapshot(folder.name, "sqlite", folder.parent))


def store_release():
    version = tomllib.loads((STORED.parents[2] / "pyproject.toml").read_text())["project"]["version"]
    if version not in VERSIONS:
        (STORED / version).mkdir()
        shutil.copy(AGENTS, STORED / version)
    store_sqlite(Snapshot(version, "sqlite"))
    with closing(Postgres()) as server:
        url = server.create_database()
        store(Snapshot(version, "postgresql"), environment.postgresql(url, 60), url)


if __name__ == "__main__":
    setup_test_environment(debug=False)
    store_trial(Path(sys.argv[1]).resolve()) if sys.argv[1:] else store_release()
