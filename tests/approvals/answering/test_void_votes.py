"""A vote is void for good once its voter has been without the right to cast it."""

import pytest

from approvals.lifecycle import vote_change
from approvals.selectors.listing import listed
from people.accounts import set_active, set_member, set_members, set_user
from people.roles import COMMAND_LINE
from runs import holds
from tests.support.engine import events
from tests.support.shop import Shop

TWO = "policies: [{name: two, tools: [refund], then: ask, approvers: [finance], quorum: 2}]"
ONE = "policies: [{name: one, tools: [refund], then: ask, approvers: [finance]}]"
WAYS = {
    "disabled": lambda has: set_active(COMMAND_LINE, "fay", active=has),
    "role": lambda has: set_user(COMMAND_LINE, "fay", roles=["approver"] * has, groups=["finance"]),
    "their groups": lambda has: set_user(COMMAND_LINE, "fay", roles=["approver"], groups=["finance"] * has),
    "one member": lambda has: set_member(COMMAND_LINE, "finance", "fay", belongs=has),
    "the rota": lambda has: set_members(COMMAND_LINE, "finance", ["fin", "max", *["fay"] * has]),
}


def lose_and_regain(way="disabled"):
    WAYS[way](False)
    WAYS[way](True)


@pytest.mark.parametrize("way", WAYS)
def test_a_vote_stays_void_when_the_right_comes_back(engine, way):
    shop = Shop()
    run = engine.run(shop.goodwill, policies=TWO)
    engine.decide("fay", "approve")
    lose_and_regain(way)
    assert engine.decide("fin", "approve").state == "pending"
    engine.decide("max", "approve")
    engine.work()
    assert events(run, "call.intended")[0].data["approvers"] == ["fin", "max"]


@pytest.mark.parametrize("way", WAYS)
def test_an_approval_that_has_not_run_yet_is_voided_too(engine, way):
    shop = Shop()
    engine.run(shop.goodwill, policies=ONE)
    engine.move_clock(minutes=5)  # The journal's clock and the admin chain's need not agree.
    engine.decide("fay", "approve")
    lose_and_regain(way)
    engine.work()
    assert shop.keys == []
    assert "approved by fay, who may no longer decide it" in engine.pending()[0].shown["changed"]


@pytest.mark.both_databases
def test_a_voter_whose_vote_is_void_is_asked_again_and_may_vote_again(engine):
    shop = Shop()
    engine.run(shop.goodwill, policies=TWO)
    engine.decide("fay", "approve")
    engine.work()
    assert not listed(engine.cast.fay, "mine").exists()
    lose_and_regain()
    engine.work()
    assert listed(engine.cast.fay, "mine").exists()
    assert engine.decide("fay", "approve").state == "pending"
    engine.decide("fin", "approve")
    engine.work()
    assert shop.amounts == [5]


def test_changes_that_never_took_the_right_away_void_nothing(engine):
    shop = Shop()
    lose_and_regain()
    engine.run(shop.goodwill, policies=TWO.replace("[finance]", "[finance, managers]"))
    engine.decide("fay", "approve")
    set_member(COMMAND_LINE, "managers", "fay", belongs=True)
    set_user(COMMAND_LINE, "fay", roles=["admin"], groups=["managers"])
    set_members(COMMAND_LINE, "finance", ["fin"])
    set_active(COMMAND_LINE, "abe", active=False)
    set_active(COMMAND_LINE, "abe", active=True)
    engine.decide("fin", "approve")
    engine.work()
    assert shop.amounts == [5]


def test_an_escalation_to_the_voters_new_group_does_not_revive_a_vote(engine):
    engine.run(Shop().goodwill, policies=TWO.replace("quorum", "escalate: [{after: 1h, to: [managers]}], quorum"))
    engine.decide("fay", "approve")
    set_user(COMMAND_LINE, "fay", roles=["approver"], groups=["managers"])
    engine.after(minutes=61)
    assert engine.decide("fin", "approve").state == "pending"


def test_an_editors_void_vote_is_not_carried_to_the_new_approval(engine):
    engine.run(Shop().goodwill, policies=TWO)
    engine.decide("fay", "edit", args={"order_id": "A1", "amount": 4})
    lose_and_regain()
    engine.work()
    assert engine.pending()[0].voters == []


def test_a_vote_of_the_first_release_is_placed_by_its_time(engine, monkeypatch):
    monkeypatch.setattr("approvals.lifecycle.chain_head", lambda: None)
    monkeypatch.setattr("approvals.answering.deciding.vote_change", lambda *args, chain_seq: vote_change(*args))
    lose_and_regain()
    engine.run(Shop().goodwill, policies=TWO)
    engine.decide("fay", "approve")
    assert engine.pending()[0].voters == ["fay"]
    lose_and_regain()
    assert engine.pending()[0].voters == []


def test_pages_and_the_api_count_only_the_votes_that_count(engine, signed_in, api):
    engine.run(Shop().goodwill, policies=TWO)
    address = engine.decide("fay", "approve").get_absolute_url()
    set_active(COMMAND_LINE, "fay", active=False)
    engine.decide("fin", "approve")
    assert "1 of 2 approved" in signed_in("max").get("/approvals/").text
    page = signed_in("max").get(address).text
    assert all(part in page for part in ("has that of fin. One more", "approval of fay is void", "Approve: Refund"))
    holds.hold(COMMAND_LINE, "refund")
    approval = engine.decide("max", "approve")
    assert "Approved by fin and max<" in signed_in("max").get(address).text
    decisions = api("val").get(f"/approvals/{approval.id}").json()["decisions"]
    assert [(each["user"], each["counts"]) for each in decisions] == [("fay", False), ("fin", True), ("max", True)]
    set_active(COMMAND_LINE, "fin", active=False)
    assert "approval of fin is void" in signed_in("max").get(address).text
