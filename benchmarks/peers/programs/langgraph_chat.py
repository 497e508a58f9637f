"""LangGraph: a conversation on `PostgresSaver`, whose prompt is trimmed and whose messages are all kept."""

import secrets
import sys
import uuid

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, trim_messages
from langchain_core.messages.utils import count_tokens_approximately
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, MessagesState, StateGraph

from benchmarks.peers.programs.orders import obey


def model(state):
    *_, last = trim_messages(state["messages"], max_tokens=4000, token_counter=count_tokens_approximately)
    if last.name == "write":
        return {"messages": [AIMessage("That comes to 987654.32.")]}
    call = {"name": "write" if last.name == "read" else "read", "args": {"number": 1}, "id": uuid.uuid4().hex}
    return {"messages": [AIMessage("", tool_calls=[call])]}


def tool(state):
    [call] = state["messages"][-1].tool_calls
    return {"messages": [ToolMessage(secrets.token_urlsafe(768), name=call["name"], tool_call_id=call["id"])]}


def go_on(thread, turns):
    for _ in range(turns):
        chat.invoke({"messages": [HumanMessage("Go on.")]}, {"configurable": {"thread_id": thread}}, durability="sync")


graph = StateGraph(MessagesState).add_node(model).add_node(tool).add_edge(START, "model").add_edge("tool", "model")
graph.add_conditional_edges("model", lambda state: "tool" if state["messages"][-1].tool_calls else END)
with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    chat = graph.compile(saver)
    obey(go_on)
