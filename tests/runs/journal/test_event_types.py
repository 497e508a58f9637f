"""mypy checks events where they are written and read, and every kind of event has a type."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from runs.journal import Type, events
from runs.journal.records import DATA_TYPES

ROOT = Path(__file__).parents[3]
RIGHT = [
    'Entry(Type.FAILED, {"error": "", "traceback": ""}, step=1)',
    'record.type is Type.CLAIMED and record.data["worker"]',
    'record.type is Type.OPENED and record.data["terms"]["policy"]',
    'record.data.get("attempt", 0) + 1',
    '"unverified" in record.data',
]
WRONG = [
    'Entry(Type.FAILED, {"error": "", "tracebak": ""})',
    'Entry(Type.FAILED, {"traceback": ""})',
    'Entry(Type.FAILED, {"error": 1})',
    'Entry(Type.PROGRESS, {"error": ""})',
    'record.data["worker"]',
    'record.type is Type.CLAIMED and record.data["wroker"]',
    'record.type is Type.OPENED and record.data["terms"]["polcy"]',
    'record.type is Type.CLAIMED and record.data.get("attempt")',
    'record.data.get("atempt", 0)',
    '"unverifed" in record.data',
]
EVERY_ENTRY = [f"Entry(Type.{type.name}, data_of(events.{data.__name__}))" for type, data in DATA_TYPES.items()]
PROGRAM = """\
from typing import TypeVar
from runs.journal import events
from runs.journal.events import Type
from runs.journal.records import Entry, Record
T = TypeVar("T")
def data_of(kind: type[T]) -> T: raise NotImplementedError
"""


@pytest.fixture(scope="module")
def refused(tmp_path_factory):
    """The expressions that mypy refuses. It is given the types alone, since reading Django takes it a minute."""
    folder = tmp_path_factory.mktemp("types")
    (folder / "runs/journal").mkdir(parents=True)
    for name in ("events.py", "records.py", "values.py"):
        shutil.copy(ROOT / "runs/journal" / name, folder / "runs/journal")
    cases = [*RIGHT, *WRONG, *EVERY_ENTRY]
    checks = "".join(f"def case_{n}(record: Record) -> object: return {case}\n" for n, case in enumerate(cases))
    (folder / "program.py").write_text(PROGRAM + checks)
    (folder / "mypy.ini").write_text(f"[mypy]\nstrict = True\nplugins = {ROOT / 'scripts/mypy_keys.py'}\n")
    command = [sys.executable, "-m", "mypy", "--no-site-packages", "program.py"]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False).stdout
    lines = {
        int(line.split(":")[1]) for line in output.splitlines() if line.startswith("program.py") and "error:" in line
    }
    return {cases[line - PROGRAM.count("\n") - 1] for line in lines}


def test_mypy_refuses_a_misspelt_missing_or_misplaced_key_and_nothing_else(refused):
    assert refused == set(WRONG)


def test_every_kind_of_event_has_a_documented_type_of_its_own_name():
    assert {type: data.__name__ for type, data in DATA_TYPES.items()} == {
        type: type.name.title().replace("_", "") for type in Type
    }
    assert set(get_args(events.Data)) == set(DATA_TYPES.values())
    assert all(data.__doc__ and data.__closed__ for data in DATA_TYPES.values())
