import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.usage import RequestUsage

from approvals.gate import BACKENDS
from runs.control import operating
from runs.llm.providers import Model
from sayso import Agent, Budget
from tests.support.engine import Script, call, history, output
from tests.support.shop import Shop


def spending(budget):
    """Each call takes 1,000 tokens in and gives 100 out."""
    parts = [*(call("get_order", order_id=each) for each in ("A1", "B2")), TextPart("Done.")]
    script = Script(
        *[ModelResponse([part], usage=RequestUsage(input_tokens=1000, output_tokens=100)) for part in parts]
    )
    return script, Agent("support", model=script.model, tools=Shop().tools, budget=budget)


@pytest.mark.parametrize(("field", "limit"), [("tokens", 3000), ("cost", 3.0)])
def test_a_call_that_would_pass_the_budget_is_not_made(engine, monkeypatch, field, limit):
    monkeypatch.setattr(Model, "price", lambda self, tokens_in, tokens_out: (tokens_in + tokens_out) / 1000)
    script, agent = spending(Budget(**{field: limit}))
    run = engine.run(agent)
    assert (run.reason, len(script.requests), run.input_tokens, run.cost) == ("budget", 2, 2000, 2.2)
    assert script.info.model_settings["max_tokens"] == pytest.approx(800, abs=1)
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions({field: limit * 2}), BACKENDS)
    assert (output(engine.work(run)), len(script.requests)) == ("Done.", 3)


def test_a_cost_budget_on_a_model_with_no_known_price_says_so(engine):
    script, agent = spending(Budget(cost=1))
    run = engine.run(agent)
    assert (run.reason, script.requests) == ("budget", [])
    assert "price of function:scripted is not known" in history(run).stop.data["detail"]
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions({"cost": None}), BACKENDS)
    assert (engine.work(run).state, run.cost) == ("completed", None)


def test_a_known_model_has_a_price():

    client = OpenAIChatModel("gpt-4.1-mini", provider=OpenAIProvider(api_key="unused"))
    assert 0 < Model("openai:gpt-4.1-mini", client).price(1000, 100) < 0.01
