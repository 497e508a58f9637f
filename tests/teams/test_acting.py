"""Starting, holding, signalling and scheduling a team's agent, and what happens when rights change under a run."""

import pytest

from approvals.answering.granting import GrantRequest
from people.accounts import set_user
from people.roles import COMMAND_LINE
from people.tokens import add_token
from runs import holds
from runs.control import signalling
from runs.models import PublishedSchedule
from runs.schedules.ticks import requester_problem
from runs.selectors.access import visible_runs
from sayso import Schedule, workflow
from sayso.exceptions import Forbidden, Invalid
from tests.support.api import Api, Customer, problem
from tests.support.engine import ALLOW_ALL, history, output
from tests.support.teams import payer


def leave(name):
    set_user(COMMAND_LINE, name, roles=["requester", "viewer", "approver", "operator"], groups=[])


def test_another_teams_agent_is_refused_in_the_words_for_one_that_does_not_exist(engine, staff):
    def refusal():
        with pytest.raises(Invalid) as raised:
            engine.start(payer(), 5, by="pia")
        return str(raised.value)

    engine.load(payer(name="other"))
    before = refusal()
    engine.load(payer("billing"))
    assert refusal() == before


def test_a_conversation_cannot_be_continued_by_an_agent_outside_its_team(engine, staff):
    engine.load(teamless := payer(name="open"))
    first = engine.run(payer("billing"), 5, ALLOW_ALL, by="bill")
    with pytest.raises(Invalid, match="stays in one team"):
        engine.start(teamless, 6, by="bill", continues=first.id)


def test_a_requester_who_leaves_the_team_loses_their_run_and_its_approved_call_does_not_start(engine, staff):
    run = engine.run(payer("billing", paid=(paid := [])), 5, by="bill")
    engine.decide("beth", "approve")
    leave("bill")
    engine.work()
    assert (paid, visible_runs(staff.bill).count()) == ([], 0)
    assert "not in the team" in history(run).steps[0].outcome["reason"]


def test_a_vote_is_void_once_the_voter_has_been_outside_the_team_even_if_they_come_back(engine, staff):
    run = engine.run(payer("billing", paid=(paid := [])), 5, by="ada")
    engine.decide("beth", "approve")
    engine.load(payer("people", paid=paid))
    engine.load(payer("billing", paid=paid))
    engine.work()
    assert (paid, len(engine.pending(run))) == ([], 1)


@pytest.mark.full
def test_a_waiting_approval_moves_with_its_agent(engine, staff):
    run = engine.run(payer("billing"), 5, by="ada")
    engine.load(payer("people"))
    assert visible_runs(staff.beth).count() == 0
    engine.work()
    engine.decide("pia", "approve")
    assert engine.work(run).state == "completed"


GRANTS = "policies: [{name: ask, then: ask, grants: {calls: 5}}]"


@pytest.mark.full
def test_a_grant_ends_when_its_agent_moves_to_another_team(engine, staff):
    first = engine.run(payer("billing", paid=(paid := [])), 5, GRANTS, by="ada")
    engine.decide("beth", "approve", grant=GrantRequest())
    second = engine.work(engine.start(payer(), 6, by="ada", continues=first.id))
    engine.load(payer("people", paid=paid))
    engine.work(engine.start(payer(), 7, by="ada", continues=second.id))
    assert (paid, len(engine.pending())) == ([5, 6], 1)


def test_a_grant_does_not_cover_another_teams_child(engine, staff):
    child = payer("people", "child", paid := [])
    [pay] = child.tools.values()

    @workflow(team="billing")
    def parent(ctx, input):
        ctx.call(pay, amount=1)
        ctx.delegate("child", 2)

    engine.load(parent, child, policies=GRANTS)
    engine.work(engine.start(parent, by="bill"))
    engine.decide("beth", "approve", grant=GrantRequest())
    engine.work()
    assert (paid, len(engine.pending())) == ([1], 1)


def test_an_operator_holds_only_what_stops_no_other_team(engine, staff):
    ours = payer("billing")
    [pay] = ours.tools.values()
    engine.load(ours)
    holds.hold(staff.bill, "pay")
    engine.load(ours, workflow(name="theirs", team="people")(lambda ctx, input: ctx.call(pay, amount=1)))
    holds.hold(staff.bill, "payer")
    for name, refusal in (("pay", Forbidden), (holds.EVERYTHING, Forbidden), ("theirs", Invalid)):
        for act in (holds.hold, holds.release):
            with pytest.raises(refusal):
                act(staff.bill, name)
    assert holds.release(staff.ada, "pay")


def waiter(team, senders=None):
    return workflow(name="waiter", team=team)(lambda ctx, input: ctx.wait_for("k", 60, senders))


def test_an_outsider_can_send_only_the_signal_that_a_run_awaits_from_their_group(engine, staff):
    assert staff.lex
    run = engine.run(waiter("billing", "legal"), by="bill")
    for actor, key in ((staff.pia, "k"), (staff.lex, "other")):
        with pytest.raises(Invalid, match="no agent 'waiter'"):
            signalling.send(actor, "waiter", key, "no")
    first = signalling.send(staff.lex, "waiter", "k", "yes", idempotency_key="once")
    assert output(engine.work(run)) == "yes"
    assert signalling.send(staff.lex, "waiter", "k", "yes", idempotency_key="once") == first


def test_a_signal_is_not_heard_once_the_operator_who_sent_it_has_left_the_team(engine, staff):
    run = engine.run(waiter("billing"), by="bill")
    signalling.send(staff.beth, "waiter", "k", "stale")
    leave("beth")
    signalling.send(staff.ada, "waiter", "k", "fresh")
    assert output(engine.work(run)) == "fresh"


def test_a_schedule_needs_a_requester_in_its_team(engine, staff):
    assert staff.bill
    engine.load(workflow(name="daily", team="billing", schedule=Schedule("0 7 * * *"))(lambda ctx, input: None))
    assert requester_problem(PublishedSchedule(agent="daily", requester="bill")) == ""
    assert "not in the team billing" in requester_problem(PublishedSchedule(agent="daily", requester="rae"))


def test_a_chat_token_needs_an_issuer_in_the_team_for_as_long_as_it_is_used(engine, staff):
    assert staff.bill
    engine.load(payer("billing"))
    assert "member of the team" in problem(
        Api(add_token(COMMAND_LINE, "ada")).post("/chat-tokens", {"agent": "payer"}), 403
    )
    customer = Customer(Api(add_token(COMMAND_LINE, "bill")), "payer")
    customer.say(1)
    leave("bill")
    assert customer.get("/runs").status_code == 401
