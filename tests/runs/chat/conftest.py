import pytest

from sayso import Agent, tool
from tests.support.engine import Script, call

ASK = "policies: [{name: large-refunds, then: ask, tools: [refund_order]}]"


@tool
def refund_order(amount: int):
    return {"receipt": "R-77"}


@pytest.fixture
def greeter(engine):
    """The agent `support`, which answers every message at once."""
    engine.load(Agent("support", model=Script("Hello.").model), Agent("payroll", model=Script("Paid.").model))


@pytest.fixture
def refunder(engine):
    """The agent `support`, whose first turn waits for the approval of a refund."""
    script = Script(["I will ask.", call("refund_order", amount=4711)], "That is all.")
    engine.load(Agent("support", model=script.model, tools=[refund_order]), policies=ASK)
