"""Who may decide, and how many it takes."""

from functools import partial

import pytest

from approvals.gate import BACKENDS
from people.accounts import set_user
from people.roles import COMMAND_LINE
from runs.control import operating
from sayso import Agent
from sayso.exceptions import Conflict, Forbidden, Invalid
from tests.support.engine import Script, call, events, notices, output, together
from tests.support.shop import Shop

pytestmark = pytest.mark.on_postgresql
TWO = "policies: [{name: two, tools: [refund], then: ask, approvers: [finance], quorum: 2, self_approval: false}]"
REFUND = call("refund", order_id="A1", amount=5)


def test_a_quorum_takes_distinct_members_of_the_group(engine):
    shop = Shop()
    run = engine.run(shop.goodwill, policies=TWO)
    for outsider in ("abe", "ada", "opal", "val", "rae"):
        with pytest.raises(Forbidden):
            engine.decide(outsider, "approve")
    engine.decide("fay", "approve")
    with pytest.raises(Conflict, match="already voted"):
        engine.decide("fay", "approve")
    assert (engine.work(run).state, shop.keys) == ("waiting", [])
    engine.decide("fin", "approve")
    assert (engine.work(run).state, shop.amounts) == ("completed", [5])
    assert events(run, "call.intended")[0].data["approvers"] == ["fay", "fin"]


def test_one_rejection_ends_it(engine):
    shop = Shop()
    run = engine.run(shop.goodwill, policies=TWO)
    engine.decide("fay", "approve")
    engine.decide("fin", "reject", reason="No")
    assert (output(engine.work(run)), shop.keys) == ("Rejected by fin: No", [])


def test_the_vote_of_someone_who_has_left_the_group_does_not_count(engine):
    engine.run(Shop().goodwill, policies=TWO)
    engine.decide("fay", "approve")
    set_user(COMMAND_LINE, "fay", roles=["approver"], groups=[])
    assert engine.decide("fin", "approve").state == "pending"
    assert engine.decide("max", "approve").state == "approved"


@pytest.mark.parametrize(
    "answer", [{"decision": "approve"}, {"decision": "edit", "args": {"order_id": "A1", "amount": 1}}]
)
def test_a_barred_requester_can_neither_approve_nor_edit(engine, answer):
    engine.run(Shop().goodwill, policies=TWO, by="max")
    with pytest.raises(Forbidden, match="You started this run"):
        engine.decide("max", **answer)


def test_a_requester_may_approve_unless_barred(engine):
    engine.run(Shop().goodwill, by="max")
    assert engine.decide("max", "approve").state == "approved"


@pytest.mark.both_databases
def test_of_answers_at_the_same_moment_one_counts(engine):
    shop = Shop()
    run = engine.run(shop.goodwill)
    [detail] = engine.pending()
    answers = [("abe", "approve"), ("abe", "approve"), ("fay", "reject"), ("fin", "approve")]
    ends = together(*(partial(engine.decide, *answer, detail) for answer in answers))
    [winner] = [end for end in ends if not isinstance(end, Conflict)]
    assert (engine.work(run).state, shop.amounts) == ("completed", [5] if winner.state == "approved" else [])


@pytest.mark.both_databases
def test_votes_at_the_same_moment_complete_a_quorum(engine):
    engine.run(Shop().goodwill, policies=TWO)
    [detail] = engine.pending()
    ends = together(*(partial(engine.decide, name, "approve", detail) for name in ("fay", "fin")))
    assert sorted(end.state for end in ends) == ["approved", "pending"]


def test_an_answer_that_does_not_fit_changes_nothing(engine):
    run = engine.run(Shop().goodwill)
    for decision, more in [
        ("happened", {}),
        ("edit", {}),
        ("approve", {"args": {}}),
        ("reject", {"reason": "x" * 5000}),
    ]:
        with pytest.raises(Invalid):
            engine.decide("abe", decision, **more)
    assert len(events(run)) == run.head_seq


def test_a_rejected_request_is_not_put_again_until_a_person_has_spoken(engine):
    shop, script = Shop(), Script(REFUND, call("refund", amount=5.0, order_id="A1", notify=True), "Sorry.", REFUND)
    agent = Agent("support", model=script.model, tools=shop.tools)
    run = engine.run(agent)
    engine.decide("abe", "reject", reason="Out of warranty")
    assert (engine.work(run).state, run.approvals.count()) == ("completed", 1)
    assert [(told["status"], told["reason"]) for told in script.told] == [("rejected", "Out of warranty")] * 2
    engine.run(agent, "Please, it broke on the first day.", continues=run.id)
    assert len(engine.pending()) == 1


def test_an_operators_note_is_new_input_too(engine):
    run = engine.run(Agent("support", model=Script(REFUND).model, tools=Shop().tools))
    engine.decide("abe", "reject")
    assert (engine.work(run).reason, engine.pending()) == ("loop", [])
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(note="Ask once more."), BACKENDS)
    assert engine.work(run).reason == "approval"


def test_a_request_that_was_edited_and_then_rejected_is_not_put_again_either(engine):
    run = engine.run(Agent("support", model=Script(REFUND, REFUND, "Sorry.").model, tools=Shop().tools), policies=TWO)
    engine.decide("fay", "edit", args={"order_id": "A1", "amount": 4})
    engine.work()
    engine.decide("fin", "reject")
    assert engine.work(run).state == "completed"


@pytest.mark.parametrize("when", ["at once", "later"])
def test_the_admins_are_told_when_too_few_people_may_decide(engine, when):
    leave = partial(set_user, COMMAND_LINE, "fin", roles=["approver"], groups=[])
    if when == "at once":
        leave()
    engine.run(Shop().goodwill, policies=TWO, by="max")
    if when == "later":
        assert notices() == [("approval.opened", "group:finance")]
        leave()
    engine.work()
    assert [audience for _, audience in notices("approval.undecidable")] == ["role:admin", "role:operator"]
