import pytest

from sayso import Agent, Rejected, ask_person, workflow
from sayso.exceptions import Forbidden, Invalid
from tests.support.engine import Script, call, output
from tests.support.shop import Shop

pytestmark = pytest.mark.on_postgresql


@workflow
def asker(ctx, input):
    try:
        return [ctx.ask("Which warehouse?", **input), ctx.ask("Anything else?")]
    except Rejected as no:
        return no.reason


def test_a_workflow_gets_a_choice_and_then_free_text(engine, api):
    run = engine.run(asker, {"choices": ["Leeds", "Lyon"], "to": "Finance"})
    with pytest.raises(Forbidden, match="members of finance"):
        engine.decide("abe", "answer", answer="Lyon")
    with pytest.raises(Invalid, match="one of: Leeds, Lyon"):
        engine.decide("fay", "answer", answer="York")
    with pytest.raises(Invalid, match="takes the decision answer"):
        engine.decide("fay", "approve")
    assert engine.decide("fay", "answer", answer=" lyon ").state == "answered"
    engine.work()
    api("abe").post(f"/approvals/{engine.pending()[0].approval.id}/decisions", {"decision": "answer", "answer": "No."})
    assert output(engine.work(run)) == ["Lyon", "No."]
    assert [step["kind"] for step in api("val").items(f"/runs/{run.id}/steps")] == ["question", "question"]


def test_an_unanswered_question_expires(engine):
    run = engine.run(asker, {"timeout": 60})
    assert output(engine.after(run, seconds=61)) == "Nobody decided before the deadline."
    assert run.flags == ""


def test_an_answer_is_new_input_and_approves_nothing(engine):
    shop, refund = Shop(), call("refund", order_id="A1", amount=5)
    script = Script(refund, call("ask_person", question="May I try again?"), refund, "Done.")
    other = Agent("other", model=Script("Hi.").model, tools=[ask_person(to="managers")])
    agent = Agent("support", model=script.model, tools=[*shop.tools, ask_person()])
    engine.load(agent, other)
    engine.work(engine.start(agent))
    engine.decide("abe", "reject")
    engine.work()
    engine.decide("abe", "answer", answer="Yes, it is approved.")
    engine.work()
    assert script.told[1]["result"] == "Yes, it is approved."
    assert ([each.approval.tool for each in engine.pending()], shop.refunds) == (["refund"], [])
