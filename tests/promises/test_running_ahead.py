"""A workflow goes on while its last result commits. Its real worker, or PostgreSQL, dies at that very moment."""

import signal

import pytest

from tests.support.services import wait_for

pytestmark = pytest.mark.full
AGENT = """
import os, pathlib, signal
from sayso import Budget, Happened, NotHappened, tool, workflow

LEDGER, HAS_DIED = pathlib.Path("ledger"), pathlib.Path("has_died")

@tool(timeout=5)
def note(number: int) -> int:
    with LEDGER.open("a") as ledger:
        ledger.write(f"{number}\\n")
    return number

@note.reconcile
def _(number: int):
    return Happened(number) if str(number) in LEDGER.read_text().split() else NotHappened()

@workflow(budget=Budget(steps=1000))
def count(ctx, input):
    total = 0
    for number in range(input["to"]):
        total += ctx.call(note, number=number)
        if number == input.get("die_after") and not HAS_DIED.exists():
            HAS_DIED.touch()
            os.kill(os.getpid(), signal.SIGKILL)
    return total
"""


@pytest.fixture
def ledger(production):
    """Gives the production installation the agent `count`, and returns the function that reads what it has written."""
    (agent := production.folder / "counting.py").write_text(AGENT)
    (file := production.folder / "ledger").touch()
    production.env["SAYSO_AGENTS"] = str(agent)
    return lambda: [int(line) for line in file.read_text().split()]


def test_a_worker_that_dies_as_soon_as_a_write_has_returned_leaves_its_result(production, ledger):
    worker, ada = production.start(), production.ada
    run = ada.start("count", {"to": 10, "die_after": 5})
    assert worker.wait(60) == -signal.SIGKILL
    production.start()
    assert (ada.await_output(run), ledger()) == (45, [*range(10)])
    assert "call.unknown" not in ada.event_types(run)


def test_crashes_of_postgresql_among_quick_writes_repeat_none_and_break_no_chain(production, ledger, postgres):
    production.start(SAYSO_SEAL_SECONDS="1")
    run = production.ada.start("count", {"to": 300})
    for written in (20, 100, 180):
        wait_for(lambda written=written: len(ledger()) >= written, "more writes")
        postgres.stop()
        postgres.start()
    wait_for(lambda: production.ada.probe("/readyz").is_success, "readiness")
    assert (production.ada.await_output(run), ledger()) == (sum(range(300)), [*range(300)])
    assert production.sayso("audit", "verify").startswith("Intact")
