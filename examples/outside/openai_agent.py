"""An agent of the OpenAI Agents SDK, interrupted while a person decides. Needs sayso-client[openai-agents]."""

import asyncio
import uuid

from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call
from sayso_client import Client
from sayso_client.openai_agents import SaysoTools


@function_tool
def refund(order_id: str, amount: float) -> str:
    """Refund part or all of an order."""
    return f"Refunded ${amount:.2f}"


# This stands in for your model.
model = ScriptedModel(
    [[function_call("refund", {"order_id": "1001", "amount": 30}, call_id="call-1")], [assistant_message("Done.")]]
)
client = Client(agent="openai-support")
sayso = SaysoTools(client, wait=0)
agent = Agent("Support", model=model, tools=sayso.guard([refund]))


async def main() -> None:
    config = RunConfig(tracing_disabled=True)
    with client.thread(uuid.uuid4().hex):
        result = await Runner.run(agent, "My kettle arrived dented.", run_config=config)
        while result.interruptions:
            print("Interrupted. Decide in Sayso's queue.")
            state = result.to_state()
            await sayso.decide(state)
            result = await Runner.run(agent, state, run_config=config)
    print(model.calls[-1].input[-1]["output"])


asyncio.run(main())
