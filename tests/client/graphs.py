"""A LangChain agent with a scripted model. As a program, it is killed just after its tool's effect."""

import os
import signal
import sqlite3
import sys
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from sayso_client import Client
from sayso_client.langgraph import SaysoMiddleware

HELLO = {"messages": [("user", "It arrived dented.")]}


class Scripted(BaseChatModel):
    """Asks for these refunds whenever a user has spoken."""

    amounts: list
    order_id: str = "1001"
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options):
        calls = [
            {"name": "refund", "args": {"order_id": self.order_id, "amount": n}, "id": f"c{n}"} for n in self.amounts
        ]
        reply = AIMessage("Done.") if messages[-1].type == "tool" else AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def config(thread="ticket-9"):
    return {"configurable": {"thread_id": thread}}


def durable(folder, die=None):
    def die_at(point):
        if die == point:
            os.kill(os.getpid(), signal.SIGKILL)

    def refund(order_id: str, amount: float) -> str:
        """Refund part or all of an order."""
        with (folder / "ledger").open("a") as ledger:
            ledger.write(f"{amount:g}\n")
        die_at("before-the-report")
        return "Refunded"

    @wrap_tool_call
    def outer(request, handler):
        reply = handler(request)
        die_at("before-the-checkpoint")
        return reply

    saver = SqliteSaver(sqlite3.connect(folder / "graph.db", check_same_thread=False))
    middleware = [outer, SaysoMiddleware(Client(agent="support"))]
    return create_agent(Scripted(amounts=[30]), [refund], middleware=middleware, checkpointer=saver)


if __name__ == "__main__":
    for point in sys.argv[2:]:
        if (child := os.fork()) == 0:
            durable(Path(sys.argv[1]), point).invoke(HELLO, config(point), durability="sync")
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
