import math
from importlib import import_module
from pkgutil import iter_modules

import pytest
from django.apps import apps
from django.db import connection, transaction
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals.gate import BACKENDS
from console.dashboard.series import AMOUNT, DOLLARS, DURATION
from console.operations.erasure import erase
from people.roles import COMMAND_LINE
from runs import digests, migrations
from runs.control import operating
from runs.control.forking import ForkOptions, fork
from runs.models.stats import Tally
from runs.stats import counting
from runs.stats.selectors import all_time, by_tool, period_stats
from runs.stats.sums import PERIODS, Distribution, Sums
from sayso import Agent, Budget, Retryable, workflow
from tests.support.engine import ALLOW_ALL, Script, call, together
from tests.support.pages import words


def total(engine, actor=COMMAND_LINE, period="7d", **where):
    engine.digest()
    return period_stats(actor, PERIODS[period], **where).total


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
    assert sums.percentiles(Distribution.WAITING)[0].ms == pytest.approx(
        (run.ended_at - run.created_at).total_seconds() * 1000 - run.active_ms, rel=0.06
    )
    assert sums.percentiles(Distribution.WORKING)[0].ms == pytest.approx(run.active_ms, rel=0.06, abs=1)
    refund = by_tool(COMMAND_LINE, PERIODS["7d"])["refund"]
    assert some(refund, "calls errors retries") == [1, 1, 1]
    assert sum(count for _, count in refund.buckets(Distribution.LATENCY)) == 2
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
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    engine.work()
    assert some(total(engine), "failed completed steps:0") == [0, 1, 1]
    assert some(all_time(COMMAND_LINE)["fragile", ""], "failed completed") == [1, 1]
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
    engine.work(fork(engine.cast.opal, parent.children.get().id, ForkOptions(5)))
    assert some(total(engine, agent="support"), "completed input_tokens served saved_tokens") == [2, 4000, 4, 2200]
    assert total(engine, tool="refund")["calls"] == 1


def test_a_tool_that_a_model_made_up_gets_no_figures_of_its_own(engine, shop):
    engine.run(Agent("dreamer", model=Script(call("teleport"), "Sorry.").model, tools=shop.tools))
    assert total(engine)["errors"] == 1
    assert list(all_time(COMMAND_LINE)) == [("dreamer", "")]


def test_a_requester_has_the_figures_of_their_own_runs_and_an_approver_none(engine, cast, shop):
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    engine.work(*(engine.start(shop.goodwill, by=name) for name in ("rae", "max", "max")))
    assert [total(engine, who)["completed"] for who in (cast.rae, cast.max, cast.val, cast.abe)] == [1, 2, 3, 0]


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_processes_that_digest_at_once_lose_and_repeat_nothing(engine, shop, monkeypatch):
    monkeypatch.setattr(digests, "RUNS_AT_ONCE", 2)
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    engine.work(*(engine.start(shop.goodwill) for _ in range(12)))
    assert together(*[engine.digest] * 4) == [None] * 4
    assert some(total(engine), "completed executed") == [12, 24]


@settings(max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 10**10), min_size=1, max_size=50))
def test_a_percentile_is_near_the_true_one_and_its_link_finds_it(times):
    sums = Sums()
    for ms in times:
        sums.time(Distribution.WORKING, ms)
    for percent, found in zip((50, 95), sums.percentiles(Distribution.WORKING), strict=True):
        true = sorted(times)[math.ceil(len(times) * percent / 100) - 1]
        assert abs(found.ms - true) <= true * 0.06 + 0.5
        assert true / 1.13 <= found.least_ms <= true


def test_figures_are_spelled_in_few_characters():
    assert [AMOUNT.spell(n) for n in (0, 9999, 10_000, 999_999, 12_345_678)] == ["0", "9,999", "10k", "1M", "12.3M"]
    assert [DOLLARS.spell(n) for n in (0, 1, 4200, 1_500_000)] == ["$0.00", "$0.000001", "$0.0042", "$1.50"]
    assert [DURATION.spell(n) for n in (0, 850, 90_000, 86_400_000)] == ["0 ms", "850 ms", "1.5 min", "1 d"]
    assert [AMOUNT.top(n) for n in (0, 3, 11, 101)] == [2, 4, 12, 120]


def mapped_and_asked(engine, shop):
    """A map of nine under a budget of ten steps, and nine refunds: one approved, three rejected and five waiting."""

    @workflow(budget=Budget(steps=10))
    def batch(ctx, input):
        ctx.map(idle, range(9))
        ctx.sleep(0)

    @workflow
    def idle(ctx, input):
        return input

    engine.load(batch, idle, shop.goodwill)
    engine.work(engine.start(batch), *(engine.start(shop.goodwill, amount) for amount in range(1, 10)))
    for detail, decision in zip(engine.pending(), ["approve"] + ["reject"] * 3, strict=False):
        engine.decide("abe", decision, detail, reason="So.")
    engine.work()
    engine.digest()


def test_a_map_counts_once_against_the_step_budget(engine, shop, signed_in):
    mapped_and_asked(engine, shop)
    val = signed_in("val")
    page = val.get("/agents/batch/")
    assert "2 steps at p50 2 at p95 2 at most 0 runs past 80% of it" in words(page)
    [two] = [each for each in page.context["steps"].rows if each[0] == "2 steps"]
    assert [each.run.agent for each in val.get(two[1][0].address).context["run_statuses"]] == ["batch"]


@pytest.mark.both_databases
def test_calls_that_ran_are_told_from_those_that_were_asked_for(engine, shop, signed_in):
    mapped_and_asked(engine, shop)
    val = signed_in("val")
    page = val.get("/tools/refund/")
    assert "9 asked for 1 ran 3 refused" in words(page)
    assert len(val.get(page.context["charts"][0].totals[1].address).context["run_statuses"]) == len(shop.amounts) == 1


@pytest.mark.both_databases
def test_an_upgrade_corrects_the_figures_that_were_stored(engine, shop, monkeypatch):
    with monkeypatch.context() as as_it_was:
        as_it_was.setattr(counting, "budgeted_steps", lambda digest: digest.run.steps)
        as_it_was.setattr(counting, "has_run", lambda record: False)
        mapped_and_asked(engine, shop)
    [name] = [each.name for each in iter_modules(migrations.__path__) if each.name.endswith("correct_figures")]
    with transaction.atomic():
        import_module(f"runs.migrations.{name}").correct(apps, connection.schema_editor())
    for period in PERIODS.values():
        assert some(by_tool(COMMAND_LINE, period)["refund"], "calls ran") == [9, 1]
        for actor in (COMMAND_LINE, engine.cast.rae):
            assert period_stats(actor, period, agent="batch").total.buckets(Distribution.STEPS) == [(2, 1)]
    assert all_time(COMMAND_LINE)["goodwill", "get_order"]["ran"] == 9
