"""What the model is shown, and what is made of its answers."""

import pytest
from pydantic import BaseModel

from approvals.gate import BACKENDS
from runs.control import operating
from sayso import Agent, ToolError, tool
from tests.support.engine import ALLOW_ALL, Script, at, call, history, output
from tests.support.shop import Shop

REFUND = call("refund", order_id="A1", amount=5)


class Verdict(BaseModel):
    score: int


def test_a_failed_write_flags_the_run_whatever_the_model_says(engine):
    shop, script = Shop(), Script(REFUND, "Done, you have your money back!")
    shop.faults = [ToolError("card expired")]
    run = engine.run(Agent("support", model=script.model, tools=shop.tools), policies=ALLOW_ALL)
    [told] = script.told
    assert (told["status"], told["error"], "Do not say" in told["message"]) == ("failed", "card expired", True)
    assert (output(run), run.flags) == ("Done, you have your money back!", "write_failed")


def test_a_new_prompt_picks_up_a_waiting_run(engine):
    shop, later = Shop(), Script("Refunded.")
    run = engine.run(Agent("support", model=Script(REFUND).model, tools=shop.tools, instructions="Be brief."))
    engine.load(Agent("support", model=later.model, tools=shop.tools, instructions="Be kind."))
    engine.decide("abe", "approve")
    assert (output(engine.work(run)), shop.amounts, later.told) == ("Refunded.", [5], [{"refunded": 5}])
    assert later.requests[0][-1].instructions == "Be kind."


def test_the_model_neither_sees_the_context_nor_can_set_it(engine):
    script = Script("Hello.")
    engine.run(Agent("support", model=script.model, tools=Shop().tools), {"ask": 1}, context={"customer": "c-4711"})
    assert (script.parts[0].content, "c-4711" in repr(script.requests)) == ('{"ask": 1}', False)
    assert list(script.info.function_tools[1].parameters_json_schema["properties"]) == ["order_id", "amount", "notify"]


@pytest.mark.parametrize(
    ("kind", "answer", "expected"),
    [
        (Verdict, call("final_result", score="7"), {"score": 7}),
        (Verdict, '```json\n{"score": 7}\n```', {"score": 7}),
        (list[int], call("final_result", response=[7]), [7]),
    ],
)
def test_an_invalid_output_is_sent_back_to_be_corrected(engine, kind, answer, expected):
    script = Script(call("final_result", score="high"), answer)
    assert output(engine.run(Agent("judge", model=script.model, output=kind))) == expected
    assert "not valid" in script.parts[-1].content


def test_an_output_that_stays_invalid_fails_the_run_and_a_resume_tries_again(engine):
    script = Script("No.", "No.", "No.", call("final_result", score=1))
    run = engine.run(Agent("judge", model=script.model, output=Verdict))
    assert (run.state, len(script.requests)) == ("failed", 3)
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    assert output(engine.work(run)) == {"score": 1}


def test_an_output_given_beside_a_call_does_not_end_the_run(engine):
    shop, script = Shop(), Script([REFUND, call("final_result", score=1)], call("final_result", score=2))
    run = engine.run(Agent("judge", model=script.model, tools=shop.tools, output=Verdict), policies=ALLOW_ALL)
    assert (output(run), shop.amounts) == ({"score": 2}, [5])


def test_calls_in_a_reply_that_arrives_after_a_cancellation_never_run(engine):
    shop = Shop()
    engine.load(agent := Agent("support", model=Script(REFUND).model, tools=shop.tools), policies=ALLOW_ALL)
    run = engine.start(agent)
    with at("before:model.replied", lambda: operating.cancel(engine.cast.opal, run.id, BACKENDS)):
        engine.work()
    assert ([step.state for step in history(run).steps], shop.keys) == (["done", "cancelled"], [])


@pytest.mark.parametrize(("orders", "reads"), [(["A1"], 4), (["A1", "B2"], 6)], ids=["repeat", "cycle"])
def test_a_loop_pauses_the_run_early_and_a_note_reaches_the_model(engine, orders, reads):
    shop, script = Shop(), Script(*[call("get_order", order_id=each) for each in orders * 50])
    run = engine.run(Agent("support", model=script.model, tools=shop.tools))
    assert (run.state, run.reason, shop.reads) == ("paused", "loop", reads)
    script.replies = ["Sorry."]
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(note="Stop looking."), BACKENDS)
    assert (output(engine.work(run)), script.parts[-1].content) == (
        "Sorry.",
        "A note from an operator, opal: Stop looking.",
    )


def test_polling_whose_result_changes_is_no_loop(engine):
    percent = iter(range(100))

    @tool(effect="read")
    def status() -> int:
        return next(percent)

    script = Script(*[call("status")] * 15, "Ready.")
    assert output(engine.run(Agent("watcher", model=script.model, tools=[status]))) == "Ready."
