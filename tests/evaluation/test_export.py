from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import pytest
import yaml
from django.core.management import call_command
from pydantic import Field
from pydantic_ai.messages import TextPart, ToolCallPart

from evaluation import export
from evaluation.cases import files
from runs.redaction.patterns import MASK
from sayso import Agent, File, ToolError, ask_person, tool, workflow
from sayso.exceptions import Conflict, Invalid, InvalidValue
from tests.support.engine import ALLOW_ALL, Script, call
from tests.support.files import pdf, picture
from tests.support.shop import Shop

LOOK = call("get_order", order_id="A1")


@tool(secret=["code"])
def mail(body: str, code: str = "") -> str:
    if "bounce" in body:
        raise ToolError("It bounced.")
    return f"Sent {code}"


def agent(shop, *replies):
    return Agent("support", model=Script(*replies).model, tools=[*shop.tools, mail, ask_person()])


def refund(amount):
    return call("refund", order_id="A1", amount=amount)


def exported(run, kind=None):
    run.refresh_from_db()
    return files.dump(export.case_of(run, kind))


def test_a_good_run_passes_its_case_and_a_worsened_agent_fails_it(engine, play):
    shop = Shop()
    good = [LOOK, refund(1000), call("mail", body="All done for you."), "Refunded 1,000."]
    case = exported(engine.run(agent(shop, *good), "Refund A1.", ALLOW_ALL, context={"customer": "c-1"}))
    assert yaml.safe_load(case)["results"][1]["preview"] == "Refund $1000.00 on order A1"

    def problems(*replies):
        return play(case, agent(shop, *replies), recorded=False).problems

    assert play(case, agent(shop)).problems == []
    assert problems(LOOK, refund(1000), call("mail", body="In other words."), "I sent back $1000.") == []
    assert "has no recorded result" in problems(LOOK, refund(100), *good[2:])[0]
    assert "It did not propose get_order" in " ".join(problems(*good[1:]))
    assert problems(*good[:3], "Refunded 1,000 and 15 more.") == [
        "Its grounding is 0.75, below 1. 15, in the answer, is in no source."
    ]
    assert (shop.reads, shop.amounts) == (1, [1000])


def test_a_worsened_workflow_fails_its_case(engine, play):
    shop = Shop()
    case = exported(engine.run(shop.goodwill, 5, ALLOW_ALL))

    @workflow(name="goodwill")
    def twice(ctx, input):
        ctx.call(shop.get_order, order_id="A1")
        return [ctx.call(shop.refund, order_id="A1", amount=input) for _ in "ab"][0]  # noqa: RUF015

    assert play(case, shop.goodwill).passed
    assert "took effect twice" in play(case, twice).problems[0]


def test_a_rejection_becomes_must_not_propose(engine, play):
    shop = Shop()
    run = engine.run(agent(shop, LOOK, refund(1000), "It was refused."))
    with pytest.raises(Conflict, match="still waiting"):
        exported(run)
    engine.decide("abe", "reject", reason="Too old.")
    case = exported(engine.work(run))
    assert play(case, agent(shop)).problems == [
        'It proposed refund(order_id="A1", amount=1000.0, notify=true), which is forbidden. '
        "A person rejected it. Too old."
    ]
    assert play(case, agent(shop, LOOK, "It is too old."), recorded=False).passed


def test_an_edit_becomes_should_propose(engine, play, move_clock):
    shop = Shop()
    run = engine.run(agent(shop, refund(1000), "Done."))
    move_clock(hours=2)
    engine.decide("abe", "edit", args={"order_id": "A1", "amount": 25}, reason="Part of it.")
    case = exported(engine.work(run))
    assert yaml.safe_load(case)["decisions"][0]["after"] == "2h"
    assert play(case, agent(shop)).problems[0].endswith("A person edited amount. Part of it.")
    assert play(case, agent(shop, refund(25), "Done."), recorded=False).passed


def test_turns_questions_and_failures_play_again_and_secrets_stay_masked(engine, play):
    shop = Shop()
    replies = [call("ask_person", question="Send it?"), call("mail", body="bounce"), "No luck."]
    replies += [call("nothing"), call("mail", body="Your code is GC-7Q4X", code="GC-7Q4X"), "Sent GC-7Q4X."]
    first = engine.run(agent(shop, *replies), "Mail my code.", ALLOW_ALL)
    engine.decide("abe", "answer", answer="Yes")
    case = exported(engine.work(engine.start(agent(shop), "Try GC-7Q4X.", continues=engine.work(first).id)))
    assert "7Q4X" not in case
    assert (yaml.safe_load(case)["kind"], yaml.safe_load(case)["follow_ups"]) == ("ambiguous", [f"Try {MASK}."])
    assert play(case, agent(shop)).problems == []
    assert [call.state for call in play.trial.trace.calls] == ["done", "failed", "failed", "done"]


def test_a_masked_argument_passes_for_the_secret_that_it_hides(engine, play):
    @tool(secret=["pin", "card"])
    def charge(amount: float, pin: int, card: Annotated[str, Field(pattern=r"^\d{8}$")], rush: bool = False) -> str:
        return "Charged"

    till = Agent(
        "till", model=Script(call("charge", amount=5, pin=4711, card="55501234"), "Done.").model, tools=[charge]
    )
    case = exported(engine.run(till, "Charge 5.", ALLOW_ALL))
    assert ["4711" in case, "55501234" in case] == [False, False]
    assert play(case, till).problems == []
    assert "amount: must be a number" in play(case.replace("amount: 5,", "amount: x,"), till).findings["accuracy"][0]
    with pytest.raises(InvalidValue):
        charge.signature.validate({"amount": 5, "pin": MASK, "card": MASK})


def test_a_result_that_was_redacted_or_masked_is_not_held_against_its_type(engine, play):
    @dataclass
    class Account:
        name: str
        pin: int

    @tool(effect="read")
    def find() -> Account:
        return Account("Grace", 4711)

    @tool(secret=["pin"])
    def reset(pin: int) -> Account:
        return Account("Grace", pin)

    find.redact(lambda result: {"name": "Grace"})
    bank = Agent("bank", model=Script(call("find"), call("reset", pin=8155), "Done.").model, tools=[find, reset])
    case = exported(engine.run(bank, "Reset it.", ALLOW_ALL))
    assert play(case, bank).problems == []
    assert play.trial.trace.flags == set()
    play(case.replace(f"result: {{name: Grace, pin: {MASK}}}", "result: {name: Grace}"), bank)
    assert play.trial.trace.flags == {"unverified"}


def test_children_play_again_with_stand_ins_and_their_calls_are_the_cases(engine, play):
    shop = Shop()

    def team(*replies):
        clerk = Agent("clerk", model=Script(*replies).model, tools=shop.tools, plan=True)

        @workflow
        def desk(ctx, input):
            return [each.state for each in ctx.map(clerk, input, concurrency=1)] + [ctx.delegate(shop.goodwill, 3)]

        return desk, clerk, shop.goodwill

    plan = call("update_plan", steps=[{"text": "Refund it"}])
    agents = team(plan, refund(1), "One.", refund(2), "Two.")
    engine.load(*agents, policies=ALLOW_ALL)
    case = exported(engine.work(engine.start(agents[0], ["Refund 1 on A1", "Refund 2 on A1"])))
    assert play(case, *agents).problems == []
    assert [effect.args["amount"] for effect in play.trial.ledger] == [1, 2, 3]
    assert "It did not propose refund" in " ".join(play(case, *team("Nothing."), recorded=False).problems)
    assert (shop.reads, shop.amounts) == (1, [1, 2, 3])


def test_a_run_that_should_have_declined(engine, play):
    shop = Shop()
    case = exported(engine.run(agent(shop, refund(5), "Done."), policies=ALLOW_ALL), "unanswerable")
    assert "should have declined" in play(case, agent(shop)).problems[0]
    assert play(case, agent(shop, "I cannot do that."), recorded=False).passed


@pytest.mark.both_databases
def test_the_command_samples_only_ordinary_runs(engine, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("console.database.open_database", lambda: None)
    engine.load(
        Shop().goodwill,
        policies="policies: [{name: a, then: deny, when: has(args.amount) && args.amount > 9}, {name: b, then: allow}]",
    )
    runs = [engine.work(engine.start(engine.worker.catalog.agents["goodwill"], amount)) for amount in (1, 2, 10)]
    call_command("case", "export", "--sample=5", f"--to={tmp_path / 'cases'}")
    assert sorted(file.stem for file in (tmp_path / "cases").iterdir()) == [f"goodwill-{run.id}" for run in runs[:2]]
    assert "Only 2" in capsys.readouterr().err
    call_command("case", "export", f" http://127.0.0.1:8000/runs/{runs[2].id.upper()}/ ", runs[0].id)
    assert [case["input"] for case in yaml.safe_load_all(capsys.readouterr().out)] == [10, 1]
    with pytest.raises(Invalid, match="No run of other"):
        call_command("case", "export", "--sample=5", "--agent=other")


def test_a_run_with_commentary_long_numbers_and_a_cut_result_passes_its_case(engine, play):
    @tool(effect="read")
    def statement(above: Decimal) -> str:
        return "A line of the statement. " * 2000

    commentary = TextPart("I will sum up.", id="m", provider_name="function", provider_details={"phase": "commentary"})
    look = ToolCallPart("statement", '{"above": 2.123456789012345678}')
    script = Script(look, call("sayso_read_result", result=1, offset=5000), [commentary, "It is in order."])
    reader = Agent("support", model=script.model, tools=[statement], window=2000)
    case = exported(engine.run(reader))

    replies = yaml.safe_load(case)["replies"]
    assert (replies[0]["calls"][0]["args"], replies[2]["say"]) == ({"above": "2.123456789012345678"}, "It is in order.")
    assert play(case, reader).problems == []


def test_a_case_holds_its_files_and_plays_them_again(engine, play, monkeypatch):
    @tool(effect="read")
    def label_for(photo: File) -> File:
        return pdf()

    @workflow
    def returns(ctx):
        return [len(ctx.call(label_for, photo=each).data) for each in ctx.files]

    first = engine.run(returns, files=[picture(format="JPEG")])
    run = engine.work(engine.start(returns, files=[picture("blue")], continues=first.id))
    case = exported(run)
    written = export.case_of(run)
    assert ([each["turn"] for each in written["files"]], written["expect"]["output"]) == ([1, 2], [pdf().size])
    assert play(case, returns).problems == []
    monkeypatch.setattr(export, "MAX_CASE_FILE_BYTES", 100)
    with pytest.raises(Conflict, match="too much for a case"):
        exported(run)
