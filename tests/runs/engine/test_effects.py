"""What each effect does after a crash, an exception or a refusal."""

import pytest

from sayso import Retry, Retryable, ToolCall, ToolError, Unverified, tool, workflow
from tests.support.engine import ALLOW_ALL, history, output
from tests.support.shop import AT_ONCE, Shop, then_raise

pytestmark = pytest.mark.on_postgresql


def crashed(engine, shop, point):
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(shop.goodwill)
    engine.crash(*point)
    return engine.work(run)


def test_a_read_is_made_again_after_a_crash(engine):
    shop = Shop()
    run = crashed(engine, shop, ["after:tool"])
    assert (run.state, shop.reads, shop.amounts) == ("completed", 2, [5])


def test_a_write_that_landed_before_a_crash_is_not_repeated(engine):
    shop = Shop()
    run = crashed(engine, shop, ["after:tool", 2])
    [question] = engine.pending()
    assert (run.state, question.approval.kind, question.approval.expires_at) == ("waiting", "outcome", None)
    assert (question.title, question.shown["key"]) == ("Refund $5.00 on order A1", shop.keys[0])
    engine.after(run, days=400)
    assert (run.state, len(shop.keys)) == ("waiting", 1)


def test_an_idempotent_call_is_retried_with_the_same_key_after_a_crash(engine):
    shop = Shop(effect="idempotent", retry=AT_ONCE)
    run = crashed(engine, shop, ["after:tool", 2])
    assert (output(run), shop.amounts, shop.keys) == ({"refunded": 5}, [5], [shop.keys[0]] * 2)


def test_an_idempotent_call_is_unknown_past_its_window(engine):
    shop = Shop(effect="idempotent", retry=AT_ONCE, dedupe_window=5)
    crashed(engine, shop, ["after:tool", 2])
    assert ([each.approval.kind for each in engine.pending()], len(shop.keys)) == (["outcome"], 1)


def test_an_idempotent_call_is_unknown_after_its_last_attempt(engine):
    shop = Shop(effect="idempotent", retry=AT_ONCE)
    shop.faults = [then_raise] * 3
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (history(run).step(2).state, len(shop.keys), shop.amounts, run.flags) == ("unknown", 3, [5], "")


def test_a_clean_failure_does_not_clear_the_doubt_of_an_earlier_attempt(engine):
    shop = Shop(effect="idempotent", retry=AT_ONCE)
    shop.faults = [then_raise, ToolError("declined")]
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (history(run).step(2).state, shop.amounts) == ("unknown", [5])


@pytest.mark.parametrize("error", [ConnectionResetError(), SystemExit(1)], ids=repr)
def test_an_unexpected_exception_leaves_a_write_unknown(engine, error):
    shop = Shop(retry=AT_ONCE)
    shop.faults = [error]
    engine.run(shop.goodwill, policies=ALLOW_ALL)
    [question] = engine.pending()
    assert (len(shop.keys), type(error).__name__ in question.shown["cause"]) == (1, True)


@pytest.mark.parametrize("effect", ["write", "idempotent"])
def test_a_tool_error_is_final_and_a_retryable_one_is_not(engine, effect):
    shop = Shop(effect=effect, retry=AT_ONCE)
    shop.faults = [Retryable("busy"), ToolError("card expired")]
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (output(run), len(shop.keys), run.flags) == ("ToolError: card expired", 2, "write_failed")


def test_every_operation_has_its_own_key_and_knows_its_run(engine):
    calls = []

    @tool(retry=Retry(delay=0))
    def send(call: ToolCall) -> None:
        calls.append(call)
        if len(calls) == 1:
            raise Retryable

    @workflow
    def twice(ctx):
        ctx.call(send)
        ctx.call(send)

    first = engine.run(twice, policies=ALLOW_ALL, context={"customer": 7})
    engine.work(engine.start(twice))
    assert [each.attempt for each in calls] == [1, 2, 1, 1, 1]
    assert (calls[0].key, len({each.key for each in calls})) == (calls[1].key, 4)
    assert (calls[0].run_id, calls[0].requester, calls[0].context) == (first.id, "rae", {"customer": 7})


@pytest.mark.parametrize("check", [lambda result, amount: result["refunded"] > amount, lambda result: 1 / 0])
def test_a_write_that_fails_its_postcondition_counts_as_run(engine, check):
    shop = Shop(retry=AT_ONCE)
    shop.refund.verify(check)
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert output(run).startswith("Unverified: refund ran.")
    assert (shop.amounts, run.flags) == ([5], "unverified")


def test_a_tool_that_raises_unverified_is_not_taken_to_have_done_nothing(engine):
    def doubt(call):
        raise Unverified("The receipt is missing.")

    shop = Shop()
    shop.faults = [doubt]
    run = engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (output(run), run.flags) == ("Unverified: refund ran. The receipt is missing.", "unverified")


def test_a_tool_that_a_workflow_reaches_indirectly_keeps_its_effect_after_a_crash(engine):
    shop = Shop(effect="idempotent", retry=AT_ONCE)
    engine.load(
        indirect := workflow(name="indirect")(lambda ctx: ctx.call(shop.refund, order_id="A1", amount=5)),
        policies=ALLOW_ALL,
    )
    run = engine.start(indirect)
    engine.crash("after:tool")
    assert (output(engine.work(run)), shop.amounts) == ({"refunded": 5}, [5])
