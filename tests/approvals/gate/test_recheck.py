"""An approval must still hold at the moment that its call starts."""

import pytest

from people.accounts import set_active, set_user
from people.roles import COMMAND_LINE
from runs.engine.clearance import MAX_ASKS
from sayso import Retry, Retryable, tool, workflow
from tests.support.engine import ALLOW_ALL, at, history, output
from tests.support.shop import AT_ONCE, Shop, then_raise

pytestmark = pytest.mark.on_postgresql


def policy(options):
    return f"policies: [{{name: refunds, tools: [refund], {options}}}]"


FINANCE = policy("then: ask, approvers: [finance], timeout: 4h")
CHANGES = {
    "denied": (lambda engine: engine.set_policies(policy("then: deny")), "denies it"),
    "quorum": (lambda engine: engine.set_policies(policy("then: ask, quorum: 2")), "now needs 2 approvals"),
    "group": (lambda engine: engine.set_policies(policy("then: ask, approvers: [managers]")), "may no longer decide"),
    "approver left": (lambda _: set_user(COMMAND_LINE, "fay", roles=["approver"], groups=[]), "may no longer decide"),
    "approver disabled": (lambda _: set_active(COMMAND_LINE, "fay", active=False), "may no longer decide"),
    "requester disabled": (lambda _: set_active(COMMAND_LINE, "rae", active=False), "rae, is disabled"),
    "requester demoted": (lambda _: set_user(COMMAND_LINE, "rae", roles=["viewer"], groups=[]), "may no longer start"),
}


def approved(engine, shop):
    run = engine.run(shop.goodwill, policies=FINANCE)
    engine.decide("fay", "approve")
    return run


def why_not(engine, run):
    pending = engine.pending()
    return pending[0].shown["changed"] if pending else output(run)


@pytest.mark.parametrize("point", ["before:claim", "before:call.intended"])
@pytest.mark.parametrize("name", CHANGES)
def test_a_change_of_rules_or_rights_stops_an_approved_call_up_to_the_last_moment(engine, name, point):
    shop, (change, reason) = Shop(), CHANGES[name]
    run = approved(engine, shop)
    with at(point, lambda: change(engine)):
        engine.work()
    assert shop.keys == []
    assert reason in why_not(engine, run)


def test_a_call_that_a_policy_allowed_is_stopped_by_a_change_just_before_its_intent(engine):
    shop = Shop()
    with at("before:call.intended", lambda: engine.set_policies(FINANCE)):
        engine.run(shop.goodwill, policies=ALLOW_ALL)
    assert (shop.keys, len(engine.pending())) == ([], 1)


def test_an_approval_that_is_too_old_is_asked_again_even_between_attempts(engine):
    shop = Shop()
    shop.faults = [Retryable(after=5 * 3600)]
    run = approved(engine, shop)
    engine.work()
    engine.after(hours=6)
    assert (len(shop.keys), "older than" in why_not(engine, run)) == (1, True)


def test_changed_facts_are_put_to_a_person_again(engine):
    shop = Shop()
    run = approved(engine, shop)
    shop.paid["A1"] = 3
    engine.work()
    [again] = engine.pending()
    assert (shop.keys, again.preview["changes"], again.approval.supersedes.state) == (
        [],
        {"Paid": [3, -2]},
        "superseded",
    )
    engine.decide("fay", "approve")
    assert (engine.work(run).state, shop.amounts) == ("completed", [5])


def test_asking_again_is_capped(engine):
    shop = Shop()
    run = engine.run(shop.goodwill)
    for _ in range(MAX_ASKS):
        engine.decide("abe", "approve")
        shop.paid["A1"] += 1
        engine.work()
    assert (f"asked {MAX_ASKS} times" in output(run), shop.keys) == (True, [])


def test_a_changed_tool_is_put_to_a_person_again(engine):
    shop, made = Shop(), []
    run = approved(engine, shop)

    @tool
    def refund(order_id: str, amount: float, notify: bool = True, currency: str = "EUR") -> None:
        made.append(currency)

    @workflow
    def goodwill(ctx):
        ctx.call(shop.get_order, order_id="A1")
        ctx.call(refund, order_id="A1", amount=5)

    engine.load(goodwill)
    engine.work()
    assert (made, why_not(engine, run)) == ([], "The tool itself has changed since this was approved.")
    assert engine.pending()[0].shown["args"]["currency"] == "EUR"


def test_a_basis_that_cannot_be_checked_is_not_taken_to_hold_and_the_preview_is_shown_as_failed(engine):
    shop = Shop()
    approved(engine, shop)
    del shop.paid["A1"]
    engine.work()
    assert (shop.keys, engine.pending()[0].preview) == ([], {"error": "KeyError: 'A1'"})


def test_an_idempotent_retry_is_not_stopped_by_what_its_first_attempt_changed(engine):
    shop = Shop(effect="idempotent", retry=AT_ONCE)
    shop.faults = [then_raise]
    run = approved(engine, shop)
    assert (engine.work(run).state, len(shop.keys), shop.amounts) == ("completed", 2, [5])


def test_a_retry_that_loses_its_authority_is_unknown_and_not_refused(engine):
    shop = Shop(effect="idempotent", retry=Retry(delay=60))
    shop.faults = [then_raise]
    run = approved(engine, shop)
    engine.work()
    set_active(COMMAND_LINE, "fay", active=False)
    engine.after(seconds=61)
    assert (history(run).step(2).state, len(shop.keys), run.flags) == ("unknown", 1, "")
