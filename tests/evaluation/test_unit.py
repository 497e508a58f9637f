"""`sayso.testing`, as its users write tests with it."""

from pathlib import Path
from unittest.mock import patch

import pytest

from console.demo import evaluated
from evaluation.cases import files
from runs.engine.attempts import Attempt
from sayso import Agent, Retryable, ask_person, workflow
from sayso.testing import answer, approve, call, edit, happened, reject, sandbox
from tests.support.files import pdf, picture
from tests.support.reads import Library
from tests.support.shop import Shop, then_raise
from tests.support.signing import policy

ROOT = Path(__file__).parents[2]


@pytest.fixture
def sayso():
    with sandbox() as opened:
        yield opened


def support(shop):
    return Agent("support", model="openai-chat:gpt-4.1-mini", tools=[*shop.tools, ask_person()])


def test_a_scripted_model_and_scripted_decisions_drive_the_real_tools(sayso):
    shop = Shop()
    refunds = [call(shop.refund, order_id=order, amount=9) for order in ("A1", "B2")]
    model = [call("ask_person", question="Both?"), ["Refunding.", *refunds], "One is done.", "Goodbye."]
    run = sayso.run(support(shop), "Refund 9.", model=model, decisions=[answer("Yes"), edit(amount=4), reject("No.")])
    assert (run.state, run.output, run.flags) == ("completed", "One is done.", {"edited", "write_rejected"})
    assert (shop.amounts, [call.state for call in run.calls]) == ([4], ["done", "done", "rejected"])
    assert run.scores["accuracy"] == pytest.approx(1 / 3)
    assert run.reply("Thanks.").output == "Goodbye."


def test_a_replys_reads_run_in_turn_so_that_a_test_plays_the_same_way_every_time(sayso):
    library = Library()
    agent = Agent("reader", model="openai-chat:gpt-4.1-mini", tools=[library.look])
    with patch.object(Attempt, "run", autospec=True, side_effect=Attempt.run) as alone:
        sayso.run(agent, "Read.", model=[[call("look", page=page) for page in "ab"], "Done."])
    assert (library.log, alone.call_count) == (["+a", "-a", "+b", "-b"], 2)


@pytest.mark.parametrize(("quorum", "decision", "paid"), [(2, approve(), 5), (1, edit(amount=4), 4)])
def test_made_up_approvers_sign_where_a_policy_wants_a_passkey(sayso, quorum, decision, paid):
    shop = Shop()
    sayso.policies(policy(f"quorum: {quorum}"))
    run = sayso.run(shop.goodwill, 5, decisions=[decision])
    assert (run.state, shop.amounts) == ("completed", [paid])


def test_a_teams_agent_is_tested_without_anyone_in_its_team(sayso):
    shop = Shop()
    refunder = workflow(name="refunder", team="billing")(
        lambda ctx, input: ctx.call(shop.refund, order_id="A1", amount=9)
    )
    assert (sayso.run(refunder, 1, decisions=[approve()]).state, shop.amounts) == ("completed", [9])


def test_policies_hold_and_time_can_pass(sayso):
    shop = Shop()
    sayso.policies("policies: [{name: two, tools: [refund], then: ask, approvers: [finance], quorum: 2, timeout: 1h}]")
    first, second = (sayso.run(shop.goodwill, amount) for amount in (30, 40))
    [pending] = first.pending
    assert (pending.summary, pending.approvers, pending.quorum) == ("Refund $30.00 on order A1", ["finance"], 2)
    assert first.decide(approve()).output == {"refunded": 30}
    assert second.wait(3500).state == "waiting"
    assert "deadline" in second.wait(200).output
    assert shop.amounts == [30]


def test_backoffs_take_no_time_and_an_unknown_outcome_waits(sayso):
    shop = Shop()
    shop.faults = [Retryable("busy", after=50), then_raise]
    run = sayso.run(shop.goodwill, 5, decisions=[approve()])
    assert [each.kind for each in run.pending] == ["outcome"]
    assert (run.decide(happened({"refunded": 5})).output, shop.amounts) == ({"refunded": 5}, [5])


def test_tools_can_be_stood_in_for(sayso):
    shop = Shop()
    tools = {shop.get_order: {"id": "Z9"}, "refund": lambda order_id, **rest: {"for": order_id}}
    assert sayso.run(shop.goodwill, 5, tools=tools, decisions=[approve()]).output == {"for": "Z9"}
    assert (shop.reads, shop.keys) == (0, [])


def test_each_agent_of_a_team_has_its_script(sayso):
    shop = Shop()
    boss = Agent("boss", model="openai-chat:gpt-4.1", tools=[support(shop)])
    model = {
        "boss": [call("support", input="Refund."), "Done."],
        "support": [call("refund", order_id="A1", amount=1), "Ok."],
    }
    run = sayso.run(boss, "Go.", model=model, decisions=[approve()])
    assert (run.output, [call.agent for call in run.calls], shop.amounts) == ("Done.", ["boss", "support"], [1])


def test_a_script_that_does_not_fit_fails_the_test(sayso):
    shop = Shop()
    with pytest.raises(AssertionError, match="was asked for reply 2, and has 1"):
        sayso.run(support(shop), "Go.", model=[call("get_order", order_id="A1")])
    with pytest.raises(AssertionError, match="Nothing waits for the decision 'approve'"):
        sayso.run(support(shop), "Go.", model=["Done."], decisions=[approve()])


def test_a_misspelt_stand_in_does_not_let_the_real_tool_run(sayso):
    shop = Shop()
    with pytest.raises(TypeError, match=r"`tools` names 'refnd'.* Did you mean 'refund'"):
        sayso.run(shop.goodwill, 5, tools={"refnd": {}}, decisions=[approve()])
    assert shop.amounts == []


def test_cases_are_checked_under_the_tests_policies(sayso):
    sayso.policies("policies: [{name: never, tools: [refund], then: deny}]")
    with pytest.raises(AssertionError, match="The policy 'never' denies it"):
        sayso.check(ROOT / "console/demo/cases/refund-a-chipped-mug.yaml", *evaluated.AGENTS)


def test_the_demos_cases_are_of_all_three_kinds_and_pass(sayso):
    assert len({each.case.kind for each in files.read([ROOT / "console/demo/cases"]).cases}) == 3
    for recorded in (True, False):
        sayso.check(ROOT / "console/demo/cases", *evaluated.AGENTS, recorded=recorded)
    with pytest.raises(AssertionError, match=r"goodwill\.yaml: .* no agent 'goodwill'"):
        sayso.check(ROOT / "console/demo/cases/goodwill.yaml", evaluated.AGENTS[0])


def test_a_reply_interrupts_a_turn_that_waits_and_the_script_goes_on(sayso):
    shop = Shop()
    model = [call(shop.refund, order_id="A1", amount=9), call(shop.refund, order_id="B2", amount=9)]
    run = sayso.run(support(shop), "Refund A1.", model=model).reply("No, B2.", if_waiting="interrupt")
    assert [each.args["order_id"] for each in run.pending] == ["B2"]
    assert (run.cancel().state, run.pending, shop.refunds) == ("cancelled", [], [])


def test_each_turn_brings_its_own_files(sayso):
    run = sayso.run(workflow(name="w")(lambda ctx: [each.name for each in ctx.files]), files=[picture()])
    assert (run.output, run.reply("More.", files=[pdf()]).output, run.reply("None.").output) == (
        ["photo.png"],
        ["receipt.pdf"],
        [],
    )
