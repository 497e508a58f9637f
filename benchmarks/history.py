"""An installation with a past, for any benchmark that needs one: 90 days of runs, with about 11 events each."""

import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from benchmarks.history_agents import POLICIES
from benchmarks.stage import stage

ROOT = Path(__file__).parent.parent
_LINK = """
import django, sys
django.setup()
from people.accounts import find_user
from people.signin import link_for
print(link_for(find_user(sys.argv[1])))
"""


@contextmanager
def history(runs, *, production=True):
    """Yields what `stage` does, with `runs` and `events` counted. `user0` to `user19` started the runs."""
    with stage(POLICIES, production=production) as site:
        began = time.monotonic()
        site.runs, site.events = map(int, _python(site, "-m", "benchmarks.history_seed", str(runs)).split())
        print(f"Seeded {site.runs:,} runs and {site.events:,} events in {time.monotonic() - began:.0f} s.\n")
        yield site


def sign_in_link(site, name):
    return _python(site, "-c", _LINK, name)


def _python(site, *arguments):
    env = site.env | {"DJANGO_SETTINGS_MODULE": "console.settings"}
    return subprocess.check_output([sys.executable, *arguments], cwd=ROOT, env=env, text=True).strip()
