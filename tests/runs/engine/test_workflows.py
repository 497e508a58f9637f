"""Replay: finished steps answer from the journal, and a waiting workflow cannot act."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.db import OperationalError

from approvals.gate import BACKENDS
from runs.control import operating
from sayso import Rejected, ToolError, workflow
from tests.support.engine import ALLOW_ALL, at, history, output
from tests.support.shop import Shop

SMALL = "policies: [{name: small, when: args.amount < 10, then: allow}]"


def agent(function):
    return workflow(name="steps")(function)


def refunding(shop, *amounts):
    return agent(lambda ctx: [ctx.call(shop.refund, order_id="A1", amount=amount) for amount in amounts])


def resume(engine, run):
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    return engine.work(run)


@pytest.mark.both_databases
def test_a_write_before_an_approval_is_not_done_again_by_a_new_worker_with_longer_code(engine):
    shop = Shop()
    run = engine.run(refunding(shop, 1, 50), policies=SMALL)
    engine.load(refunding(shop, 1, 50, 2))
    engine.decide("abe", "approve")
    assert (engine.work(run).state, shop.amounts) == ("completed", [1, 50, 2])


def test_recorded_refusals_and_errors_replay_whatever_todays_policy_is(engine):
    shop, seen = Shop(), []
    shop.faults = [ToolError("declined")]

    def trying(ctx):
        for amount in (50, 1):
            try:
                ctx.call(shop.refund, order_id="A1", amount=amount)
            except (Rejected, ToolError) as error:
                seen.append(str(error))
        ctx.sleep(60)

    engine.run(
        agent(trying), policies="policies: [{name: big, when: args.amount > 9, then: deny}, {name: a, then: allow}]"
    )
    engine.set_policies(ALLOW_ALL)
    engine.after(seconds=61)
    assert (seen, shop.amounts) == (["The policy 'big' denies it.", "declined"] * 2, [])


def test_neither_finally_nor_a_bare_except_can_act_while_the_run_waits(engine):
    shop = Shop()

    def careless(ctx):
        try:
            ctx.call(shop.refund, order_id="A1", amount=50)
        except BaseException:
            with suppress(BaseException):
                ctx.call(shop.refund, order_id="A1", amount=1)
            return "gave up"
        finally:
            with suppress(BaseException):
                ctx.call(shop.refund, order_id="B2", amount=2)
        return "refunded"

    run = engine.run(agent(careless), policies=SMALL)
    assert (run.state, run.steps, shop.keys) == ("waiting", 1, [])
    engine.decide("abe", "approve")
    assert (output(engine.work(run)), shop.amounts) == ("refunded", [50, 2])


def test_a_workflow_cannot_mistake_a_fault_of_the_engine_for_its_calls_failure(engine):
    shop = Shop()

    def drop():
        raise OperationalError

    def careless(ctx):
        try:
            return ctx.call(shop.refund, order_id="A1", amount=1)
        except BaseException:
            return "gave up"

    with at("before:call.intended", drop):
        run = engine.run(agent(careless), policies=SMALL)
    assert (output(engine.after(run, seconds=11)), shop.amounts) == ({"refunded": 1}, [1])


def test_a_loop_that_catches_everything_does_not_keep_its_worker(engine):
    shop, tracer = Shop(), sys.gettrace()

    def stubborn(ctx):
        for _ in range(1000):
            try:
                return ctx.call(shop.refund, order_id="A1", amount=50)
            except:  # noqa: E722
                shop.reads += 1
        return None

    run = engine.run(agent(stubborn))
    assert (run.state, shop.reads < 10, sys.gettrace()) == ("waiting", True, tracer)
    engine.decide("abe", "approve")
    assert (output(engine.work(run)), shop.amounts) == ({"refunded": 50}, [50])


@pytest.mark.both_databases
def test_an_endless_loop_that_catches_everything_is_left_behind_and_cannot_act(engine, caplog):
    shop, test_is_over = Shop(), threading.Event()

    def endless(ctx):
        amount = 50
        while not test_is_over.is_set():
            try:
                return ctx.call(shop.refund, order_id="A1", amount=amount)
            except:  # noqa: E722
                amount = 1  # Which the policy would allow.
        return None

    run = engine.run(agent(endless), policies=SMALL)
    assert (run.state, engine.worker.leases, engine.worker.is_busy, shop.amounts) == ("waiting", {}, False, [])
    assert "Write `except Exception:`" in caplog.text
    engine.decide("abe", "approve")
    assert output(engine.work(run)) == {"refunded": 50}
    test_is_over.set()
    assert shop.amounts == [50]


def test_a_workflow_that_gives_up_when_suspended_leaves_no_thread_behind(engine):
    shop, threads = Shop(), []

    def plain(ctx):
        threads.append(threading.current_thread())
        ctx.call(shop.refund, order_id="A1", amount=50)

    assert engine.run(agent(plain)).state == "waiting"
    threads[0].join(60)
    assert not threads[0].is_alive()


@pytest.mark.parametrize(
    ("amounts", "now"), [((2, 50), "does refund(order_id='A1', amount=2)"), ((), "returns")], ids=["other", "fewer"]
)
def test_changed_code_pauses_the_run_until_it_fits_again(engine, amounts, now):
    shop = Shop()
    run = engine.run(refunding(shop, 1, 50), policies=SMALL)
    engine.load(refunding(shop, *amounts))
    engine.decide("abe", "approve")
    assert (engine.work(run).reason, resume(engine, run).reason, shop.amounts) == ("code_changed", "code_changed", [1])
    expected = f"At step 1 the journal has refund(order_id='A1', amount=1), but the code now {now}."
    assert history(run).stop.data["detail"].startswith(expected)
    engine.load(refunding(shop, 1, 50))
    assert (resume(engine, run).state, shop.amounts) == ("completed", [1, 50])


@pytest.mark.both_databases
def test_sleep_outlasts_its_worker_and_now_is_the_same_on_replay(engine):
    times = []

    def napping(ctx):
        times.append(ctx.now())
        ctx.sleep(0)
        ctx.sleep(86400)
        return ctx.now()

    run = engine.run(agent(napping))
    assert (run.state, run.reason, run.leased) == ("waiting", "timer", False)
    engine.load(agent(napping))
    assert engine.after(run, hours=23).state == "waiting"
    assert output(engine.after(run, hours=1)) - times[0] >= timedelta(days=1)
    assert times == [times[0]] * 2


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda ctx, shop: shop.refund("A1", 1, None), "Write ctx.call(refund, ...)"),
        (lambda ctx, shop: ctx.call(print), "Put @tool above"),
        (lambda ctx, shop: ctx.sleep(-1), "The length of ctx.sleep"),
        (lambda ctx, shop: ThreadPoolExecutor(1).submit(ctx.now).result(), "on that workflow's thread"),
        (lambda ctx, shop: sys.exit(3), "SystemExit: 3"),
    ],
)
def test_a_mistake_in_a_workflow_fails_its_run_and_says_what_to_do(engine, mistake, advice):
    shop = Shop()
    run = engine.run(agent(lambda ctx: mistake(ctx, shop)))
    assert (run.state, shop.keys) == ("failed", [])
    assert advice in history(run).stop.data["error"]
