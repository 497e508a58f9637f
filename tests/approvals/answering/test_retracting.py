"""An approver may take a vote back, or reject after all, until the call starts."""

import pytest

from approvals.models import Approval
from approvals.selectors.details import approval_details
from approvals.selectors.listing import listed
from people.roles import COMMAND_LINE
from runs import holds
from sayso import Retryable, tool, workflow
from sayso.exceptions import Conflict
from tests.support.engine import ALLOW_ALL, at, events, in_thread, output
from tests.support.forms import browser_of, form_on
from tests.support.shop import Shop

TWO = "policies: [{name: two, tools: [refund], then: ask, approvers: [finance], quorum: 2}]"


def approved(engine, shop, policies=None):
    run = engine.run(shop.goodwill, policies=policies)
    [detail] = engine.pending()
    engine.decide("fay", "approve", detail)
    return run, detail


def test_a_vote_that_is_taken_back_does_not_count_and_can_be_given_again(engine, signed_in):
    shop = Shop()
    run, _ = approved(engine, shop, TWO)
    engine.decide("fay", "retract")
    assert listed(engine.cast.fay, "mine").exists()
    assert engine.decide("fin", "approve").state == "pending"
    engine.decide("fay", "approve")
    engine.work()
    [intent] = events(run, "call.intended")
    assert (shop.amounts, intent.data["approvers"]) == ([5], ["fin", "fay"])
    audit = signed_in("ada").get(f"/audit/runs/{run.id}/{intent.seq}/").text
    assert (audit.count("took back their approval"), audit.count("did not count")) == (1, 1)


def test_a_first_approver_may_reject_and_is_then_the_only_one_listed(engine):
    run, _ = approved(engine, Shop(), TWO.replace("2}", "3}"))
    engine.decide("fin", "approve")
    engine.decide("fay", "reject", reason="I misread it")
    assert output(engine.work(run)) == "Rejected by fay: I misread it"
    assert approval_details(Approval.objects.all())[0].voters == ["fay"]


@pytest.mark.parametrize("decision", ["retract", "reject"])
def test_only_someone_who_approved_can_undo_an_approval(engine, decision):
    _, detail = approved(engine, Shop())
    with pytest.raises(Conflict, match="already approved"):
        engine.decide("fin", decision, detail)


def test_there_is_nothing_to_take_back_without_a_vote(engine):
    approved(engine, Shop(), TWO)
    with pytest.raises(Conflict, match="no vote"):
        engine.decide("fin", "retract")


@pytest.mark.both_databases
@pytest.mark.parametrize(("decision", "state"), [("retract", "waiting"), ("reject", "completed")])
def test_a_change_of_mind_stops_the_call_up_to_the_last_moment(engine, decision, state):
    shop = Shop()
    run, detail = approved(engine, shop)
    with at("before:call.intended", lambda: in_thread(engine.decide, "fay", decision, detail).result()):
        engine.work(run)
    assert (shop.keys, run.state) == ([], state)


@pytest.mark.parametrize("decision", ["retract", "reject"])
@pytest.mark.parametrize("point", ["before:tool", "after:run.completed"])
def test_once_the_call_has_started_it_is_too_late(engine, decision, point):
    shop, refusals = Shop(), []
    _, detail = approved(engine, shop)
    with at(point, lambda: refusals.append(in_thread(engine.decide, "fay", decision, detail).exception())):
        engine.work()
    assert (shop.amounts, "too late" in str(refusals[0])) == ([5], True)


def test_it_is_too_late_between_two_attempts(engine):
    shop = Shop()
    shop.faults = [Retryable(after=60)]
    _, detail = approved(engine, shop)
    engine.work()
    with pytest.raises(Conflict, match="too late"):
        engine.decide("fay", "retract", detail)


def test_it_is_too_late_for_a_read_that_its_worker_has_begun(engine):
    @tool(effect="read")
    def salary() -> str:
        return str(in_thread(engine.decide, "fay", "reject", detail).exception())

    @workflow
    def curious(ctx):
        return ctx.call(salary)

    run = engine.run(curious, policies="policies: [{name: reads, tools: [salary], then: ask}]")
    [detail] = engine.pending()
    engine.decide("fay", "approve")
    assert "too late" in output(engine.work(run))


def test_it_is_asked_again_even_if_a_policy_has_come_to_allow_it(engine):
    shop = Shop()
    _, detail = approved(engine, shop)
    engine.set_policies(ALLOW_ALL)
    engine.decide("fay", "retract", detail)
    engine.work()
    assert (shop.keys, engine.pending()[0].shown["changed"]) == ([], "fay took back their approval.")
    engine.decide("fin", "approve")
    engine.work()
    assert shop.amounts == [5]


def test_taking_an_edit_back_restores_the_agents_own_call(engine):
    shop = Shop()
    run = engine.run(shop.goodwill)
    [detail] = engine.pending()
    engine.decide("fay", "edit", args={"order_id": "A1", "amount": 4})
    engine.decide("fay", "retract", detail)
    engine.work()
    engine.decide("fin", "approve")
    assert (engine.work(run).flags, shop.amounts) == ("edited", [5])


def test_an_outside_agent_cannot_claim_what_was_taken_back(engine, api):
    engine.load()
    agent = api("rae")
    action = agent.post("/actions", {"agent": "bot", "thread": "t", "key": "k", "tool": "pay", "args": {}}).json()
    path = f"/approvals/{engine.pending()[0].approval.id}/decisions"
    api("fay").post(path, {"decision": "approve"})
    assert agent.get(f"/actions/{action['id']}").json()["state"] == "allowed"
    assert api("fay").post(path, {"decision": "retract"}).json()["state"] == "superseded"
    engine.work()
    assert len(engine.pending()) == 1
    assert agent.post(f"/actions/{action['id']}/claim", {"claim_key": "c"}).status_code == 409


def test_the_page_offers_it_for_as_long_as_it_is_possible(engine):
    shop, fay = Shop(), browser_of("fay")
    _, detail = approved(engine, shop)
    holds.hold(COMMAND_LINE, "refund")
    engine.work()
    address = detail.approval.get_absolute_url()
    assert "Take back" not in browser_of("fin").get(address).text
    page = form_on(fay, address, "Take back").send("Take back", follow=True).text
    assert all(part in page for part in ("You took back your approval", "fay took back their approval</strong>"))
    holds.release(COMMAND_LINE, "refund")
    engine.work()
    address = engine.decide("fay", "approve").get_absolute_url()
    engine.work()
    assert (shop.amounts, "Take back" in fay.get(address).text) == ([5], False)
