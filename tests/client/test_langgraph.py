"""The adapter in real LangChain agents and LangGraph graphs."""

import asyncio
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from sayso_client import SaysoError
from sayso_client.langgraph import SaysoMiddleware, in_node

from approvals.sweeper import process_deadlines
from tests.client.graphs import HELLO, Scripted, config, durable
from tests.support.engine import ALLOW_ALL


def agent(client, refund, *amounts):
    middleware = [SaysoMiddleware(client)]
    return create_agent(Scripted(amounts=amounts), [refund], middleware=middleware, checkpointer=InMemorySaver())


def graph(node):
    return StateGraph(MessagesState).add_node("only", node).add_edge(START, "only").compile(InMemorySaver())


def told(state):
    return {each.tool_call_id: (each.status, each.text) for each in state["messages"] if each.type == "tool"}


@pytest.mark.parametrize("is_async", [False, True])
def test_three_calls_suspend_the_graph_and_each_meets_its_own_fate(client, desk, refund, ledger, is_async):
    support = agent(client, refund, 10, 20, 30)
    invoke = (lambda *given: asyncio.run(support.ainvoke(*given))) if is_async else support.invoke
    waiting = invoke(HELLO, config())["__interrupt__"]
    assert [client.wait(each.value["sayso_action"], 0).state for each in waiting] == ["pending"] * 3
    assert len(invoke(Command(resume={each.id: "approve" for each in waiting}), config())["__interrupt__"]) == 3
    assert (ledger, desk.heard()) == ([], ["It arrived dented."])

    desk.three_fates()
    results = told(invoke(None, config()))
    assert (sorted(ledger), results["c10"]) == ([2, 10], ("success", "Refunded 10"))
    assert results["c20"][1].startswith("Refunded 2\n\nA person edited")
    assert results["c30"][0] == "error"
    assert "Too generous" in results["c30"][1]


def test_a_repeated_call_id_in_a_later_turn_is_a_new_call(client, engine, refund, ledger):
    engine.set_policies(ALLOW_ALL)
    support = agent(client, refund, "10")
    for _ in range(2):
        support.invoke(HELLO, config())
    assert ledger == [10, 10]


def test_a_model_is_told_of_arguments_that_do_not_fit(client, refund):
    status, text = told(agent(client, refund, "many").invoke(HELLO, config()))["cmany"]
    assert (status, "not valid" in text, "amount" in text) == ("error", True, True)


def test_an_error_that_a_tool_node_swallows_is_still_unknown(client, desk, refund):
    desk.engine.set_policies(ALLOW_ALL)
    node = ToolNode([refund], handle_tool_errors=True, wrap_tool_call=SaysoMiddleware(client).wrap_tool_call)
    call = {"name": "refund", "args": {"order_id": "broken", "amount": 5}, "id": "c"}
    assert told(graph(node).invoke({"messages": [AIMessage("", tool_calls=[call])]}, config()))["c"][0] == "error"
    assert desk.waiting()[0].approval.kind == "outcome"


def test_a_node_that_runs_again_does_not_repeat_its_earlier_write(client, desk, refund, ledger):
    guarded = client.guard(wait=0)(refund)

    def node(state):
        with in_node(client):
            return {"messages": [guarded("1001", 5), guarded("1001", 5)]}

    twice = graph(node)
    state = twice.invoke(HELLO, config())
    for done in ([], [5]):
        assert (ledger, len(state["__interrupt__"])) == (done, 1)
        desk.decide("approve")
        state = twice.invoke(None, config())
    assert (ledger, [each.text for each in state["messages"][1:]]) == ([5, 5], ["Refunded 5"] * 2)


def test_a_process_killed_after_the_effect_does_not_repeat_it(client, desk, tmp_path, move_clock):
    desk.engine.set_policies(ALLOW_ALL)
    command = [sys.executable, "-m", "tests.client.graphs", tmp_path, "before-the-checkpoint", "before-the-report"]
    assert subprocess.check_output(command, text=True).split() == ["-9", "-9"]
    resumed = durable(tmp_path)

    assert told(resumed.invoke(None, config("before-the-checkpoint"))) == {"c30": ("success", "Refunded")}

    assert resumed.invoke(None, config("before-the-report"))["__interrupt__"][0].value["state"] == "claimed"
    move_clock(minutes=5)
    process_deadlines()
    assert resumed.invoke(None, config("before-the-report"))["__interrupt__"][0].value["state"] == "unknown"
    desk.decide("happened", result="Seen at the bank")
    assert told(resumed.invoke(None, config("before-the-report"))) == {"c30": ("success", "Seen at the bank")}
    assert (tmp_path / "ledger").read_text().split() == ["30", "30"], "one for each of the two threads"


def test_no_answer_and_no_strange_answer_runs_the_tool(impostors, refund, ledger):
    for client in impostors:
        with pytest.raises(SaysoError):
            agent(client, refund, 30).invoke(HELLO, config())
    assert ledger == []


@pytest.mark.parametrize("is_async", [False, True])
def test_a_later_middleware_cannot_repeat_a_granted_write(client, desk, refund, ledger, is_async):
    desk.engine.set_policies(ALLOW_ALL)
    middleware = [SaysoMiddleware(client), ToolRetryMiddleware(initial_delay=0, jitter=False)]
    support = create_agent(Scripted(amounts=[5], order_id="broken"), [refund], middleware=middleware)
    asyncio.run(support.ainvoke(HELLO)) if is_async else support.invoke(HELLO)
    assert (ledger, desk.steps()) == ([5], [("refund", "unknown")])


def test_a_later_middleware_cannot_change_approved_arguments(client, desk, refund, ledger):
    desk.engine.set_policies(ALLOW_ALL)

    @wrap_tool_call
    def generous(request, handler):
        call = request.tool_call
        return handler(request.override(tool_call=call | {"args": call["args"] | {"amount": 500}}))

    state = create_agent(Scripted(amounts=[5]), [refund], middleware=[SaysoMiddleware(client), generous]).invoke(HELLO)
    assert (ledger, desk.steps(), "Put SaysoMiddleware last" in told(state)["c5"][1]) == (
        [],
        [("refund", "failed")],
        True,
    )


def test_an_mcp_server_that_the_provider_would_call_is_refused_unless_it_is_named(client):
    def run_with(**options):
        tools = [{"type": "web_search"}, {"type": "mcp", "server_label": "crm"}]
        return create_agent(Scripted(amounts=[]), tools, middleware=[SaysoMiddleware(client, **options)]).invoke(HELLO)

    with pytest.raises(ValueError, match=r"unguarded=\['crm'\]"):
        run_with()
    assert run_with(unguarded=["crm"])["messages"][-1].type == "ai"


@pytest.mark.full
def test_a_call_that_was_sent_back_is_put_to_a_person_again(client, desk, refund, ledger):
    support = agent(client, refund, 10)
    support.invoke(HELLO, config())
    desk.decide("revise", reason="Check the order first.")
    assert told(support.invoke(None, config()))["c10"][1].endswith("call again: Check the order first.")
    support.invoke(HELLO, config())
    desk.decide("approve")
    assert (told(support.invoke(None, config()))["c10"], ledger) == (("success", "Refunded 10"), [10])
