"""The reads of one reply or batch run side by side. Barriers and events hold each race open, so nothing is timed."""

import asyncio
import threading
from collections import Counter
from unittest.mock import patch

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.answering.granting import GrantRequest
from approvals.gate import BACKENDS, ApprovalGate
from runs import holds
from runs.control import forking, operating
from runs.driver import drive
from runs.engine import jobs, parallel_reads
from runs.engine.attempts import Attempt
from runs.engine.workers import LocalWorker
from runs.models import Circuit, Run
from sayso import Agent, Breaker, Budget, Retry, Retryable, ToolCall, ToolError, Unverified, Workspace, tool, workflow
from sayso.exceptions import DefinitionError
from tests.support.engine import ALLOW_ALL, Script, call, events, history, in_thread, output
from tests.support.reads import PATIENCE, Library, no_wait_in_vain, reading  # noqa: F401
from tests.support.services import wait_for
from tests.support.workspaces import saved


def order_of(run, type="call.succeeded"):
    return [record.step for record in events(run, type)]


def made_alone(engine, agent):
    """Runs an agent to its end, and counts the attempts that the worker waited for with no other under way."""
    with patch.object(Attempt, "run", autospec=True, side_effect=Attempt.run) as alone:
        assert engine.run(agent).state == "completed"
    return alone.call_count


def under_way(engine, agent, library, pages, policies=None):
    """Starts a run on another thread, and returns once these pages are being read."""
    library.hold(*pages)
    engine.load(agent, policies=policies)
    run = engine.start(agent)
    turn = in_thread(drive, engine.worker, run.id)
    wait_for(lambda: library.open == set(pages), "the reads")
    return run, turn


@pytest.mark.both_databases
def test_eight_reads_of_a_reply_are_under_way_at_once_and_cost_one_event_each(engine):
    library = Library().meet(*"abcdefgh")
    run = engine.run(agent := reading(library, *"abcdefgh"))
    assert agent.script.told == [f"page {page}" for page in "abcdefgh"]
    assert [record.type for record in events(run)][3:-2] == ["call.succeeded"] * 8


def test_results_are_recorded_as_they_come_and_reach_the_model_in_the_order_asked(engine):
    library = Library()
    with library.ending_in_order(*"cba"):
        run = engine.run(agent := reading(library, *"abc"))
    assert (order_of(run), agent.script.told) == ([4, 3, 2], ["page a", "page b", "page c"])


def test_a_batch_of_reads_gives_its_results_in_the_order_of_its_items(engine):
    library = Library()
    with library.ending_in_order(*"cab"):
        run = engine.run(library.batch(*"abc"))
    assert (order_of(run), output(run)) == ([3, 1, 2], ["page a", "page b", "page c"])


def test_async_reads_overlap_on_their_loop(engine):
    barrier = asyncio.Barrier(3)

    @tool(effect="read", retry=Retry(attempts=1), timeout=PATIENCE)
    async def look(page: str) -> str:
        await barrier.wait()
        return page

    script = Script([call("look", page=page) for page in "abc"], "Done.")
    engine.run(Agent("reader", model=script.model, tools=[look]))
    assert script.told == [*"abc"]


def test_a_write_waits_for_the_reads_before_it_and_the_reads_after_it_wait_for_the_write(engine):
    library = Library().meet(*"ab").meet(*"cd")
    agent = reading(library, "a", "b", call("stamp", page="x"), call("stamp", page="y"), "c", "d")
    assert output(engine.run(agent, policies=ALLOW_ALL)) == "Done."
    assert (set(library.log[:4]), library.log[4:8]) == ({"+a", "+b", "-a", "-b"}, ["+x", "-x", "+y", "-y"])


def test_reads_after_a_write_that_needs_approval_wait_for_it(engine):
    library = Library().meet(*"ab").meet(*"cd")
    run = engine.run(reading(library, "a", "b", call("stamp", page="x"), "c", "d"))
    assert (run.reason, library.read) == ("approval", [*"ab"])
    engine.decide("abe", "approve")
    assert (output(engine.work(run)), library.read) == ("Done.", [*"abcdx"])


def test_a_read_whose_fallback_is_a_write_goes_alone(engine):
    library = Library(fallback=Library().stamp)
    assert made_alone(engine, library.batch(*"ab")) == 2


@pytest.mark.parametrize(("options", "most"), [({}, 8), ({"max_parallel": 3}, 3), ({"max_parallel": 1}, 1)])
def test_no_more_reads_are_under_way_than_the_bound(engine, options, most):
    pages = [str(number) for number in range(24)]
    library, threads = Library(**options), []
    for first in range(0, 24, most):
        library.meet(*pages[first : first + most])
    made = jobs.Job.__init__

    def counted(job, *args, **more):
        threads.append(job)
        assert sum(not each.done for each in threads[:-1]) < most
        made(job, *args, **more)

    with patch.object(jobs.Job, "__init__", counted):
        assert output(engine.run(library.batch(*pages))) == [f"page {page}" for page in pages]
    assert library.most == most


def test_a_slow_read_holds_up_none_of_those_after_it(engine):
    library, pages = Library(max_parallel=2), "abcde"
    run, turn = under_way(engine, reading(library, *pages), library, "a")
    wait_for(lambda: order_of(run) == [3, 4, 5, 6], "the others")
    library.release("a")
    turn.result()
    assert output(run) == "Done."


def test_a_tool_with_a_bound_of_one_runs_beside_no_other_tool(engine):
    library = Library().meet(*"ab").meet(*"cd")
    fragile = tool(name="fragile", effect="read", max_parallel=1)(library.look.function)
    engine.run(reading(library, "a", "b", call("fragile", page="x"), "c", "d", tools=[fragile]))
    assert library.log[4:6] == ["+x", "-x"]


@pytest.mark.parametrize("bound", [0, 65, 2.5, True, None, "4"])
def test_a_bound_that_makes_no_sense_is_refused(bound):
    with pytest.raises(DefinitionError, match="max_parallel"):
        Library(max_parallel=bound)


def test_a_reply_with_one_call_is_judged_once(engine):
    with patch.object(ApprovalGate, "judge", autospec=True, side_effect=ApprovalGate.judge) as judge:
        engine.run(reading(Library(), "a"))
    assert judge.call_count == 1


def test_reads_side_by_side_make_no_more_queries_than_in_turn(engine, monkeypatch):
    monkeypatch.setattr("runs.engine.lease.CONNECTION_SECONDS", 3600)
    monkeypatch.setattr("runs.engine.lease._AUTHORITY_SECONDS", 3600)
    monkeypatch.setattr("runs.engine.retries._FRESH_SECONDS", 3600)
    monkeypatch.setattr("runs.clock._RESYNC_SECONDS", 3600)
    counts = []
    for bound in (1, 1, 8):
        engine.load(agent := reading(Library(max_parallel=bound), *"abcdefghijkl"))
        run = engine.start(agent)
        with CaptureQueriesContext(connection) as queries:
            drive(engine.worker, run.id)
        counts.append(len(queries))
    assert counts[2] == counts[1]


@pytest.mark.on_postgresql
def test_slow_reads_hold_no_connection(engine):
    library, shared = Library(), threading.Event()
    with patch.object(parallel_reads, "share_connection", shared.set):
        _, turn = under_way(engine, reading(library, *"ab"), library, "ab")
        assert shared.wait(PATIENCE)
        library.release(*"ab")
        turn.result()


# Failures.


def test_a_refusal_or_bad_arguments_fail_only_their_own_call(engine):
    library = Library().meet(*"abc")
    library.faults["b"] = [ToolError("No such page.")]
    engine.run(agent := reading(library, "a", call("look", pgae="x"), "b", "c"))
    told = [each if isinstance(each, str) else each["status"] for each in agent.script.told]
    assert told == ["page a", "invalid", "failed", "page c"]


def test_after_a_failure_no_more_reads_start_and_each_retry_goes_alone(engine):
    library = Library(max_parallel=2, retry=Retry(delay=30)).meet(*"ab").meet(*"cd")
    library.faults |= {"a": [Retryable("Too many requests.")], "b": [Retryable("Too many requests.")]}
    run = engine.run(reading(library, *"abcd"))
    assert (run.reason, library.read) == ("timer", [*"ab"])
    assert output(engine.after(run, seconds=31)) == "Done."
    assert library.log[4:8] == ["+a", "-a", "+b", "-b"]


def test_a_read_that_times_out_is_told_so_and_costs_the_others_nothing(engine):
    library, calls = Library(), []

    @tool(effect="read", timeout=0.01, retry=Retry(attempts=1))
    def stuck(call: ToolCall) -> None:
        calls.append(call)
        wait_for(lambda: call.cancelled)

    agent = reading(library, "a", call("stuck"), "b", tools=[stuck])
    run, turn = under_way(engine, agent, library, "ab")
    wait_for(lambda: events(run, "call.failed"), "the timeout")
    assert (calls[0].cancelled, library.calls["a"].cancelled) == (True, False)
    library.release(*"ab")
    turn.result()
    assert agent.script.told[::2] == ["page a", "page b"]


def test_reads_that_fail_together_count_once_against_their_breaker(engine):
    library = Library(retry=Retry(attempts=1)).meet(*"abcdefgh")
    library.faults |= {page: [OSError("Down.")] for page in "abcdefgh"}
    run = engine.run(library.batch(*"abcdefgh"))
    assert (output(run), Circuit.objects.get().failures) == (["ToolError"] * 8, 1)


def test_an_outage_that_lasts_still_opens_the_breaker_and_its_trial_is_one_read(engine):
    library = Library(retry=Retry(attempts=1), breaker=Breaker(failures=1), max_parallel=2).meet(*"ab").meet(*"de")
    library.faults |= {page: [OSError("Down.")] for page in "ab"}
    run = engine.run(reading(library, *"abcde"))
    assert (run.reason, library.read) == ("breaker", [*"ab"])
    assert (output(engine.after(run, seconds=61)), library.log[4:6]) == ("Done.", ["+c", "-c"])


def test_reads_go_alone_while_many_abandoned_ones_still_run(engine, monkeypatch):
    monkeypatch.setattr("runs.engine.jobs._abandoned", Counter())
    assert made_alone(engine, Library().batch(*"ab")) == 0
    monkeypatch.setattr("runs.engine.jobs._abandoned", Counter(look=jobs.MAX_ABANDONED // 2))
    assert made_alone(engine, Library().batch(*"ab")) == 2


def test_each_read_reports_its_own_progress(engine):
    library = Library()
    run, turn = under_way(engine, reading(library, *"ab"), library, "ab")
    for page in "ab":
        library.calls[page].progress(f"halfway through {page}")
    wait_for(lambda: len(events(run, "call.progress")) == 2, "the progress")
    library.release(*"ab")
    turn.result()
    said = {record.step: record.data["text"] for record in events(run, "call.progress")}
    assert said == {2: "halfway through a", 3: "halfway through b"}


def test_reads_with_one_business_key_run_once(engine):
    library = Library(key=lambda args: args["page"]).meet(*"ab")
    assert (output(engine.run(library.batch(*"aba"))), library.read) == (["page a", "page b", "page a"], [*"ab"])


# Authority.


def test_no_read_starts_past_the_budget_and_the_others_are_recorded_first(engine):
    library = Library().meet(*"abc")
    run = engine.run(reading(library, *"abcde", budget=Budget(tool_calls=3)))
    assert (run.reason, library.read) == ("budget", [*"abc"])
    assert [record.type for record in events(run)][3:7] == [*["call.succeeded"] * 3, "run.paused"]


def test_a_limit_lets_through_the_reads_that_were_asked_for_first(engine):
    library = Library().meet(*"ab")
    policies = "policies: [{name: few, then: allow, limit: {max: 2, window: 1h}}, {name: rest, then: deny}]"
    assert output(engine.run(library.batch(*"abc"), policies=policies)) == ["page a", "page b", "Rejected"]


def test_a_read_that_needs_approval_holds_up_the_rest_of_its_reply(engine):
    library = Library().meet(*"ab").meet(*"cd")
    run = engine.run(reading(library, *"abcd"), policies="policies: [{name: c, when: args.page == 'c', then: ask}]")
    assert (run.reason, library.read) == ("approval", [*"ab"])
    engine.decide("abe", "approve")
    assert output(engine.work(run)) == "Done."


def test_a_batch_reads_on_past_a_read_that_needs_approval(engine):
    library = Library().meet(*"acd")
    run = engine.run(library.batch(*"abcd"), policies="policies: [{name: b, when: args.page == 'b', then: ask}]")
    assert (run.reason, library.read) == ("approval", [*"acd"])


@pytest.mark.parametrize("proposing", [reading, Library.batch])
def test_delayed_reads_start_together_once_their_windows_are_over(engine, proposing):
    library = Library().meet(*"abc")
    run = engine.run(proposing(library, *"abc"), policies="policies: [{name: slow, then: allow, delay: 60s}]")
    assert (run.reason, library.read) == ("delay", [])
    assert (engine.after(run, seconds=61).state, library.most) == ("completed", 3)


def test_a_hold_stops_the_reads_that_have_not_started(engine):
    library = Library(max_parallel=2)
    run, turn = under_way(engine, reading(library, *"abcd"), library, "ab")
    holds.hold(engine.cast.opal, "look")
    library.release(*"ab")
    turn.result()
    assert (engine.work(run).reason, sorted(order_of(run)), library.read) == ("hold", [2, 3], [*"ab"])


DENY_ONCE_TAINTED = """policies: [{name: wary, tools: [look], when: '"tainted" in run.flags', then: deny}]"""


def test_a_read_that_taint_would_forbid_waits_for_the_untrusted_read_before_it(engine):
    library = Library()
    mail = tool(name="mail", effect="read", untrusted=True)(library.look.function)
    engine.run(agent := reading(library, call("mail", page="x"), "a", tools=[mail]), policies=DENY_ONCE_TAINTED)
    assert (library.read, agent.script.told[1]["status"]) == (["x"], "rejected")


def test_an_untrusted_read_waits_for_an_earlier_one_whose_retry_its_taint_would_forbid(engine):
    library = Library(retry=Retry(delay=0))
    library.faults["a"] = [OSError("Down.")]
    mail = tool(name="mail", effect="read", untrusted=True)(library.look.function)
    engine.run(agent := reading(library, "a", call("mail", page="x"), tools=[mail]), policies=DENY_ONCE_TAINTED)
    assert agent.script.told[0] == "page a"


def test_a_read_that_a_policy_forbids_after_an_unverified_result_waits_to_see(engine):
    library = Library()
    library.faults["a"] = [Unverified("Odd.", "page a")]
    engine.run(reading(library, *"ab"), policies=DENY_ONCE_TAINTED.replace("tainted", "unverified"))
    assert library.read == ["a"]


def test_a_composed_url_does_not_slip_through_beside_an_untrusted_read(engine):
    given = ["https://a.example.com/1", "https://a.example.com/2"]
    library = Library(untrusted=True).meet(*given)
    run = engine.run(reading(library, *given, "https://b.example.com/?q=1"), f"Read {given[0]} and {given[1]}")
    assert (run.reason, library.read, library.most) == ("approval", given, 2)


def test_a_grant_covers_no_read_after_an_untrusted_one(engine):
    library = Library()
    mail = tool(name="mail", effect="read", untrusted=True)(library.look.function)
    asked = [call("mail", page="x"), call("look", page="b")]
    script = Script(call("mail", page="w"), call("look", page="a"), asked, "Done.")
    agent = Agent("reader", model=script.model, tools=[library.look, mail])
    run = engine.run(agent, policies="policies: [{name: ask, tools: [look], then: ask, grants: {calls: 5}}]")
    engine.decide("abe", "approve", grant=GrantRequest())
    assert (engine.work(run).reason, library.read) == ("approval", [*"awx"])


# Stopping and going on.


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
def test_a_run_that_ends_early_stops_all_its_reads_and_starts_no_more(engine, how):
    library = Library(max_parallel=2)
    run, turn = under_way(engine, agent := reading(library, *"abc"), library, "ab")
    if how == "cancel":
        operating.cancel(engine.cast.opal, run.id, BACKENDS)
    else:
        engine.start(agent, "Never mind.", continues=run.id, if_waiting="interrupt")
    engine.worker.notice_cancellations()
    turn.result()
    assert [each.cancelled for each in library.calls.values()] == [True, True]
    assert (order_of(run, "call.late"), Run.objects.get(id=run.id).leased) == ([2, 3], False)
    library.release(*"ab")


@pytest.mark.parametrize("how", ["drain", "pause"])
def test_a_worker_that_lets_go_first_records_the_reads_under_way(engine, how):
    library = Library(max_parallel=2)
    run, turn = under_way(engine, agent := reading(library, *"abc"), library, "ab")
    if how == "drain":
        engine.worker.draining = True
    else:
        operating.pause(engine.cast.opal, run.id, BACKENDS)
    with library.ending_in_order(*"ab", meet=False):
        turn.result()
    assert (order_of(run), events(run)[-1].type, library.read) == ([2, 3], "run.released", [*"ab"])
    engine.load(agent)
    if how == "pause":
        operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    assert (output(engine.work(run)), library.read) == ("Done.", [*"abc"])


def test_after_a_crash_only_the_reads_without_a_result_are_made_again(engine):
    library = Library().hold(*"ac").meet(*"abc")
    engine.load(agent := reading(library, *"abc"))
    run = engine.start(agent)
    engine.crash("after:call.succeeded")
    assert (order_of(run), library.calls["a"].cancelled) == ([3], True)
    library.release(*"ac").meet(*"ac")
    engine.work(run)
    assert (library.read, agent.script.told) == ([*"aabcc"], ["page a", "page b", "page c"])


@pytest.mark.both_databases
def test_a_worker_that_has_lost_its_lease_records_nothing_and_stops_its_reads(engine):
    library = Library()
    run, turn = under_way(engine, reading(library, *"ab"), library, "ab")
    first, gates = dict(library.calls), dict(library.gates)
    library.gates.clear()
    engine.move_clock(seconds=11)
    drive(LocalWorker(engine.worker.catalog, BACKENDS), run.id)
    recorded = events(run)
    gates["a"].set()
    turn.result()
    assert (output(run), events(run), first["b"].cancelled) == ("Done.", recorded, True)
    gates["b"].set()


@pytest.mark.parametrize("proposing", [reading, Library.batch])
def test_a_fork_from_the_middle_keeps_the_earlier_reads_whenever_they_ended(engine, proposing):
    library = Library()
    with library.ending_in_order(*"dcba"):
        run = engine.run(proposing(library, *"abcd"))
    library.meet(*"cd")
    third = [step.number for step in history(run).steps if step.tool][2]
    fork = engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(third)))
    assert (output(fork), library.read) == (output(run), [*"abccdd"])


# Workspaces.


def in_workspace(tmp_path, function, pages):
    (source := tmp_path / "source").mkdir()
    (source / "a").write_text("first")
    (source / "b").write_text("second")
    peek = tool(name="peek", effect="read", retry=Retry(attempts=1, delay=0))(function)

    @workflow(workspace=Workspace(source=source))
    def reader(ctx):
        return ctx.call_all(peek, [{"path": path} for path in pages])

    return reader


def test_reads_share_one_folder(engine, tmp_path):
    barrier, folders = threading.Barrier(2), set()

    def peek(path: str, call: ToolCall) -> str:
        barrier.wait(PATIENCE)
        folders.add(call.workspace)
        return (call.workspace / path).read_text()

    assert (output(engine.run(in_workspace(tmp_path, peek, "ab"))), len(folders)) == (["first", "second"], 1)


def test_reads_that_change_the_folder_after_all_are_made_again_in_turn(engine, tmp_path):
    barrier = threading.Barrier(2)

    def peek(path: str, call: ToolCall) -> str:
        with (call.workspace / "seen").open("a") as seen:
            seen.write(path)
        if call.attempt == 1:
            barrier.wait(PATIENCE)
        return (call.workspace / "seen").read_text()

    run = engine.run(in_workspace(tmp_path, peek, "ab"))
    assert (output(run), saved(run)["seen"]) == (["a", "ab"], "ab")
