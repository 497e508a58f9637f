"""The adapter in the real OpenAI Agents SDK."""

import asyncio
import os
import sys

import pytest
from agents import (
    Agent,
    HostedMCPTool,
    RunConfig,
    Runner,
    RunState,
    ShellTool,
    UserError,
    WebSearchTool,
    function_tool,
    handoff,
)
from agents.mcp import MCPServerStdio
from agents.testing import ScriptedModel, assistant_message, function_call
from sayso_client import Client, SaysoError
from sayso_client.openai_agents import SaysoTools

from tests.support.engine import ALLOW_ALL, in_thread
from tests.support.mcp_servers import reference_server

CONFIG = RunConfig(tracing_disabled=True)


def agent(sayso, refund, *amounts, order_id="1001"):
    calls = [function_call("refund", {"order_id": order_id, "amount": n}, call_id=f"c{n}") for n in amounts]
    model = ScriptedModel([calls, [assistant_message("Done.")]] if calls else [[assistant_message("Done.")]])
    return Agent("Support", model=model, tools=sayso.guard([function_tool(refund)]))


def run(agent, input="It arrived dented."):
    return asyncio.run(Runner.run(agent, input, run_config=CONFIG))


def told(agent):
    return {item["call_id"]: item["output"] for item in agent.model.calls[-1].input if "output" in item}


def assert_three_fates(results, ledger):
    assert (sorted(ledger), results["c10"]) == ([2, 10], "Refunded 10")
    assert results["c20"].startswith("Refunded 2\n\nA person edited")
    assert "Too generous" in results["c30"]


def test_a_run_waits_for_three_calls_and_each_meets_its_own_fate(client, desk, refund, ledger):
    support = agent(SaysoTools(client), refund, 10, 20, 30)
    in_thread(desk.three_fates)
    assert run(support).final_output == "Done."
    assert_three_fates(told(support), ledger)
    assert desk.heard() == ["It arrived dented."]


def test_an_interrupted_run_is_stored_and_resumed_by_another_program(client, desk, refund, ledger):
    with client.thread("ticket-9"):
        stored = run(agent(SaysoTools(client, wait=0), refund, 10, 20, 30)).to_state().to_string()

    later = Client(agent="support")
    sayso = SaysoTools(later, wait=0)
    support = agent(sayso, refund)
    with later.thread("ticket-9"):
        state = asyncio.run(RunState.from_string(support, stored))
        assert not asyncio.run(sayso.decide(state, 0))
        desk.three_fates()
        assert asyncio.run(sayso.decide(state, 0))
        assert run(support, state).final_output == "Done."
    assert_three_fates(told(support), ledger)


def test_the_frameworks_own_approval_is_not_saysos(client, refund, ledger):
    support = agent(SaysoTools(client, wait=0), refund, 10)
    result = run(support)
    state = result.to_state()
    state.approve(result.interruptions[0])
    run(support, state)
    assert (ledger, "has not run yet" in told(support)["c10"]) == ([], True)


def test_a_model_is_told_of_arguments_that_do_not_fit(client, refund, ledger):
    sayso = SaysoTools(client)
    support = agent(sayso, refund, "many", float("nan"))
    state = run(support).to_state()
    assert asyncio.run(sayso.decide(state))
    run(support, state)
    assert (["not valid" in text for text in told(support).values()], ledger) == ([True, True], [])


def test_an_exception_that_the_sdk_swallows_is_still_unknown(client, desk, refund):
    desk.engine.set_policies(ALLOW_ALL)
    support = agent(SaysoTools(client), refund, 10, order_id="broken")
    run(support)
    assert "may have taken effect" in told(support)["c10"]
    assert desk.waiting()[0].approval.kind == "outcome"


def test_no_answer_and_no_strange_answer_runs_the_tool(impostors, refund, ledger):
    for client in impostors:
        with pytest.raises((SaysoError, UserError)):
            run(agent(SaysoTools(client), refund, 30))
    assert ledger == []


def test_a_repeated_call_id_is_a_new_call_only_in_another_step(client, engine, refund, ledger):
    engine.set_policies(ALLOW_ALL)
    for step in ("first", "second", "second"):
        with client.thread("ticket-9", step=step):
            run(agent(SaysoTools(client), refund, 10))
    assert ledger == [10, 10]


def test_whatever_else_could_act_stops_the_run_unless_it_is_named(client, refund):
    @function_tool
    def wire(amount: int) -> None:
        """Send money."""

    billing = Agent("Billing", tools=[wire])
    hosted = HostedMCPTool({"type": "mcp", "server_label": "crm", "server_url": "https://crm.example/mcp"})
    for name, tools, handoffs in [
        ("wire", [wire], []),
        ("wire", [], [billing]),
        ("wire", [], [handoff(Agent("Triage", handoffs=[billing]))]),
        ("wire", [billing.as_tool("billing", "Asks billing.")], []),
        ("crm", [hosted], []),
        ("shell", [ShellTool(executor=lambda request: "")], []),
    ]:
        strict, told_of = agent(SaysoTools(client), refund), agent(SaysoTools(client, unguarded=[name]), refund)
        with pytest.raises(ValueError, match=f"'{name}' could act without Sayso's approval"):
            run(strict.clone(tools=[*strict.tools, *tools], handoffs=handoffs))
        assert run(told_of.clone(tools=[*told_of.tools, *tools], handoffs=handoffs)).final_output == "Done."


def test_guarded_agents_reads_and_searches_need_no_naming(client, refund):
    sayso = SaysoTools(client, {"look": "read"})
    support, billing = agent(sayso, refund), agent(SaysoTools(client), refund).clone(name="Billing")
    support.handoffs, billing.handoffs = [billing], [support]
    support.tools += [function_tool(lambda: "", name_override="look"), WebSearchTool(), billing.as_tool("ask", "Asks.")]
    assert run(support).final_output == "Done."


def test_an_mcp_server_must_be_behind_the_proxy(client, refund, tmp_path):
    async def run_with(command, *arguments):
        parameters = {"command": command, "args": arguments, "env": dict(os.environ)}
        async with MCPServerStdio(parameters, name="files", client_session_timeout_seconds=60) as server:
            support = agent(SaysoTools(client), refund).clone(mcp_servers=[server])
            return (await Runner.run(support, "Go.", run_config=CONFIG)).final_output

    files = reference_server("filesystem", tmp_path)
    with pytest.raises(ValueError, match="Put it behind `sayso-client mcp`"):
        asyncio.run(run_with(*files))
    assert asyncio.run(run_with(sys.executable, "-m", "sayso_client", "mcp", "--", *files)) == "Done."


@pytest.mark.full
def test_a_call_that_was_sent_back_is_put_to_a_person_again(client, desk, refund, ledger):
    tries = [[function_call("refund", {"order_id": "1001", "amount": 10}, call_id=each)] for each in "ab"]
    model = ScriptedModel([*tries, [assistant_message("Done.")]])
    in_thread(desk.send_back_then_approve)
    run(support := Agent("Support", model=model, tools=SaysoTools(client).guard([function_tool(refund)])))
    assert (told(support)["a"].endswith("call again: Check the order first."), ledger) == (True, [10])
