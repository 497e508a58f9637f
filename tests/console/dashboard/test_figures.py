import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from console.dashboard.units import AMOUNT, DOLLARS, DURATION
from console.data.erasing import erase
from people.roles import COMMAND_LINE
from runs import digests
from runs.control import operating
from runs.control.forking import Forking, fork
from runs.figures.periods import PERIODS
from runs.figures.reading import by_tool, ever, figures
from runs.figures.sums import Spread, Sums
from runs.models.figures import Tally
from sayso import Agent, Retryable, workflow
from tests.support.engine import ALLOW_ALL, Script, call, together


def total(engine, actor=COMMAND_LINE, period="7d", **where):
    engine.digest()
    return figures(actor, PERIODS[period], **where).total


def some(sums, names):
    return [sums[name] for name in names.split()]


@pytest.mark.both_databases
def test_a_wait_and_a_crash_are_served_from_the_journal_and_counted_once(engine, support, shop, move_clock):
    shop.faults = [Retryable("busy")]
    run = engine.run(support)
    assert some(total(engine), "executed served input_tokens completed") == [3, 0, 2000, 0]
    move_clock(minutes=10)
    engine.decide("abe", "approve")
    engine.crash("after:call.succeeded")
    assert engine.work(run).state == "completed"
    sums = total(engine)
    # Three steps were served after the approval, and four after the crash; two model calls each time.
    assert some(sums, "executed served saved_tokens saved_micros recoveries") == [5, 7, 4400, 44_000, 1]
    assert some(sums, "completed input_tokens output_tokens cost_micros errors retries") == [1, 3000, 300, 33_000, 1, 1]
    assert sums.percentiles(Spread.WAITING)[0].ms == pytest.approx(
        (run.ended_at - run.created_at).total_seconds() * 1000 - run.active_ms, rel=0.06
    )
    assert sums.percentiles(Spread.WORKING)[0].ms == pytest.approx(run.active_ms, rel=0.06, abs=1)
    refund = by_tool(COMMAND_LINE, PERIODS["7d"])["refund"]
    assert some(refund, "calls errors retries") == [1, 1, 1]
    assert sum(count for _, count in refund.buckets(Spread.LATENCY)) == 2
    assert [total(engine, period=each) for each in PERIODS] == [sums] * 4

    erase(engine.cast.ada, run.id)
    assert total(engine) == sums


def test_a_failed_run_that_goes_on_leaves_the_charts_failures_and_stays_in_the_counters(engine, move_clock):
    broken = [True]

    @workflow
    def fragile(ctx, input):
        assert not broken

    run = engine.run(fragile)
    assert some(total(engine), "failed completed") == [1, 0]
    broken.clear()
    move_clock(days=4)
    operating.resume(engine.cast.opal, run.id, operating.Resumption())
    engine.work()
    assert some(total(engine), "failed completed steps:0") == [0, 1, 1]
    assert some(ever(COMMAND_LINE)["fragile", ""], "failed completed") == [1, 1]
    assert Tally.objects.filter(span="hour").values("start").distinct().count() == 1


def test_a_childs_usage_and_a_forks_copies_are_not_counted_twice(engine, support):
    @workflow
    def lead(ctx, input):
        return ctx.delegate(support, "Go.")

    engine.load(lead, support, policies=ALLOW_ALL)
    parent = engine.work(engine.start(lead))
    assert parent.input_tokens == 3000
    assert some(total(engine), "completed input_tokens") == [2, 3000]
    assert set(by_tool(COMMAND_LINE, PERIODS["7d"])) == {"get_order", "refund"}
    engine.work(fork(engine.cast.opal, parent.children.get().id, Forking(5)))
    assert some(total(engine, agent="support"), "completed input_tokens served saved_tokens") == [2, 4000, 4, 2200]
    assert total(engine, tool="refund")["calls"] == 1


def test_a_tool_that_a_model_made_up_gets_no_figures_of_its_own(engine, shop):
    engine.run(Agent("dreamer", model=Script(call("teleport"), "Sorry.").model, tools=shop.tools))
    assert total(engine)["errors"] == 1
    assert list(ever(COMMAND_LINE)) == [("dreamer", "")]


def test_a_requester_has_the_figures_of_their_own_runs_and_an_approver_none(engine, cast, shop):
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    engine.work(*(engine.start(shop.goodwill, by=name) for name in ("rae", "max", "max")))
    assert [total(engine, who)["completed"] for who in (cast.rae, cast.max, cast.val, cast.abe)] == [1, 2, 3, 0]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_processes_that_digest_at_once_lose_and_repeat_nothing(engine, shop, monkeypatch):
    monkeypatch.setattr(digests, "_RUNS", 2)
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    engine.work(*(engine.start(shop.goodwill) for _ in range(12)))
    assert together(*[engine.digest] * 4) == [None] * 4
    assert some(total(engine), "completed executed") == [12, 24]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 10**10), min_size=1, max_size=50))
def test_a_percentile_is_near_the_true_one_and_its_link_finds_it(times):
    sums = Sums()
    for ms in times:
        sums.time(Spread.WORKING, ms)
    for percent, found in zip((50, 95), sums.percentiles(Spread.WORKING), strict=True):
        true = sorted(times)[math.ceil(len(times) * percent / 100) - 1]
        assert abs(found.ms - true) <= true * 0.06 + 0.5
        assert true / 1.13 <= found.least_ms <= true


def test_figures_are_spelled_in_few_characters():
    assert [AMOUNT.spell(n) for n in (0, 9999, 10_000, 999_999, 12_345_678)] == ["0", "9,999", "10k", "1M", "12.3M"]
    assert [DOLLARS.spell(n) for n in (0, 1, 4200, 1_500_000)] == ["$0.00", "$0.000001", "$0.0042", "$1.50"]
    assert [DURATION.spell(n) for n in (0, 850, 90_000, 86_400_000)] == ["0 ms", "850 ms", "1.5 min", "1 d"]
    assert [AMOUNT.top(n) for n in (0, 3, 11, 101)] == [2, 4, 12, 120]
