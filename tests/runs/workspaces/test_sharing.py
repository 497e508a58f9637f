"""How files pass to later turns, children and forks, and go back on a resume."""

import pytest
from django.db import connection

from approvals.gate import BACKENDS
from console.operations import erasure, retention
from runs.control import forking, operating
from runs.driver import drive
from runs.journal.blobs import Blobs
from runs.models import Blob
from sayso import Agent, ToolCall, ToolError, Workspace, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, call, history, output, work_together
from tests.support.workspaces import calling, look, put, reader, saved, sh


@tool(effect="read")
def changes(call: ToolCall) -> dict:
    return call.changes()


@workflow(workspace=Workspace())
def shell(ctx, line):
    ctx.call(sh, line=line)
    return ctx.call(look)


def test_a_later_turn_goes_on_with_the_files_and_another_conversation_does_not(engine, source):
    @workflow
    def plain(ctx): ...

    (source / "a").write_text("0")
    agent = calling((put, {"path": "a", "text": "1"}), (changes, {}), source=source)
    engine.load(agent, plain)
    first = engine.work(engine.start(agent))
    between = engine.work(engine.start(plain, None, continues=first.id))
    (source / "a").write_text("new")
    assert output(engine.work(engine.start(agent, continues=between.id)))[-1] == {"a": ("0", "011")}
    assert saved(engine.work(engine.start(agent))) == {"a": "new1"}


@pytest.mark.parametrize("own", [Workspace(), None])
def test_one_child_after_another_works_on_the_same_files(engine, own):
    @workflow(workspace=own)
    def parent(ctx):
        return [ctx.delegate(shell, f"echo {n} >> a") for n in (1, 2)]

    engine.load(parent, shell)
    run = engine.work(engine.start(parent))
    assert output(run) == [{"a": "1\n"}, {"a": "1\n2\n"}]
    assert [change.path for change in reader(run).changes_in(2)] == ["a"]


def mapping(*lines):
    @workflow(workspace=Workspace())
    def parent(ctx):
        ctx.call(sh, line="mkdir d; echo 0 > d/a")
        return [each.error for each in ctx.map(shell, lines)], ctx.call(look)

    return parent


def run_children_at_once(engine, parent):
    engine.load(parent, shell)
    drive(engine.worker, (run := engine.start(parent)).id)
    work_together(engine, list(run.children.all()), "before:tool")
    return engine.work(run)


@pytest.mark.both_databases
def test_children_that_run_at_once_have_their_changes_merged(engine):
    run = run_children_at_once(engine, mapping("echo 1 > d/b", "echo 2 > d/a", "echo 1 > d/b; echo 3 > c"))
    assert output(run) == ([None] * 3, {"c": "3\n", "d/a": "2\n", "d/b": "1\n"})


@pytest.mark.parametrize(
    ("lines", "left"),
    [
        (["echo 1 > d/a", "echo 2 > d/a; touch b"], [{"d/a": "1\n"}, {"d/a": "2\n", "b": ""}]),
        (["rm -r d", "touch d/b"], [{}, {"d/a": "0\n", "d/b": ""}]),
    ],
)
def test_of_two_children_that_change_one_path_the_later_fails_and_keeps_nothing(engine, lines, left):
    errors, files = output(run_children_at_once(engine, mapping(*lines)))
    assert files == left[errors.index(None)]
    assert "Another child run changed “d/" in next(filter(None, errors))


def test_a_child_that_gets_a_tainted_sibling_s_files_is_tainted(engine):
    @tool(effect="read", untrusted=True)
    def fetch() -> None: ...

    @workflow(workspace=Workspace())
    def child(ctx, fetches):
        ctx.call(fetch if fetches else look)

    @workflow
    def parent(ctx):
        return [each.flags for each in ctx.map(child, [False, True, False], concurrency=1)]

    engine.load(parent, child)
    assert output(engine.work(engine.start(parent))) == [[], ["tainted"], ["tainted"]]


def test_a_child_that_fails_changes_nothing_even_if_it_is_resumed_after_its_parent_went_on(engine, cast):
    broken = [True]

    @workflow(workspace=Workspace())
    def child(ctx, input):
        ctx.call(put, path="a", text="1")
        assert not broken

    @workflow(workspace=Workspace())
    def parent(ctx):
        ctx.map(child, [1])
        return ctx.call(look)

    engine.load(parent, child)
    run = engine.work(engine.start(parent))
    broken.clear()
    operating.resume(cast.ada, (failed := run.children.get()).id, operating.ResumeOptions(), BACKENDS)
    assert engine.work(failed).state == "completed"
    assert output(run) == saved(run) == {}


@pytest.mark.on_postgresql
def test_a_fork_has_the_files_as_they_were_at_its_step_and_outlives_its_original(engine, cast, source):
    (source / "a").write_text("0")
    steps = [(put, {"path": "a", "text": text}) for text in "123"]
    original = engine.run(calling(*steps, (changes, {}), source=source))
    (source / "a").write_text("new")
    forks = [forking.fork(cast.ada, original.id, forking.ForkOptions(step, result=None)) for step in (1, 2, 3)]
    assert saved(original) == {"a": "0123"}
    engine.digest()
    erasure.destroy(cast.ada, original.id)
    engine.work()
    assert [output(fork)[-1] for fork in forks] == [{"a": ("0", text)} for text in ("023", "013", "012")]
    assert [saved(forks[2], step) for step in (0, 1)] == [{"a": "0"}, {"a": "01"}]


def test_a_fork_s_files_are_copied_in_no_long_transaction_and_not_again_for_a_repeat(engine, cast, monkeypatch):
    run, real, in_transaction = engine.run(calling((put, {"path": "a", "text": "1"}))), Blobs.put_all, []
    monkeypatch.setattr(
        Blobs, "put_all", lambda *args: in_transaction.append(connection.in_atomic_block) or real(*args)
    )
    first, again = (forking.fork(cast.ada, run.id, forking.ForkOptions(2), idempotency_key="k") for _ in range(2))
    assert (in_transaction, again.id, saved(first)) == ([False], first.id, {"a": "1"})


@pytest.mark.both_databases
def test_the_files_of_a_fork_that_was_never_created_are_cleaned_up(engine, cast, monkeypatch):
    run = engine.run(calling((put, {"path": "a", "text": "1"})))
    monkeypatch.setattr(forking.Journal, "create", None)
    with pytest.raises(TypeError):
        forking.fork(cast.ada, run.id, forking.ForkOptions(2))
    for is_left in (True, False):
        retention.clean()
        assert Blob.objects.exclude(conversation=run.id).exists() == is_left
        engine.move_clock(days=1)
    assert saved(run) == {"a": "1"}


def test_a_fork_of_a_later_turn_with_other_instructions_has_the_earlier_turn_s_files(engine, cast):
    script = Script(
        call("put", path="a", text="1"), "Done.", "Nothing to do.", call("put", path="a", text="2"), "Done."
    )
    first = engine.run(agent := Agent("coder", model=script.model, tools=[put], workspace=Workspace()))
    second = engine.work(engine.start(agent, continues=first.id))
    fork = engine.work(forking.fork(cast.ada, second.id, forking.ForkOptions(1, instructions="Do more.")))
    assert (saved(fork), saved(second)) == ({"a": "12"}, {"a": "1"})


def test_a_fork_inside_a_batch_lacks_the_changes_of_a_later_call_that_ran_first(engine, cast):
    @workflow(workspace=Workspace())
    def agent(ctx):
        ctx.call_all(put, [{"path": "asked", "text": "1"}, {"path": "free", "text": "1"}])

    run = engine.run(agent, policies="policies: [{name: ask, when: args.path == 'asked', then: ask}]")
    engine.decide("ada", "approve")
    fork = forking.fork(cast.ada, engine.work(run).id, forking.ForkOptions(2))
    assert saved(fork) == {"asked": "1"}
    assert saved(engine.work(fork)) == {"asked": "1", "free": "1"}


def test_a_resume_takes_back_what_the_run_did_while_failing_but_not_what_a_write_did(engine, cast):
    broken = [True]

    @tool(effect="read")
    def check() -> None:
        if broken:
            raise ToolError("Broken.")

    @tool
    def report(call: ToolCall) -> None:
        put("reported", "1", call)

    @workflow(workspace=Workspace())
    def agent(ctx):
        ctx.call(put, path="a", text="1")
        try:
            ctx.call(check)
        except ToolError:
            ctx.call(sh, line="rm a")
            ctx.call(report)
            raise
        ctx.call(put, path="b", text="1")
        ctx.sleep(60)
        return ctx.call(look)

    run = engine.run(agent, policies=ALLOW_ALL)
    assert saved(run) == {"reported": "1"}
    broken.clear()
    operating.resume(cast.ada, run.id, operating.ResumeOptions(), BACKENDS)
    engine.work()
    assert output(engine.after(run, seconds=61)) == {"a": "1", "b": "1", "reported": "1"}
    fork = forking.fork(cast.ada, run.id, forking.ForkOptions(len(history(run).steps)))
    assert output(engine.work(fork)) == output(run)
