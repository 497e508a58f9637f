from functools import partial

import pytest

from approvals.gate import BACKENDS
from runs.control import operating
from runs.models import Run
from runs.starting import RunRequest, start
from sayso import Agent, workflow
from sayso.exceptions import Conflict, Forbidden, Invalid
from tests.support.engine import Script, call, events, history, together
from tests.support.shop import Shop

REFUND = call("refund", order_id="A1", amount=5)


@pytest.mark.both_databases
def test_one_idempotency_key_gives_one_run_even_at_the_same_moment(engine):
    engine.load(Shop().goodwill)
    runs = together(*[partial(start, engine.cast.rae, RunRequest("goodwill", 5), idempotency_key="k")] * 4)
    assert {run.id for run in runs} == {Run.objects.get().id}
    with pytest.raises(Conflict, match="different request"):
        start(engine.cast.rae, RunRequest("goodwill", 6), idempotency_key="k")
    assert start(engine.cast.max, RunRequest("goodwill", 5), idempotency_key="k").id != runs[0].id


@pytest.mark.parametrize(
    ("request_", "advice"),
    [
        (RunRequest("godwill", 1), "Did you mean 'goodwill'"),
        (RunRequest("goodwill", float("nan")), "not a finite number"),
        (RunRequest("goodwill", 1, labels={"a": "\x00"}), "labels.a"),
        (RunRequest("goodwill", 1, budget={"step": 1}), "Did you mean 'steps'"),
        (RunRequest("goodwill", 1, budget={"steps": None}), "whole number"),
        (RunRequest("goodwill", 1, continues="nothing"), "no such run"),
        (RunRequest("chat", " "), "is empty"),
    ],
)
def test_a_bad_request_starts_nothing(engine, request_, advice):
    engine.load(Shop().goodwill, Agent("chat", model=Script("Hi.").model))
    with pytest.raises(Invalid, match=advice):
        start(engine.cast.rae, request_)
    with pytest.raises(Forbidden):
        start(engine.cast.abe, request_)
    assert not Run.objects.exists()


@pytest.mark.both_databases
def test_a_continuation_waits_its_turn_and_has_the_history_without_storing_it(engine):
    script = Script(REFUND, "Refunded.", "You are welcome.")
    agent = Agent("support", model=script.model, tools=Shop().tools)
    first = engine.run(agent, "Refund me.", context={"customer": 7}, budget={"steps": 3})
    second = engine.run(agent, "Thanks.", continues=first.id)
    assert (second.reason, len(script.requests)) == ("turn", 1)
    engine.decide("abe", "approve")
    assert (engine.work(second).state, second.steps, history(second).context) == ("completed", 1, {"customer": 7})
    said = [getattr(part, "content", "the call") for part in script.parts]
    assert said == ["Refund me.", "the call", '{"refunded": 5.0}', "Refunded.", "Thanks."]
    assert "Refund" not in repr(events(second))
    with pytest.raises(Invalid, match="that run's context"):
        engine.start(agent, continues=second.id, context={"customer": 8})


def test_continuing_a_cancelled_run_tells_the_model_that_its_call_did_not_run(engine):
    script = Script(REFUND, "Sorry.")
    agent = Agent("support", model=script.model, tools=Shop().tools)
    first = engine.run(agent)
    operating.cancel(engine.cast.opal, first.id, BACKENDS)
    assert (engine.run(agent, continues=first.id).state, script.told[0]["status"]) == ("completed", "not_run")


def test_nobody_continues_a_run_that_they_may_not_see(engine):
    echo = workflow(name="echo")(lambda ctx, input: input)
    with pytest.raises(Invalid, match="not yours"):
        engine.start(echo, continues=engine.run(echo, by="max").id)
