"""A seeded installation on PostgreSQL, made afresh or copied from a folder in which an earlier one was kept."""

import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.pages.agents import POLICIES
from benchmarks.stage import stage
from tests.support.processes import KEYS

ROOT = Path(__file__).parents[2]
_CALL = """
import django, json, pkgutil, sys
django.setup()
print(json.dumps(pkgutil.resolve_name(sys.argv[1])(*json.load(sys.stdin))))
"""


def inside(site, function, *arguments):
    """Calls a function of this package in a process that has the installation's settings."""
    env = site.env | {"DJANGO_SETTINGS_MODULE": "console.settings", "SAYSO_LEASE_SECONDS": "600"}
    command = [sys.executable, "-c", _CALL, f"benchmarks.pages.{function}"]
    return json.loads(subprocess.check_output(command, input=json.dumps(arguments), cwd=ROOT, env=env, text=True))


def sign_in_link(site, name):
    return inside(site, "visitors:link", name)


@contextmanager
def seeded(runs, keep=None, teams=0):
    """Yields what `stage` does, with `seeded`: the ids and counts that `seeding.seed` gave."""
    kept = keep and Path(keep, f"{runs}-runs-{teams}-teams")
    with stage(POLICIES, production=True) as site:
        if kept and (kept / "seeded.json").exists():
            site.seeded, keys = json.loads((kept / "seeded.json").read_text())
            site.env |= keys
            with _stopped(site.postgres) as folder:
                shutil.rmtree(folder)
                subprocess.run(["cp", "-pR", kept / "postgres", folder], check=True)
            if inside(site, "seeding:is_behind"):
                site.sayso("migrate")
                inside(site, "seeding:vacuum")
        else:
            began = time.monotonic()
            site.seeded = inside(site, "seeding:seed", runs, teams)
            print(f"Seeded {runs:,} runs in {time.monotonic() - began:.0f} s.", file=sys.stderr)
            if kept:
                _keep(site, kept)
        yield site


def _keep(site, kept):
    shutil.rmtree(kept, ignore_errors=True)
    kept.mkdir(parents=True)
    with _stopped(site.postgres) as folder:
        subprocess.run(["cp", "-pR", folder, kept / "postgres"], check=True)  # `copytree` would lose its owner.
    (kept / "seeded.json").write_text(json.dumps([site.seeded, {name: site.env[name] for name in KEYS}]))


@contextmanager
def _stopped(postgres):
    postgres.process.send_signal(signal.SIGINT)
    postgres.process.wait()
    yield postgres.folder
    postgres.start()
