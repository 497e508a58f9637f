"""An edit is a new proposal."""

from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator

from sayso import Agent, tool, workflow
from sayso.exceptions import Forbidden, Invalid
from tests.support.engine import Script, call, events
from tests.support.shop import Shop

TIERS = """
policies:
  - {name: reads, tools: [get_*], then: allow}
  - {name: huge, when: args.amount > 900, then: deny}
  - {name: large, when: args.amount > 500, then: ask, approvers: [finance], quorum: 2}
  - {name: medium, when: args.amount > 100, then: ask, approvers: [finance], self_approval: false}
  - {name: small, then: ask, editable: [amount]}
"""


def edit(engine, who, amount, **more):
    approval = engine.decide(who, "edit", args={"order_id": "A1", "amount": amount, **more})
    engine.work()
    return approval


@pytest.mark.both_databases
def test_an_edit_into_a_stricter_policy_needs_that_policys_approvers(engine):
    shop = Shop()
    run = engine.run(shop.goodwill, policies=TIERS)
    first = edit(engine, "abe", 600)
    [second] = engine.pending()
    assert (first.state, second.approval.supersedes, second.decisions) == ("superseded", first, [])
    assert (second.title, second.approval.policy) == ("Refund $600.00 on order A1", "large")
    with pytest.raises(Forbidden):
        engine.decide("abe", "approve")
    engine.decide("fay", "approve")
    engine.decide("fin", "approve")
    assert (engine.work(run).flags, shop.amounts) == ("edited", [600])


@pytest.mark.both_databases
def test_an_edit_drops_earlier_votes_and_counts_as_the_editors(engine):
    shop = Shop()
    engine.run(shop.goodwill, 600, policies=TIERS)
    engine.decide("fay", "approve")
    edit(engine, "fin", 700)
    assert ([vote.actor for vote in engine.pending()[0].decisions], shop.keys) == (["fin"], [])
    engine.decide("fay", "approve")
    engine.work()
    assert shop.amounts == [700]


def test_a_requester_cannot_approve_by_editing_into_a_policy_that_bars_them(engine):
    shop = Shop()
    engine.run(shop.goodwill, policies=TIERS, by="max")
    assert (edit(engine, "max", 200).state, engine.pending()[0].approval.barred, shop.keys) == (
        "superseded",
        "|max|",
        [],
    )


@pytest.mark.parametrize(
    ("args", "problem"),
    [
        ({"amount": "five"}, "amount: must be a number"),
        ({"amount": float("nan")}, "not a finite number"),
        ({"amount": 1, "to": "me"}, "to: is not expected here"),
        ({"amount": 1, "order_id": "B2"}, "order_id: may not be edited"),
        ({"amount": 1, "notify": False}, "notify: may not be edited"),
        ({"amount": 999}, "the policy 'huge' denies"),
    ],
)
def test_an_edit_that_is_not_allowed_changes_nothing(engine, args, problem):
    run = engine.run(Shop().goodwill, policies=TIERS)
    with pytest.raises(Invalid, match=problem):
        edit(engine, "abe", **args)
    assert len(events(run)) == run.head_seq


def test_an_edit_that_changes_nothing_is_an_approval(engine):
    shop = Shop()
    run = engine.run(shop.goodwill)
    edit(engine, "abe", 5)
    assert (engine.work(run).flags, shop.amounts) == ("", [5])


def test_an_edit_that_changes_the_basis_comes_back_with_its_new_preview(engine):
    shop = Shop()
    engine.run(shop.goodwill)
    edit(engine, "abe", 5, order_id="B2")
    assert (engine.pending()[0].preview["changes"], shop.keys) == ({"Paid": [50, 45]}, [])


def test_a_decimal_that_is_edited_as_a_number_runs_without_a_second_question(engine):
    paid = []

    @tool
    def pay(amount: Decimal) -> None:
        paid.append(amount)

    engine.run(workflow(name="paying")(lambda ctx: ctx.call(pay, amount="20.00")))
    engine.decide("abe", "edit", args={"amount": 12.1})
    engine.work()
    assert paid == [Decimal("12.1")]


def even(number):
    if number % 2:
        raise ValueError("must be even")
    return number


def test_an_edit_that_the_tools_own_validator_refuses_is_undone_and_an_earlier_one_stands(engine):
    sent, script = [], Script(call("send", count=2), "Done.")

    @tool
    def send(count: Annotated[int, AfterValidator(even)]) -> None:
        sent.append(count)

    engine.run(
        Agent("sender", model=script.model, tools=[send]), policies="policies: [{name: two, then: ask, quorum: 2}]"
    )
    for who, count in (("fay", 4), ("fin", 5)):
        engine.decide(who, "edit", args={"count": count})
        engine.work()
    [again] = engine.pending()
    assert (again.shown["args"], again.decisions, "must be even" in again.shown["changed"]) == ({"count": 4}, [], True)
    engine.decide("fay", "approve")
    engine.decide("fin", "approve")
    engine.work()
    assert (sent, script.told[0]["arguments"]) == ([4], {"count": 4})
    assert "A person, fay, edited" in script.told[0]["message"]
