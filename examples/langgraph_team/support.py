"""The team's own graph, with its tools behind Sayso. It exits while a person decides, and a later run goes on."""

import argparse
import sys

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from sayso_client import Client, Preview, SaysoError, Traits
from sayso_client.langgraph import SaysoMiddleware
from shop import model, paid_for, tools


def show_refund(order_id: str, amount: float) -> Preview:
    paid = paid_for(order_id)
    changes = {"Paid": (f"${paid:.2f}", f"${paid - amount:.2f}")}
    return Preview(f"Refund ${amount:.2f} on order {order_id}", changes=changes, basis=paid)


def build(client: Client) -> StateGraph:
    sayso = SaysoMiddleware(client, {"get_order": "read", "refund": Traits(preview=show_refund)})
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode(tools, wrap_tool_call=sayso.wrap_tool_call))  # The one line that changed.
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph


def take_turn(ticket: str, message: str | None) -> str:
    config = {"configurable": {"thread_id": ticket}}
    client = Client(agent="shop-support")  # Reads SAYSO_URL and SAYSO_TOKEN.
    with SqliteSaver.from_conn_string("checkpoints.sqlite") as saver, client.thread(ticket) as thread:
        agent = build(client).compile(checkpointer=saver)
        before = agent.get_state(config)
        if message and before.next:  # LangGraph would drop the waiting call, and its approval would then run nothing.
            sys.exit(f"{ticket} is not finished. Go on with it first, by giving no message.")
        if not message and not before.values:
            sys.exit(f"{ticket} is new, and needs a message.")
        state = agent.invoke({"messages": [("user", message)]} if message else None, config, durability="sync")
    if waiting := state.get("__interrupt__"):
        return "\n".join(f"Waiting for a person: {each.value['url']}" for each in waiting)
    answer = state["messages"][-1].text
    client.finish(thread, answer)  # Or the console would show the run as waiting for another hour.
    return answer


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ticket", help="names the conversation, in LangGraph and in Sayso")
    parser.add_argument("message", nargs="?", help="leave it out to go on after a decision")
    try:
        print(take_turn(**vars(parser.parse_args())))
    except (SaysoError, ValueError) as error:
        sys.exit(str(error))
