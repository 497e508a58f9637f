"""LangGraph: a model's node and the prebuilt `ToolNode`, which runs a reply's calls on a pool of threads."""

import uuid

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from benchmarks.peers.programs import slow_reads


def model(state):
    request, *rest = state["messages"]
    asked = slow_reads.next_calls(request.content, [each.content for each in rest if each.type == "tool"])
    calls = [{"name": "look_up", "args": args, "id": f"call-{args['number']}"} for args in asked]
    return {"messages": [AIMessage("" if calls else "Done.", tool_calls=calls)]}


reader = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([slow_reads.look_up]))
reader.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")


def take_turn(saver, milliseconds):
    # Its pool has by default four threads more than there are cores, which on two is too few for these reads.
    config = {"configurable": {"thread_id": uuid.uuid4().hex[:20]}, "max_concurrency": slow_reads.READS}
    ended = reader.compile(saver).invoke({"messages": [("user", str(milliseconds))]}, config, durability="sync")
    assert ended["messages"][-1].content == "Done."
