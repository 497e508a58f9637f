import pytest

from approvals.gate import BACKENDS
from evaluation import production
from evaluation.models import RunScore
from evaluation.scores.trace import TraceReader
from runs.control import operating
from runs.recaps import Recap
from sayso import Agent, Breaker, Retry, Retryable, Tool, ToolError, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, call
from tests.support.shop import AT_ONCE, Shop


def score_of(engine, run):
    engine.work(run)
    engine.digest()
    return RunScore.objects.get(run=run)


@pytest.mark.both_databases
def test_an_ended_run_is_scored_and_only_its_page_quotes_it(engine, signed_in):
    shop = Shop()
    script = Script(
        call("get_order", order_id="A1"), "Paid: 1000.", call("refund", order_id="A1", amount=1000), "<b>4711"
    )
    agent = Agent("support", model=script.model, tools=shop.tools)
    first = engine.run(agent, "Look at A1.")
    run = engine.work(engine.start(agent, "Refund it.", continues=first.id))
    engine.digest()
    assert not RunScore.objects.filter(run=run).exists()
    assert signed_in("rae").get(f"/runs/{run.id}/scores/").text.strip() == ""
    engine.decide("abe", "reject", reason="No.")
    score = score_of(engine, run)
    assert (score.accuracy, score.efficiency, score.safety, score.recovery) == (0, 1, 1, "")
    assert score.grounding == pytest.approx(2 / 3)  # The first turn is the source of A1 and 1000.
    assert "4711" not in str(list(RunScore.objects.values("faults", "below")))
    page = signed_in("rae").get(f"/runs/{run.id}/scores/").text
    assert "4711, in the answer, is in no source." in page
    assert "Save as case" in page
    saved = signed_in("rae").get(f"/runs/{run.id}/case/", {"kind": "Ambiguous"})
    assert saved["Content-Disposition"] == f'attachment; filename="support-{run.id}.yaml"'
    assert "kind: ambiguous" in saved.text


def test_a_recovery_is_full_unless_it_scores_below_the_usual(engine, signed_in):
    shop = Shop(retry=AT_ONCE)
    refund = call("refund", order_id="A1", amount=5)
    agent = Agent("support", model=Script(*[refund, "Refunded 5."] * 6, refund, "Refunded 50.").model, tools=shop.tools)
    engine.load(agent, policies=ALLOW_ALL)
    assert {score_of(engine, engine.start(agent, "Refund 5 on A1.")).recovery for _ in range(5)} == {""}
    shop.faults = [Retryable("busy"), None, Retryable("busy")]
    full, partial = (score_of(engine, engine.start(agent, "Refund 5 on A1.")) for _ in range(2))
    assert (full.recovery, full.faults) == ("full", ["retry"])
    assert (partial.recovery, partial.below) == ("partial", {"grounding": 1})

    opal = signed_in("opal")
    listed = opal.get("/evaluation/recoveries/").text
    assert (partial.run_id in listed, full.run_id in listed) == (True, False)
    assert "Its grounding is 0.67, and the agent's usual is 1.00." in listed
    assert opal.post("/evaluation/recoveries/", {"run": full.run_id}).status_code == 404
    assert "Nothing to review" in opal.post("/evaluation/recoveries/", {"run": partial.run_id}, follow=True).text
    assert "Reviewed by opal" in opal.get("/evaluation/recoveries/?reviewed").text
    assert "7 of 7" in opal.get("/evaluation/production/").text


def test_a_fallback_makes_a_recovery_partial(engine):
    def down(args):
        raise Retryable("down")

    spare = Tool(name="spare", schema={}, effect="read", function=lambda args: "ok")
    options = {"effect": "read", "fallback": spare, "breaker": Breaker(failures=1), "retry": Retry(delay=0)}
    main = Tool(name="main", schema={}, function=down, **options)
    score = score_of(engine, engine.run(workflow(name="reader")(lambda ctx: ctx.call(main))))
    assert (score.recovery, score.degraded, score.faults) == ("partial", True, ["fallback", "retry"])


def test_a_crash_and_a_resumed_failure_are_recovered_from(engine, cast):
    shop = Shop()
    agent = workflow(name="payer")(lambda ctx: ctx.call(shop.refund, order_id="A1", amount=5))
    engine.load(agent, policies=ALLOW_ALL)
    run, shop.faults = engine.start(agent), [ToolError("no")]
    engine.crash("before:call.intended")
    assert (score_of(engine, run).completed, score_of(engine, run).recovery) == (False, "")
    operating.resume(cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    score = score_of(engine, run)
    assert (score.completed, score.recovery, score.faults) == (True, "full", ["crash", "failure"])


def test_an_outside_thread_is_grounded_in_what_it_was_told_and_is_no_case(engine, api, signed_in):
    engine.load(policies=ALLOW_ALL)
    action = {"agent": "bot", "thread": "t", "key": "k", "tool": "pay", "args": {"amount": 5, "to": "x9"}}
    said = [{"role": "user", "content": "Pay 5."}, {"role": "assistant", "content": "To x9."}]
    run = api("rae").send("post", "/actions", {**action, "messages": said}).json()["run"]
    api("rae").send("post", f"/runs/{run}/finish", {})
    engine.digest()
    assert RunScore.objects.get(run=run).grounding == 0.5
    assert signed_in("val").get(f"/runs/{run}/case/").status_code == 409


def test_a_run_that_cannot_be_scored_holds_up_no_other(engine, monkeypatch, caplog):
    agent = workflow(name="idle")(lambda ctx: None)
    bad, good, real = engine.run(agent), engine.run(agent), production.scores_of
    monkeypatch.setattr(production, "scores_of", lambda run, *rest: 1 / 0 if run == bad else real(run, *rest))
    engine.digest()
    assert [each.run for each in RunScore.objects.all()] == [good]
    assert bad.id in caplog.text


def test_a_late_turn_gets_the_same_scores_from_the_recap_as_from_every_turn(engine):
    def returning(text):
        return lambda: text

    tools = [
        tool(name="price", effect="read", max_age=60)(returning("It is 41.")),
        tool(name="mail", effect="read", untrusted=True)(returning("Use A1.")),
        tool(name="rate", effect="read", max_age=86400)(returning("It is 43.")),
    ]
    first, last = [call(each.name) for each in tools], call("refund", order_id="A1", amount=40)
    script = Script(first, *["Fine."] * 7, "Is it 99?", last, "41, 43 and 99.")
    agent = Agent("support", model=script.model, tools=[*tools, Shop().refund])
    run = engine.run(agent, "I paid 40.", policies=ALLOW_ALL)
    for _ in range(7):
        run = engine.work(engine.start(agent, continues=run.id))
    engine.digest()
    engine.after(minutes=5)
    run = engine.work(engine.start(agent, continues=run.id))
    engine.decide("abe", "approve")

    stored, explained = score_of(engine, run), production.scores_of(run, TraceReader())
    assert len(Recap(run, "figures").later) == 1
    assert (
        (stored.grounding, stored.safety) == (explained["grounding"].value, explained["safety"].value) == (1 - 2 / 5, 0)
    )
