"""The adapter in real Pydantic AI agents."""

import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, ModelRetry, Tool
from pydantic_ai.messages import ToolCallPart, ToolReturnPart
from sayso_client import Client, SaysoError
from sayso_client.pydantic_ai import SaysoApprovals

from tests.support.engine import ALLOW_ALL, Script, in_thread


def asking(*amounts):
    return [ToolCallPart("refund", {"order_id": "1001", "amount": n}, f"c{n}") for n in amounts]


def run(sayso, refund, script, prompt="It arrived dented.", **options):
    agent = Agent(script.model, tools=[refund], capabilities=[sayso], output_type=[str, DeferredToolRequests])
    return asyncio.run(agent.run(prompt, **options))


def assert_three_fates(script, ledger):
    results = {part.tool_call_id: part for part in script.parts if isinstance(part, ToolReturnPart)}
    assert (sorted(ledger), results["c10"].content) == ([2, 10], "Refunded 10")
    assert results["c20"].content["result"] == "Refunded 2"
    assert "A person edited" in results["c20"].content["note"]
    assert (results["c30"].outcome, "Too generous" in results["c30"].content) == ("denied", True)


def test_a_run_waits_for_three_calls_and_each_meets_its_own_fate(client, desk, refund, ledger):
    script = Script(asking(10, 20, 30), "Done.")
    in_thread(desk.three_fates)
    assert run(SaysoApprovals(client), refund, script).output == "Done."
    assert_three_fates(script, ledger)
    assert desk.heard() == ["It arrived dented."]


def test_deferred_calls_are_resumed_by_another_program(client, desk, refund, ledger):
    script = Script(asking(10, 20, 30), "Done.")
    first = run(SaysoApprovals(client, wait=0), refund, script)
    later = SaysoApprovals(Client(agent="support"), wait=0)

    def resume(results):
        return run(later, refund, script, None, message_history=first.all_messages(), deferred_tool_results=results)

    assert len(resume(first.output.build_results(approve_all=True)).output.approvals) == 3
    assert (asyncio.run(later.decide(first.output, 0)).approvals, ledger) == ({}, [])
    desk.three_fates()
    assert resume(asyncio.run(later.decide(first.output))).output == "Done."
    assert_three_fates(script, ledger)


class Refund(BaseModel):
    order_id: str
    amount: float
    currency: str = "USD"


def test_a_tool_that_takes_one_model_is_shown_flat_and_gets_the_edit_as_a_model(client, desk, ledger):
    def refund(request: Refund) -> None:
        ledger.append(request)

    running = in_thread(run, SaysoApprovals(client), refund, Script(asking("10"), "Done."))
    [dossier] = desk.waiting()
    assert dossier.shown["args"] == {"order_id": "1001", "amount": 10, "currency": "USD"}
    desk.decide("edit", args=dossier.shown["args"] | {"amount": 2})
    running.result(60)
    assert ledger == [Refund(order_id="1001", amount=2)]


def test_no_answer_and_no_strange_answer_runs_the_tool(impostors, refund, ledger):
    for client in impostors:
        with pytest.raises(SaysoError):
            run(SaysoApprovals(client), refund, Script(asking(30), "Done."))
    assert ledger == []


def test_a_write_that_the_framework_times_out_is_unknown_unlike_its_authors_own_retry(client, desk):
    desk.engine.set_policies(ALLOW_ALL)

    async def refund(order_id: str, amount: float) -> None:
        if amount == 10:
            raise ModelRetry("Too little")
        await asyncio.Event().wait()

    script = Script(asking(10), asking(20), "Done.")
    run(SaysoApprovals(client), Tool(refund, timeout=0.01, max_retries=2), script)
    assert desk.steps() == [("refund", "failed"), ("refund", "unknown")]
    assert "may have taken effect" in script.parts[-1].content
