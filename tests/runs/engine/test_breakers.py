import pytest

from runs.driver import drive
from sayso import Agent, Breaker, Retry, Retryable, ToolError, tool
from tests.support.engine import ALLOW_ALL, Hang, Script, at, call, in_thread, notices, output
from tests.support.shop import AT_ONCE, Before, Shop, then_raise

pytestmark = pytest.mark.on_postgresql
BREAKER = Breaker(failures=2, cooldown=600)


def opened(engine, **options):
    """A shop whose breaker is open, and the run that opened it."""
    shop = Shop(retry=Retry(attempts=5, delay=0), breaker=BREAKER, **options)
    shop.faults = [Retryable("down")] * 2
    return shop, engine.run(shop.goodwill, policies=ALLOW_ALL)


def crediting(credits):
    @tool
    def credit(order_id: str, amount: float) -> str:
        credits.append(amount)
        return "credited"

    return credit


def test_an_open_breaker_holds_back_every_workers_calls_and_tells_the_owner(engine):
    shop, first = opened(engine)
    second = engine.run(shop.goodwill)
    assert (first.reason, second.reason, second.leased, len(shop.keys)) == ("breaker", "breaker", False, 2)
    assert notices("breaker.open") == [("breaker.open", "role:operator")] * 2
    engine.after(first, second, seconds=601)
    assert (first.state, second.state, shop.amounts) == ("completed", "completed", [5, 5])


@pytest.mark.both_databases
def test_after_the_cooldown_one_call_is_the_trial(engine):
    (shop, first), hang = opened(engine), Hang()
    second = engine.run(shop.goodwill)
    shop.faults = [Before(hang)]
    engine.move_clock(seconds=601)
    trial = in_thread(drive, engine.worker, first.id)
    hang.wait()
    assert (engine.work(second).reason, len(shop.keys)) == ("breaker", 3)
    hang.release()
    trial.result()
    assert engine.work(second).state == "completed"


def test_a_failed_trial_opens_it_again(engine):
    shop, first = opened(engine)
    second = engine.run(shop.goodwill)
    shop.faults = [Retryable("still down")]
    engine.after(first, second, seconds=601)
    assert (first.reason, second.reason, len(shop.keys)) == ("breaker", "breaker", 3)


def test_a_trial_whose_intent_loses_a_race_is_still_the_trial(engine):
    _, run = opened(engine)
    with at("before:call.intended", lambda: engine.set_policies(ALLOW_ALL)):
        assert engine.after(run, seconds=601).state == "completed"


def test_only_failures_in_a_row_count_and_a_tool_error_is_none(engine):
    shop = Shop(retry=AT_ONCE, breaker=BREAKER)
    shop.faults = [Retryable(), None, Retryable(), ToolError(), ToolError(), Retryable()]
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    assert [engine.work(engine.start(shop.goodwill)).state for _ in range(4)] == ["completed"] * 4


def test_the_fallback_takes_over_without_the_first_tools_defaults(engine):
    credits = []
    shop, run = opened(engine, fallback=crediting(credits))
    assert (output(run), run.flags, credits, shop.amounts) == ("credited", "degraded", [5], [])


def test_a_fallback_needs_its_own_approval_and_the_model_is_told(engine):
    credits = []
    shop = Shop(retry=AT_ONCE, breaker=BREAKER, fallback=crediting(credits))
    shop.faults = [Retryable("down")] * 2
    script = Script(call("refund", order_id="A1", amount=5), "Done.")
    engine.run(Agent("support", model=script.model, tools=shop.tools))
    engine.decide("abe", "approve")
    engine.work()
    assert (engine.pending()[0].approval.tool, credits) == ("credit", [])
    engine.decide("abe", "approve")
    engine.work()
    assert (credits, script.told[0]["fallback"]) == ([5], "refund is unavailable, so the call went to credit.")


def test_a_fallback_never_follows_an_attempt_that_may_have_landed(engine):
    credits = []
    shop = Shop(effect="idempotent", retry=AT_ONCE, breaker=BREAKER, fallback=crediting(credits))
    shop.faults = [then_raise] * 2
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (run.reason, credits) == ("breaker", [])
    assert (engine.after(run, seconds=601).state, shop.amounts, credits) == ("completed", [5], [])


def test_a_business_key_holds_across_a_fallback_in_both_directions(engine):
    credits = []
    shop = Shop(retry=AT_ONCE, breaker=BREAKER, fallback=crediting(credits), key=lambda args: str(args["amount"]))
    shop.faults = [None, Retryable(), Retryable()]
    engine.set_policies(ALLOW_ALL)
    for amount in (1, 2, 1):
        engine.run(shop.goodwill, amount)
    engine.move_clock(seconds=601)
    assert (output(engine.run(shop.goodwill, 2)), shop.amounts, credits) == ("credited", [1], [2])


def test_an_outage_is_no_way_round_a_denial(engine):
    credits = []
    shop, _ = opened(engine, fallback=crediting(credits))
    run = engine.run(
        shop.goodwill, policies="policies: [{name: no-more, tools: [refund], then: deny}, {name: a, then: allow}]"
    )
    assert (run.flags, credits) == ("write_rejected", [5])
