"""The scenario still plays, so that the next release can store it."""

import subprocess
import sys

import pytest

from tests.release.resuming import SOON, Resumed
from tests.release.scenario import EXTRAS
from tests.release.snapshots import Snapshot
from tests.support.processes import Installation
from tests.support.product import ROOT


@pytest.mark.full
@pytest.mark.timeout(400)
def test_what_this_version_would_store_is_taken_to_its_end(tmp_path):
    (tmp_path / "next").mkdir()
    subprocess.run([sys.executable, "-m", "tests.release.store", tmp_path / "next"], cwd=ROOT, check=True)
    snapshot = Snapshot("next", "sqlite", tmp_path)
    assert set(EXTRAS) <= snapshot.facts.keys()

    with Installation(tmp_path) as site:
        resumed = Resumed(site, snapshot, SOON)
        resumed.check_the_record()
        resumed.check_the_endings()
        resumed.check_what_is_shown()
