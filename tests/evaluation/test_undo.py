"""Tests, cases and drills never reach a real undo hook for what only a stand-in did."""

from pathlib import Path

import pytest

from evaluation import export
from evaluation.cases import files
from evaluation.drills.drilling import Drill
from evaluation.drills.faults import FaultKind
from evaluation.trials.stage import open_stage
from evaluation.trials.standins import RecordedCatalog
from sayso.testing import approve, sandbox
from tests.support.bookings import Desk
from tests.support.engine import ALLOW_ALL

CASE = """
agent: saga
input: [1A, taken]
results:
  - {tool: book, args: {seat: 1A}, result: {id: B1}}
  - {tool: book, args: {seat: taken}, error: That seat is taken.}
  - {tool: book.undo, result: null}
"""


def test_a_unit_test_undoes_as_an_operator_and_decides_the_undo():
    desk = Desk()
    with sandbox() as sayso:
        run = sayso.run(desk.trip, ["1A", "2B"], decisions=[approve(), approve()]).undo([2])
        assert [(each.tool, each.summary) for each in run.pending] == [("book.undo", "Undo: Book seat 2B")]
        assert (run.decide(approve()).state, desk.freed) == ("completed", ["2B"])


def test_a_unit_tests_stand_in_for_a_tool_stands_in_for_its_undo_too():
    desk = Desk()
    with sandbox() as sayso:
        sayso.policies(ALLOW_ALL)
        run = sayso.run(desk.trip, ["1A"], tools={"book": {"id": "B1"}}).undo()
        assert ([(each.tool, each.ran) for each in run.calls], desk.freed) == ([("book.undo", True)], [])


def test_a_run_that_backed_out_passes_its_own_case_without_the_real_hook(engine, play):
    desk = Desk()
    case = export.case_of(engine.run(desk.saga, ["1A", "taken"], ALLOW_ALL))
    assert play(files.dump(case), desk.saga).problems == []
    assert ([each.tool for each in play.trial.ledger], desk.freed) == (["book", "book.undo"], ["1A"])


@pytest.mark.full
def test_a_drill_crashes_around_an_undo():
    desk = Desk()
    [filed] = files.parse(CASE, Path("case.yaml"))
    with open_stage(RecordedCatalog([desk.saga])) as stage:
        drill = Drill(stage, filed.case, [FaultKind.CRASH])
        played = [drill.play(each) for each in drill.faults]
    assert any("book.undo" in each.fault for each in played), [each.fault for each in played]
    assert ({(each.struck, each.finished) for each in played}, desk.freed) == ({(True, True)}, [])
