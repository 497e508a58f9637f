"""`Agent(stream=True)`: a streamed reply is the same reply, and its words are passed on as they come."""

from sayso import Agent
from tests.support.engine import ALLOW_ALL, output
from tests.support.providers.server import Call
from tests.support.shop import Shop


def test_a_streamed_conversation_runs(engine, provider):
    shop = Shop()
    provider.script(["One moment.", Call("refund", order_id="A1", amount=12)], "It is on its way.")
    run = engine.run(Agent("support", model=provider.model(), tools=shop.tools, stream=True), policies=ALLOW_ALL)
    assert (output(run), shop.amounts, provider.streamed) == ("It is on its way.", [12], [True, True])
