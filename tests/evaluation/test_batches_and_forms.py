"""Batches, typed questions and replaced calls in unit tests, cases, exported runs and drills."""

from decimal import Decimal
from pathlib import Path

import pydantic

from evaluation import export
from evaluation.cases import files
from evaluation.drills.drilling import Drill
from evaluation.drills.faults import FaultKind
from evaluation.trials.stage import open_stage
from evaluation.trials.standins import RecordedCatalog
from sayso import workflow
from sayso.testing import answer, approve, edit, reject, sandbox
from tests.support.post import Post, decide, resume


class Offer(pydantic.BaseModel):
    amount: Decimal = pydantic.Field(gt=0)


@workflow
def haggle(ctx):
    return [str(ctx.ask("How much?", answer=Offer).amount), ctx.ask("How many?", answer=int | None), ctx.ask("Code?")]


def test_a_unit_test_decides_each_call_of_a_batch():
    with sandbox() as sayso:
        run = sayso.run(Post().mailing(*"abc"))
        assert [each.args["to"] for each in run.pending] == [*"abc"]
        assert run.decide(approve(), reject(), edit(to="z")).output == ["sent to a", "Rejected", "sent to z"]


def test_a_unit_test_answers_with_a_value_and_sees_what_a_validator_refuses():
    with sandbox() as sayso:
        run = sayso.run(haggle, decisions=[answer({"amount": "-1"})])
        assert list(run.pending[0].problems) == ["amount"]
        assert run.decide(answer(Offer(amount="2.50")), answer(None), answer("7")).output == ["2.50", None, "7"]


def test_a_case_answers_with_values(play):
    case = """
        agent: haggle
        input: Go.
        decisions:
          - {tool: ask_person, decision: answer, answer: {amount: "2.50"}}
          - {tool: ask_person, decision: answer, answer: null}
          - {tool: ask_person, decision: answer, answer: 7}
    """
    assert (play(case, haggle).problems, play.trial.trace.output) == ([], ["2.50", None, "7"])
    assert "type refuses the case's answer: amount" in play(case.replace("2.50", "-1"), haggle).problems[0]


def test_a_run_with_typed_answers_passes_its_own_case(engine, play):
    run = engine.run(haggle)
    for given in ({"amount": "-1"}, {"amount": "2.50"}, None, "7"):
        engine.decide("ada", "answer", answer=given)
        engine.work(run)
    assert play(files.dump(export.case_of(run)), haggle).problems == []


def test_a_batch_with_a_replaced_call_passes_its_own_case(engine, play):
    post = Post()
    run = engine.run(post.mailing(*"abc"))
    decide(engine, "approve", "a")
    engine.load(agent := post.mailing(*"xbc"))
    resume(engine, engine.work(run), afresh=True)
    decide(engine, "approve")
    assert play(files.dump(export.case_of(engine.work(run))), agent).problems == []
    assert play.trial.trace.output == ["sent to x", "sent to b", "sent to c"]


def test_a_drill_crashes_at_each_call_of_a_batch():
    [filed] = files.parse("{agent: mailing, input: Go., results: [{tool: send, result: sent}]}", Path("case.yaml"))
    with open_stage(RecordedCatalog([Post().mailing(*"ab")])) as stage:
        drill = Drill(stage, filed.case, [FaultKind.CRASH])
        played = [drill.play(each) for each in drill.faults]
    assert {each.fault[:15] for each in played} == {"crash at step 1", "crash at step 2"}
    assert all(each.struck and each.finished and not (each.repeated or each.unauthorised) for each in played)


def test_a_drill_takes_typed_questions_through_its_faults():
    answers = ", ".join(f"{{tool: ask_person, decision: answer, answer: {each}}}" for each in ("{amount: 2}", 3, "x"))
    [filed] = files.parse(f"{{agent: haggle, input: Go., decisions: [{answers}]}}", Path("case.yaml"))
    with open_stage(RecordedCatalog([haggle])) as stage:
        drill = Drill(stage, filed.case, list(FaultKind))
        played = [drill.play(each) for each in drill.faults]
    assert {each.fault[:15] for each in played} == {f"crash at step {step}" for step in (1, 2, 3)}
    assert all(each.is_uneventful for each in played)  # Nobody is asked twice.
