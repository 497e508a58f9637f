"""`ctx.patched` lets new code finish the runs that older code began."""

import contextlib

import pytest

from runs.control import forking
from sayso import workflow
from tests.support.engine import ALLOW_ALL, history, output
from tests.support.post import Post, decide, resume


@pytest.fixture
def post():
    return Post()


def letters(post, *, is_new, times=1):
    @workflow
    def letters(ctx):
        answers = []
        for number in range(times):
            answers.append(is_new and ctx.patched("polite"))
            ctx.call(post.send, to=str(number), **({"body": "Please."} if answers[-1] else {}))
        ctx.sleep(60)
        return answers

    return letters


def finish(engine, run):
    while engine.after(run, minutes=2).state == "waiting":
        decide(engine, "approve")
    return output(run)


def test_a_new_run_is_patched_on_every_replay(engine, post):
    assert finish(engine, engine.run(letters(post, is_new=True))) == [True]


def test_a_run_that_waits_on_the_very_next_step_keeps_its_call_and_its_approval(engine, post):
    run = engine.run(letters(post, is_new=False))
    engine.load(letters(post, is_new=True))
    assert (finish(engine, run), post.bodies, run.approvals.count()) == ([False], ["Pay."], 1)


def test_in_a_loop_only_the_turns_that_were_already_taken_are_not_patched(engine, post):
    run = engine.run(letters(post, is_new=False, times=3))
    engine.load(letters(post, is_new=True, times=3))
    assert (finish(engine, run), post.bodies) == ([False, True, True], ["Pay.", "Please.", "Please."])


def test_a_fork_keeps_the_answers_of_the_steps_that_it_copies(engine, post):
    run = engine.run(letters(post, is_new=False, times=3))
    engine.load(letters(post, is_new=True, times=3))
    finish(engine, run)
    hows = [forking.ForkOptions(1), forking.ForkOptions(3), forking.ForkOptions(2, result="given")]
    forks = [forking.fork(engine.cast.opal, run.id, how) for how in hows]
    assert [finish(engine, fork) for fork in forks] == [[True] * 3, [False, True, True], [False, True, True]]


@pytest.mark.parametrize("kind", ["sleep", "batch", "question", "map", "signal", "note"])
def test_any_kind_of_step_remembers_the_patch_before_it(engine, post, kind):
    @workflow
    def child(ctx, input):
        return input

    steps = {
        "sleep": lambda ctx: ctx.sleep(5),
        "batch": lambda ctx: ctx.call_all(post.send, [{"to": "a"}, {"to": "b"}]),
        "question": lambda ctx: ctx.ask("Which?", timeout=30),
        "map": lambda ctx: ctx.map(child, [1, 2]),
        "signal": lambda ctx: ctx.wait_for("paid", 30),
        "note": lambda ctx: ctx.note("a", 1),
    }
    seen = []

    @workflow
    def parent(ctx):
        seen.append((ctx.patched("one"), ctx.patched("two"), ctx.patched("one")))
        with contextlib.suppress(Exception):
            steps[kind](ctx)
        ctx.sleep(60)

    engine.load(parent, child, policies=ALLOW_ALL)
    run = engine.work(engine.start(parent))
    engine.after(minutes=2)
    finish(engine, run)
    assert (len(seen) > 1, set(seen)) == (True, {(True, True, True)})


def test_the_call_can_be_removed_once_every_run_has_the_new_steps(engine, post):
    @workflow(name="letters")
    def tidied(ctx):
        ctx.call(post.send, to="0", body="Please.")
        ctx.sleep(60)
        return "done"

    run = engine.run(letters(post, is_new=True))
    engine.load(tidied)
    assert finish(engine, run) == "done"


def test_adding_it_frees_a_run_that_had_already_paused(engine, post):
    @workflow(name="letters")
    def unguarded(ctx):
        ctx.call(post.send, to="0", body="Please.")

    run = engine.run(letters(post, is_new=False), policies=ALLOW_ALL)
    engine.load(unguarded)
    assert engine.after(run, minutes=2).reason == "code_changed"
    engine.load(letters(post, is_new=True))
    assert (output(resume(engine, run)), post.bodies) == ([False], ["Pay."])


@pytest.mark.parametrize("name", ["", " ", 3, "x" * 101])
def test_a_bad_name_is_refused(engine, name):
    @workflow
    def patching(ctx):
        ctx.patched(name)

    assert "text of 1 to 100 characters" in history(engine.run(patching)).stop.data["error"]
