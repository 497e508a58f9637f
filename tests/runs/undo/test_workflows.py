"""A workflow backs out with `ctx.undo()`."""

import pytest

from approvals.gate import BACKENDS
from runs.control import forking, operating
from runs.models import Run
from sayso import ChildFailed, ToolError, tool, workflow
from sayso.exceptions import Conflict, DefinitionError
from tests.support.bookings import undo
from tests.support.engine import ALLOW_ALL, history, output

BOOKS = "policies: [{name: books, tools: [book, mail], then: allow}]"


def resume(engine, run):
    return engine.work(operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS))


def test_it_undoes_newest_first_through_approvals_and_says_what_stands(engine, desk):
    run = engine.run(desk.saga, ["1A", "jo@example.com", "2B", "taken"], BOOKS)
    for _ in range(2):
        engine.decide("abe", "approve")
        engine.work(run)
    assert desk.freed == ["2B", "1A"]
    assert output(run) == {
        "undone": [{"step": "3", "tool": "book"}, {"step": "1", "tool": "book"}],
        "kept": [{"step": "2", "tool": "mail"}],
    }
    with pytest.raises(Conflict, match="nothing to undo"):
        undo(engine, run)


def test_in_a_finally_it_does_nothing_while_the_run_only_waits_and_a_second_call_undoes_what_is_new(engine, desk):
    @workflow
    def trial_run(ctx):
        try:
            ctx.call(desk.book, seat="1A")
            ctx.call(desk.book, seat="2B")
            ctx.sleep(60)
            ctx.undo([2])
            ctx.call(desk.book, seat="3C")
        finally:
            ctx.undo()
        return ctx.undo()

    run = engine.run(trial_run, policies=ALLOW_ALL)
    assert desk.freed == []
    assert (output(engine.after(run, seconds=61)), desk.freed) == ({"undone": [], "kept": []}, ["2B", "3C", "1A"])


def test_a_refused_undo_raises_with_what_was_undone(engine, desk):
    @workflow
    def careful(ctx):
        ctx.call_all(desk.book, [{"seat": "1A"}, {"seat": "2B"}])
        try:
            ctx.undo()
        except ChildFailed as failed:
            return [str(failed), [[each.tool, each.args["seat"]] for each in failed.outcome.writes]]

    deny = "{name: d, tools: [book.undo], when: \"args.seat == '1A'\", then: deny}"
    run = engine.run(careful, policies=f"policies: [{deny}, {{name: all, then: allow}}]")
    assert output(run) == ["Step 1 (book) was not undone. The policy 'd' denies it.", [["book.undo", "2B"]]]


def test_naming_a_step_that_has_no_undo_raises_and_undoes_nothing(engine, desk):
    @workflow
    def careless(ctx):
        ctx.call(desk.book, seat="1A")
        ctx.call(desk.mail, to="jo@example.com")
        ctx.undo([1, 2])

    assert "Step 2 (mail) has no undo" in history(engine.run(careless, policies=ALLOW_ALL)).stop.data["error"]
    assert desk.freed == []


def test_a_run_that_failed_in_its_undo_resumes_it(engine, desk):
    desk.fails["1A"] = ToolError("Try later.")
    run = engine.run(desk.saga, ["1A", "2B", "taken"], ALLOW_ALL)
    assert (run.state, resume(engine, run).state, desk.freed) == ("failed", "completed", ["2B", "1A"])


@pytest.mark.parametrize("through_parent", [True, pytest.param(False, marks=pytest.mark.full)])
def test_a_run_that_backed_out_cannot_be_resumed_from_before_that(engine, desk, through_parent):
    @workflow
    def strict(ctx):
        try:
            ctx.call(desk.book, seat="1A")
            ctx.call(desk.book, seat="taken")
        except ToolError as error:
            ctx.undo()
            raise ValueError("No trip.") from error

    parent = workflow(name="parent")(lambda ctx: ctx.delegate(strict, 1))
    engine.load(strict, parent, policies=ALLOW_ALL)
    run = engine.work(engine.start(parent if through_parent else strict))
    with pytest.raises(Conflict, match="as if the writes"):
        resume(engine, run)


@pytest.mark.full
def test_it_undoes_a_failed_childs_writes(engine, desk):
    @workflow
    def tour(ctx):
        ctx.map(desk.trip, [["1A"], ["2B", "taken"]], concurrency=1)
        return ctx.undo()

    engine.load(tour, desk.trip, policies=ALLOW_ALL)
    assert [each["step"] for each in output(engine.work(engine.start(tour)))["undone"]] == ["2.1", "1.1"]
    assert desk.freed == ["2B", "1A"]


@pytest.mark.parametrize("point", ["after:child.started", pytest.param("after:child.ended", marks=pytest.mark.full)])
def test_a_crash_around_it_repeats_nothing(engine, desk, point):
    engine.load(desk.saga, policies=ALLOW_ALL)
    run = engine.start(desk.saga, ["1A", "taken"])
    engine.crash(point)
    assert (engine.work(run).state, desk.freed, Run.objects.filter(undoes=run).count()) == ("completed", ["1A"], 1)


@pytest.mark.full
def test_a_fork_does_not_undo_again_what_its_original_undid(engine, desk):
    run = engine.run(desk.saga, ["1A", "taken"], ALLOW_ALL)
    fork = engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(3)))
    assert (output(fork), desk.freed) == ({"undone": [], "kept": []}, ["1A"])


def test_a_tool_with_an_undo_that_only_exists_inside_a_workflow_is_refused(engine):
    @workflow
    def maker(ctx):
        made = tool(name="made")(lambda: None)
        made.undo(lambda: None)
        ctx.call(made)

    assert "at the top of a module" in history(engine.run(maker, policies=ALLOW_ALL)).stop.data["error"]


@pytest.mark.parametrize(
    ("options", "hook", "said"),
    [
        ({"effect": "read"}, lambda: None, "only a write can be undone"),
        ({"name": "x" * 60}, lambda: None, "Shorten it"),
        ({}, lambda reslt: None, "Did you mean 'result'"),
    ],
)
def test_a_hook_that_cannot_work_is_refused_where_it_is_defined(options, hook, said):
    with pytest.raises(DefinitionError, match=said):
        tool(**{"name": "pay", **options})(lambda: None).undo(hook)
