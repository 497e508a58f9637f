"""`ctx.call_all`: calls that are proposed together, and then each go their own way."""

import itertools
from unittest.mock import patch

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.gate import BACKENDS
from runs import holds, sweeper
from runs.control import forking, operating
from runs.control.operating import SuppliedResult
from runs.engine import batches
from runs.history import History
from runs.journal import read_records
from sayso import Budget, Retry, Retryable, ToolError, workflow
from tests.support.engine import ALLOW_ALL, at, events, history, output
from tests.support.post import Post, decide, resume


@pytest.fixture
def post():
    return Post()


def test_all_calls_are_asked_at_once_and_their_results_come_in_order(engine, post):
    post.faults["c"] = ToolError("No such address.")
    run = engine.run(post.mailing("a", "b", "c", "d"))
    assert (len(engine.pending()), post.sent, run.reason) == (4, [], "approval")
    decide(engine, "reject", "b", reason="Paid.")
    decide(engine, "approve")
    assert output(engine.work(run)) == ["sent to a", "Rejected", "ToolError", "sent to d"]
    assert post.sent == ["a", "d"]


def test_an_approved_call_runs_while_an_earlier_one_is_undecided(engine, post):
    run = engine.run(post.mailing("a", "b", "c"))
    decide(engine, "approve", "c")
    assert (engine.work(run).state, post.sent) == ("waiting", ["c"])
    assert output(engine.after(run, days=4)) == ["Rejected", "Rejected", "sent to c"]


def test_later_calls_run_while_an_earlier_one_has_an_unknown_outcome(engine, post):
    post.faults["a"] = OSError("The answer was lost.")
    run = engine.run(post.mailing("a", "b"), policies=ALLOW_ALL)
    assert (run.reason, post.sent) == ("approval", ["b"])
    engine.decide("opal", "not_happened")
    assert output(engine.work(run)) == ["sent to a", "sent to b"]


def test_a_retry_comes_due_while_another_call_waits_for_a_person(engine):
    post = Post(retry=Retry(delay=60))
    post.faults["b"] = Retryable()
    run = engine.run(post.mailing("a", "b"))
    decide(engine, "approve", "b")
    assert (engine.work(run).reason, post.sent) == ("approval", [])
    assert (engine.after(run, minutes=5).reason, post.sent) == ("approval", ["b"])


def test_people_are_asked_before_any_allowed_call_runs(engine, post):
    run = engine.run(post.mailing("a", "b"), policies="policies: [{name: a, when: args.to == 'a', then: allow}]")
    assert [each.type for each in events(run) if each.type in ("approval.opened", "call.intended")] == [
        "approval.opened",
        "call.intended",
    ]


def test_each_call_is_checked_again_as_it_starts(engine, post):
    run = engine.run(post.mailing("a", "b"))
    decide(engine, "approve")
    with at("after:tool", lambda: engine.set_policies("policies: [{name: never, then: deny}]")):
        assert output(engine.work(run)) == ["sent to a", "Rejected"]


def test_a_hold_stops_a_batch_until_it_is_released(engine, post):
    engine.load(agent := post.mailing("a", "b"), policies=ALLOW_ALL)
    holds.hold(engine.cast.opal, "mailing")
    assert (engine.work(run := engine.start(agent)).reason, post.sent) == ("hold", [])
    holds.release(engine.cast.opal, "mailing")
    sweeper.unblock()
    assert output(engine.work(run)) == ["sent to a", "sent to b"]


def test_the_approvals_of_each_batch_belong_together(engine, post):
    run = engine.run(post.mailing("a", "b"))
    assert {each.approval.batch for each in engine.pending()} == {f"{run.id}-1"}


def test_identical_items_are_separate_calls(engine, post):
    run = engine.run(post.mailing("a", "a"))
    first, second = engine.pending()
    engine.decide("ada", "reject", first)
    engine.work()
    engine.decide("ada", "approve", second)
    assert output(engine.work(run)) == ["Rejected", "sent to a"]


def test_items_with_one_business_key_run_once(engine):
    post = Post(key=lambda args: args["to"])
    run = engine.run(post.mailing("a", "a"))
    engine.decide("ada", "approve", engine.pending()[1])
    engine.work()
    engine.decide("ada", "approve", engine.pending()[0])
    assert (output(engine.work(run)), post.sent) == (["sent to a"] * 2, ["a"])


def test_a_call_that_waits_for_its_twin_does_not_keep_waking_the_run(engine):
    post = Post(key=lambda args: args["to"])
    post.faults["a"] = OSError()
    run = engine.run(post.mailing("a", "a"), policies=ALLOW_ALL)
    sweeper.unblock()
    run.refresh_from_db()
    assert (run.reason, run.due_at) == ("approval", None)
    engine.decide("opal", "happened", result="by hand")
    assert (output(engine.work(run)), post.sent) == (["by hand"] * 2, [])


def test_an_empty_batch_takes_no_step(engine, post):
    run = engine.run(post.mailing())
    assert (output(run), run.steps) == ([], 0)


def test_a_generator_may_reuse_its_dict(engine, post):
    def items():
        item = {}
        for item["to"] in "ab":
            yield item

    @workflow
    def mailing(ctx):
        return ctx.call_all(post.send, items())

    assert output(engine.run(mailing, policies=ALLOW_ALL)) == ["sent to a", "sent to b"]


@pytest.mark.parametrize(
    ("items", "said"),
    [
        ({"to": "a"}, "takes a list of dicts"),
        (None, "takes a list of dicts"),
        ([{"to": "a"}, "b"], "Item 2 of ctx.call_all (str)"),
        ([{1: "a"}], "Item 1"),
        (itertools.repeat({"to": "a"}), "at most 2,000 calls"),
        ([{"to": "a" * 2**20}] * 33, "at most 32 MB"),
    ],
)
def test_a_batch_that_cannot_be_proposed_fails_the_run_before_any_step(engine, post, items, said):
    @workflow
    def mailing(ctx):
        ctx.call_all(post.send, items)

    run = engine.run(mailing)
    assert (run.state, run.steps) == ("failed", 0)
    assert said in history(run).stop.data["error"]


def test_arguments_that_the_tool_refuses_fail_only_their_own_call(engine, post):
    assert output(engine.run(post.mailing(["x"], "b"), policies=ALLOW_ALL)) == ["ToolError", "sent to b"]


def test_a_batch_counts_as_one_step_of_the_budget(engine, post, signed_in):
    run = engine.run(post.mailing(*"abcde", budget=Budget(steps=1)), policies=ALLOW_ALL)
    assert (run.state, len(post.sent)) == ("completed", 5)
    assert signed_in("opal").get(run.get_absolute_url()).context["budgeted_steps"] == 1


def test_a_batch_that_the_budget_of_calls_cannot_hold_pauses_before_anyone_is_asked(engine, post):
    run = engine.run(post.mailing(*"abc", budget=Budget(tool_calls=2)))
    assert (run.reason, engine.pending()) == ("budget", [])
    assert "would take it to 3 tool calls, and its budget is 2" in history(run).stop.data["detail"]
    resume(engine, run, budget={"tool_calls": 3})
    assert len(engine.pending()) == 3


def test_a_list_may_come_back_in_another_order_and_with_a_further_item(engine, post):
    run = engine.run(post.mailing("a", "b"))
    decide(engine, "approve", "a")
    engine.load(post.mailing("c", "b", "a"))
    engine.work()
    decide(engine, "approve")
    assert (output(engine.work(run)), post.sent) == (["sent to c", "sent to b", "sent to a"], ["a", "c", "b"])


@pytest.mark.parametrize("names", ["a", "ac", ""])
def test_a_list_that_has_lost_an_item_pauses_the_run_before_anything_is_sent(engine, post, names):
    run = engine.run(post.mailing("a", "b"))
    decide(engine, "approve")
    engine.load(post.mailing(*names))
    assert (engine.work(run).reason, post.sent) == ("code_changed", [])


def test_a_list_cannot_grow_once_a_later_step_was_taken(engine, post):
    names = ["a"]

    @workflow
    def mailing(ctx):
        ctx.call_all(post.send, [{"to": name} for name in names])
        ctx.sleep(60)

    run = engine.run(mailing, policies=ALLOW_ALL)
    names.append("b")
    assert (engine.after(run, minutes=2).reason, post.sent) == ("code_changed", ["a"])


def test_cancelling_withdraws_the_calls_that_wait_and_starts_no_more(engine, post):
    run = engine.run(post.mailing("a", "b", "c"))
    decide(engine, "approve", "a", "b")
    with at("after:tool", lambda: operating.cancel(engine.cast.opal, run.id, BACKENDS)):
        engine.work(run)
    assert (run.state, run.leased, post.sent, engine.pending()) == ("cancelled", False, ["a"], [])


@pytest.mark.parametrize(
    "point",
    [
        f"{when}:{what}"
        for when in ("before", "after")
        for what in ("call.batched", "approval.opened", "call.intended", "tool", "call.succeeded")
    ],
)
def test_a_crash_at_any_point_asks_and_sends_each_once(engine, post, point, monkeypatch):
    monkeypatch.setattr(batches, "_PER_COMMIT", 2)
    policies = "policies: [{name: some, when: \"args.to in ['a', 'c']\", then: allow}]"
    engine.load(agent := post.mailing(*"abcd"), policies=policies)
    run = engine.start(agent)
    engine.crash(point)
    while engine.work(run).state == "waiting":
        detail = engine.pending()[0]
        if detail.approval.kind == "action":
            engine.decide("ada", "approve", detail)
        else:
            engine.decide("opal", "happened" if "a" in post.sent else "not_happened", detail)
    assert (sorted(post.sent), run.approvals.filter(kind="action").count()) == ([*"abcd"], 2)


def test_a_fork_from_the_middle_keeps_the_earlier_results_and_asks_for_the_rest(engine, post):
    run = engine.run(post.mailing(*"abcd", budget=Budget(steps=2)), policies=ALLOW_ALL)
    fork = engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(2, result="given")))
    assert [each.approval.batch for each in engine.pending()] == [f"{fork.id}-1"] * 2
    decide(engine, "approve")
    assert output(engine.work(fork)) == ["sent to a", "given", "sent to c", "sent to d"]
    assert post.sent == [*"abcdcd"]


def test_now_is_when_the_last_call_ended_on_every_replay(engine, post):
    seen = []

    @workflow
    def mailing(ctx):
        ctx.call_all(post.send, [{"to": "a"}, {"to": "b"}])
        seen.append(ctx.now())
        ctx.sleep(60)

    run = engine.run(mailing)
    decide(engine, "approve", "b")
    engine.after(hours=1)
    decide(engine, "approve", "a")
    engine.work()
    engine.after(hours=1)
    assert seen == [history(run).steps[0].ending.at] * 2


@pytest.mark.parametrize(("how", "result"), [({}, "sent to a"), ({"supplied": SuppliedResult("given", 1)}, "given")])
def test_resuming_a_failed_run_takes_up_only_the_call_that_it_raised(engine, post, how, result):
    @workflow
    def mailing(ctx):
        results = ctx.call_all(post.send, [{"to": name} for name in "abc"])
        if isinstance(results[0], ToolError):
            ctx.call(post.send, to="the boss")
            raise results[0]
        return [str(each) for each in results]

    post.faults["a"] = ToolError("Closed.")
    run = engine.run(mailing, policies="policies: [{name: b, when: args.to != 'b', then: allow}]")
    engine.decide("ada", "reject", reason="Paid.")
    assert engine.work(run).state == "failed"
    assert output(resume(engine, run, **how)) == [result, "Paid.", "sent to c"]
    assert post.sent.count("c") == post.sent.count("the boss") == 1


def test_a_batch_that_was_sent_while_the_run_was_failing_is_not_sent_again(engine, post):
    @workflow
    def mailing(ctx):
        try:
            ctx.call(post.send, to="a")
        finally:
            ctx.call_all(post.send, [{"to": "b"}, {"to": "c"}])

    post.faults["a"] = ToolError("Closed.")
    run = engine.run(mailing, policies=ALLOW_ALL)
    assert (resume(engine, run).state, post.sent) == ("completed", ["b", "c", "a"])


def test_the_queries_of_a_batch_grow_no_faster_than_its_size(engine, post):
    def queries(size):
        engine.load(agent := post.mailing(*(f"{size}-{number}" for number in range(size))))
        engine.start(agent)
        with CaptureQueriesContext(connection) as seen:
            engine.work()
        return len(seen)

    assert queries(40) < 10 * queries(4)


def test_a_batch_of_duplicates_reads_the_first_runs_journal_once(engine):
    post = Post(key=lambda args: args["to"])
    first = engine.run(post.mailing(*"abcde"), policies=ALLOW_ALL)
    with patch.object(History, "of", wraps=History.of) as read:
        engine.run(post.mailing(*"abcde"))
    assert (len(post.sent), [call.args[0].id for call in read.call_args_list]) == (5, [first.id])


def test_more_events_than_sqlite_takes_conditions_can_be_read_together(engine, post):
    engine.load(agent := post.mailing(*map(str, range(1100))))
    run = engine.start(agent)
    engine.crash("after:call.batched", times=5)
    run.refresh_from_db()
    assert len(read_records((run, seq) for seq in range(1, 1101))) == 1100
