import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.usage import RequestUsage

from runs.llm.providers import Model
from sayso import Agent, Budget
from tests.support.engine import Script, call
from tests.support.shop import AT_ONCE, Shop


@pytest.fixture
def shop():
    return Shop(retry=AT_ONCE)


@pytest.fixture
def support(shop, monkeypatch):
    """Reads an order, refunds, and answers. Each of its three model calls takes 1,100 tokens and $0.011."""
    monkeypatch.setattr(Model, "price", lambda self, tokens_in, tokens_out: (tokens_in + tokens_out) / 100_000)
    parts = [call("get_order", order_id="A1"), call("refund", order_id="A1", amount=5), TextPart("Done.")]
    usage = RequestUsage(input_tokens=1000, output_tokens=100)
    script = Script(*[ModelResponse([part], usage=usage) for part in parts])
    return Agent("support", model=script.model, instructions="Be kind.", tools=shop.tools, budget=Budget(steps=6))
