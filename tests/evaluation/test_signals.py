"""Signals in unit tests, cases, exported runs and drills."""

from pathlib import Path

from evaluation import export
from evaluation.cases import files
from evaluation.drills.drilling import Drill
from evaluation.drills.faults import FaultKind
from evaluation.trials.stage import open_stage
from evaluation.trials.standins import RecordedCatalog
from runs.control import signalling
from sayso import TimedOut, workflow
from sayso.testing import sandbox


@workflow
def collect(ctx, keys):
    heard = []
    for key in keys:
        try:
            heard.append(ctx.wait_for(key, 86400, senders="finance"))
        except TimedOut:
            heard.append("timed out")
    return heard


@workflow
def parent(ctx, keys):
    return [each.output for each in ctx.map(collect, [keys, keys])]


def test_a_unit_test_sends_signals_and_lets_waits_time_out():
    with sandbox() as sayso:
        run = sayso.run(collect, ["a", 7, "c", "d"], signals={"a": 1})
        assert (run.state, run.waiting_for) == ("waiting", ["7"])
        assert run.signal("d", 4).signal(7, 2, group="strangers").waiting_for == ["7"]
        run.signal(7, 2, group="finance").wait(86400)
        assert (run.output, run.flags) == ([1, 2, "timed out", 4], {"tainted"})
        assert sayso.run(parent, ["e"], agents=[collect]).signal("e", 5).output == [[5], [5]]


def test_a_case_gives_each_wait_its_next_entry_and_one_with_none_times_out(play):
    case = """
        agent: collect
        input: [a, a, 7, b, c]
        signals: [{key: a, times_out: true}, {key: a, data: 1, after: 2h}, 7, {key: c, data: 3, after: 2d}]
        expect: {output: [timed out, 1, null, timed out, timed out]}
    """
    assert play(case, collect).problems == []
    misspelt = "{agent: collect, input: [paid], signals: [payed]}"
    assert play(misspelt, collect).problems == ['No run waited for the signal "payed".']


def test_a_run_that_heard_signals_and_timed_out_passes_its_own_case(engine, play):
    engine.load(parent, collect)
    run = engine.work(engine.start(parent, ["a", "a"]))
    engine.after(days=1), engine.after(hours=5)
    signalling.send(engine.cast.fay, "collect", "a", {"amount": 12})
    case = export.case_of(engine.work(run))
    heard = {"key": "a", "agent": "collect", "data": {"amount": 12}, "after": case["signals"][-1]["after"]}
    assert (case["signals"][-1], heard["after"][:2]) == (heard | {"group": "finance"}, "5h")
    assert play(files.dump(case), parent, collect).problems == []
    assert play.trial.trace.output == [["timed out", {"amount": 12}]] * 2


def test_a_drill_crashes_around_a_wait_and_keeps_its_signal_from_coming():
    text = "{agent: collect, input: [a], signals: [{key: a, data: 1}], expect: {output: [1]}}"
    [filed] = files.parse(text, Path("case.yaml"))
    with open_stage(RecordedCatalog([collect])) as stage:
        drill = Drill(stage, filed.case, list(FaultKind))
        assert [(each.fault, each.struck, each.finished) for each in map(drill.play, drill.faults)] == [
            ("crash at step 1, at the start of a wait for a signal", True, True),
            ("crash at step 1, after wait_for_signal", True, True),
            ("the signal a never comes", True, False),
        ]
