"""A LangChain agent whose graph is suspended while a person decides. Needs sayso-client[langgraph]."""

import uuid

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.memory import InMemorySaver
from sayso_client import Client
from sayso_client.langgraph import SaysoMiddleware


def refund(order_id: str, amount: float) -> str:
    """Refund part or all of an order."""
    return f"Refunded ${amount:.2f}"


class Scripted(BaseChatModel):
    """Stands in for your model: it asks for a refund, and repeats what it is told."""

    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        call = {"name": "refund", "args": {"order_id": "1001", "amount": 30}, "id": "call-1"}
        reply = AIMessage(messages[-1].text) if messages[-1].type == "tool" else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


client = Client(agent="langgraph-support")
agent = create_agent(Scripted(), [refund], middleware=[SaysoMiddleware(client)], checkpointer=InMemorySaver())

config = {"configurable": {"thread_id": uuid.uuid4().hex}}
state = agent.invoke({"messages": [("user", "My kettle arrived dented.")]}, config, durability="sync")
while waiting := state.get("__interrupt__"):
    print("Decide at", waiting[0].value["url"])
    client.wait(waiting[0].value["sayso_action"])
    state = agent.invoke(None, config, durability="sync")
print(state["messages"][-1].text)
