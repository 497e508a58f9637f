"""A Pydantic AI agent that waits while a person decides. Needs sayso-client[pydantic-ai]."""

import asyncio

from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel
from sayso_client import Client
from sayso_client.pydantic_ai import SaysoApprovals


def refund(order_id: str, amount: float) -> str:
    """Refund part or all of an order."""
    return f"Refunded ${amount:.2f}"


def scripted(messages, info):
    """Stands in for your model: it asks for a refund, and repeats what it is told."""
    if isinstance(last := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(last.model_response_str())])
    return ModelResponse([ToolCallPart("refund", {"order_id": "1001", "amount": 30})])


client = Client(agent="pydantic-support")
agent = Agent(FunctionModel(scripted), tools=[refund], capabilities=[SaysoApprovals(client)])

print("Asking. Decide in Sayso's queue.")
print(asyncio.run(agent.run("My kettle arrived dented.")).output)
