import pytest

from approvals.gate import BACKENDS
from runs.control import operating
from runs.journal import Type
from runs.journal.records import RecordOf
from runs.redaction.masking import Mask
from sayso import Agent, ToolError
from tests.support.engine import ALLOW_ALL, Script, call, output, work_together
from tests.support.shop import Shop, then_raise

pytestmark = pytest.mark.on_postgresql


def by_order(**options):
    return Shop(key=lambda args: args["order_id"], **options)


def test_a_second_run_gets_the_first_ones_result_inside_the_window(engine):
    shop = by_order(dedupe_window=3600)
    engine.run(shop.goodwill, 5, policies=ALLOW_ALL)
    assert (output(engine.run(shop.goodwill, 7)), shop.amounts) == ({"refunded": 5}, [5])
    engine.move_clock(minutes=61)
    assert (output(engine.run(shop.goodwill, 7)), shop.amounts) == ({"refunded": 7}, [5, 7])


@pytest.mark.both_databases
@pytest.mark.parametrize("taken_before", [False, True])
def test_of_calls_that_race_for_a_key_one_runs(engine, taken_before):
    shop = by_order()
    engine.load(shop.goodwill, policies=ALLOW_ALL)
    if taken_before:
        shop.faults = [ToolError("declined")]
        engine.work(engine.start(shop.goodwill))
    runs = [engine.start(shop.goodwill, amount) for amount in (1, 2, 3, 4)]
    work_together(engine, runs, "before:call.intended")
    engine.work()
    [amount] = shop.amounts
    assert [output(run) for run in runs] == [{"refunded": amount}] * 4


def test_a_duplicate_waits_for_the_first_and_nobody_is_asked_twice(engine):
    shop = by_order()
    engine.run(shop.goodwill)
    second = engine.run(shop.goodwill)
    assert second.reason == "duplicate"
    engine.decide("abe", "approve")
    assert (output(engine.work(second)), shop.amounts) == ({"refunded": 5}, [5])


@pytest.mark.parametrize("ending", ["reject", "cancel"])
def test_a_first_call_that_never_ran_passes_the_key_on(engine, ending):
    shop = by_order()
    first, second = engine.run(shop.goodwill), engine.run(shop.goodwill, 7)
    engine.decide("abe", "reject") if ending == "reject" else operating.cancel(engine.cast.opal, first.id, BACKENDS)
    engine.work()
    engine.decide("abe", "approve")
    assert (engine.work(second).state, shop.amounts) == ("completed", [7])


def test_an_unknown_outcome_keeps_its_key_even_in_a_cancelled_run(engine):
    shop = by_order()
    shop.faults = [then_raise]
    first = engine.run(shop.goodwill, policies=ALLOW_ALL)
    operating.cancel(engine.cast.opal, first.id, BACKENDS)
    second = engine.run(shop.goodwill)
    assert engine.after(second, days=9).reason == "duplicate"
    engine.decide("opal", "happened", result="found it")
    assert (output(engine.work(second)), shop.amounts) == ("found it", [5])


def test_two_calls_whose_keys_are_swapped_by_edits_do_not_wait_for_each_other(engine):
    shop = Shop(key=lambda args: str(args["amount"]))
    runs = [engine.run(shop.goodwill, 5), engine.run(shop.goodwill, 7)]
    for detail, amount in zip(engine.pending(), (7, 5), strict=True):
        engine.decide("abe", "edit", detail, args={"order_id": "A1", "amount": amount})
    engine.work()
    engine.decide("abe", "approve")  # The first refund changed what the second rests on.
    engine.work(*runs)
    assert ([run.state for run in runs], sorted(shop.amounts)) == (["completed"] * 2, [5, 7])


def test_the_model_is_told_that_its_duplicate_did_not_run(engine):
    shop = by_order()
    script = Script([call("refund", order_id="A1", amount=amount) for amount in (5, 7)], "Done.")
    engine.run(Agent("support", model=script.model, tools=shop.tools), policies=ALLOW_ALL)
    assert (shop.amounts, script.told[1]["earlier_arguments"]["amount"]) == ([5], 5)
    assert "did not run again" in script.told[1]["message"]


@pytest.mark.parametrize("key", [lambda args: "", lambda args: args["typo"]], ids=["empty", "raises"])
def test_a_call_whose_key_cannot_be_made_does_not_run(engine, key):
    shop = Shop(key=key)
    assert "business key" in output(engine.run(shop.goodwill, policies=ALLOW_ALL))
    assert shop.keys == []


def seen_by(client, run):
    paths = [f"/runs/{run.id}{part}" for part in ("", "/steps", "/events", "/steps/3/state")]
    return "".join(client.get(path).text for path in paths)


@pytest.mark.parametrize("other", [{"by": "max"}, {"context": {"customer": "bo"}}], ids=["requester", "context"])
def test_anothers_call_with_other_arguments_is_told_only_that_it_was_done(engine, api, signed_in, other):
    shop, who = by_order(), other.get("by", "rae")
    first = engine.run(shop.goodwill, 543.21)
    second = engine.run(shop.goodwill, 7, **other)
    assert (second.reason, first.id in seen_by(api(who), second)) == ("duplicate", False)
    engine.decide("abe", "approve")
    assert (output(engine.work(second)), shop.amounts) == ("already done", [543.21])
    pages = [signed_in(who).get(f"/runs/{second.id}/{part}").text for part in ("", "steps/2/")]
    shown = seen_by(api(who), second) + "".join(pages)
    assert (first.id in shown, "543.21" in shown) == (False, False)


def test_anothers_call_with_the_same_arguments_gets_the_result_but_not_the_run(engine, api):
    shop = by_order()
    first = engine.run(shop.goodwill, 5, ALLOW_ALL)
    second = engine.run(shop.goodwill, 5.0, by="max")
    assert (output(second), shop.amounts, first.id in seen_by(api("max"), second)) == ({"refunded": 5}, [5], False)


def test_a_requester_sees_which_of_their_own_runs_a_duplicate_waits_for(engine, api):
    shop = by_order()
    first, second = engine.run(shop.goodwill), engine.run(shop.goodwill, 7)
    assert api("rae").get(f"/runs/{second.id}").json()["waiting_on"]["id"] == first.id


def test_a_model_is_not_told_that_anothers_call_was_its_own(engine):
    shop = by_order()
    engine.run(shop.goodwill, 543.21, ALLOW_ALL)
    script = Script(call("refund", order_id="A1", amount=7), "Done.")
    engine.run(Agent("support", model=script.model, tools=shop.tools), by="max")
    assert (script.told[0]["status"], "543" in str(script.told)) == ("already_done", False)


def test_a_duplicate_that_was_stored_without_saying_whose_the_first_call_was_does_not_show_it():
    data = {"result": 1, "source": "duplicate", "first": {"run": "other", "step": 2, "args": {"amount": 5}}}
    assert Mask().record(RecordOf(Type.SUCCEEDED, data, seq=3, at=None)).data == {"result": 1, "source": "duplicate"}
