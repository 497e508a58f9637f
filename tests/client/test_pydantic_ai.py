"""The adapter in real Pydantic AI agents."""

import asyncio
import json
from datetime import date
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai import (
    Agent,
    Choice,
    Choices,
    CombinedToolset,
    DeferredToolRequests,
    FunctionToolset,
    MCPServerTool,
    ModelRetry,
    PromptedOutput,
    TextOutput,
    Tool,
    WebSearchTool,
)
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.messages import ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from sayso_client import Client, Pending, SaysoError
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
    [detail] = desk.waiting()
    assert detail.shown["args"] == {"order_id": "1001", "amount": 10, "currency": "USD"}
    desk.decide("edit", args=detail.shown["args"] | {"amount": 2})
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


def finishing(sayso, output_type, *replies, **options):
    script = Script(*replies)
    return script, Agent(script.model, output_type=output_type, capabilities=[sayso], **options)


def final(**args):
    return [ToolCallPart("final_result", args, "final")]


def test_an_output_function_waits_for_a_person_and_runs_with_the_edit(client, desk, refund, ledger):
    _, agent = finishing(SaysoApprovals(client), refund, final(order_id="1001", amount=30))
    running = in_thread(agent.run_sync, "It arrived dented.")
    [detail] = desk.waiting()
    assert (detail.approval.tool, ledger) == ("refund", [])
    desk.decide("edit", args={"order_id": "1001", "amount": 2})
    assert (running.result(60).output, ledger, desk.steps()) == ("Refunded 2", [2], [("refund", "done")])


def test_every_shape_of_output_function_is_shown_by_name_and_gets_an_edit_in_its_own_types(client, desk):
    def whole(request: Refund):
        return request

    def single(day: date):
        return day

    def said(words: str):
        return words

    order, day = {"order_id": "1001", "amount": 3, "currency": "USD"}, {"day": "2026-03-01"}
    for output_type, reply, shown, edited, result in [
        (whole, final(**order), order, order | {"amount": 2}, Refund(order_id="1001", amount=2)),
        (single, final(**day), day, {"day": "2026-03-02"}, date(2026, 3, 2)),
        (PromptedOutput(single), json.dumps(day), day, {"day": "2026-03-02"}, date(2026, 3, 2)),
        (TextOutput(said), "Hello", {"text": "Hello"}, {"text": "Goodbye"}, "Goodbye"),
    ]:
        running = in_thread(finishing(SaysoApprovals(client), output_type, reply)[1].run_sync, "Go.")
        assert desk.waiting()[0].shown["args"] == shown
        desk.decide("edit", args=edited)
        assert running.result(60).output == result


def test_a_rejected_output_function_does_not_run_and_the_model_is_told(client, desk, refund, ledger):
    script, agent = finishing(SaysoApprovals(client), [refund, str], final(order_id="1001", amount=30), "Sorry.")
    desk.soon("reject", reason="Too generous")
    assert (agent.run_sync("Go.").output, ledger) == ("Sorry.", [])
    assert "Too generous" in str(script.parts[-1].content)


def test_an_output_function_that_outlasts_the_wait_is_picked_up_by_the_next_run(client, desk, refund, ledger):
    _, agent = finishing(SaysoApprovals(client, wait=0), refund, *[final(order_id="1001", amount=30)] * 2)
    with client.thread("ticket-9"):
        with pytest.raises(Pending):
            agent.run_sync("Go.")
        desk.decide("approve")
        assert (agent.run_sync("Go.").output, ledger) == ("Refunded 30", [30])


def test_a_streamed_output_function_runs_once_with_its_whole_arguments(client, desk, ledger):
    desk.engine.set_policies(ALLOW_ALL)

    def refund(order_id: str, amount: float) -> Decimal:
        ledger.append(amount)
        return Decimal(amount)

    async def chunks(messages, info):
        yield {0: DeltaToolCall("final_result", '{"order_id": "1001", "amount": 3')}
        yield {0: DeltaToolCall(json_args="0")}
        yield {0: DeltaToolCall(json_args="0}")}

    async def stream():
        agent = Agent(FunctionModel(stream_function=chunks), output_type=refund, capabilities=[SaysoApprovals(client)])
        async with agent.run_stream("Go.") as result:
            return [*[each async for each in result.stream_output(debounce_by=None)], await result.get_output()]

    assert (set(asyncio.run(stream())), ledger) == ({Decimal(300)}, [300])


def test_an_output_validators_retry_does_not_say_that_nothing_happened(client, desk):
    desk.engine.set_policies(ALLOW_ALL)

    def refund(amount: int):
        if amount == 1:
            raise ModelRetry("Too little")
        return amount

    _, agent = finishing(SaysoApprovals(client), refund, *(final(amount=n) for n in (1, 2, 3)), retries=3)

    @agent.output_validator
    def check(paid):
        if paid == 2:
            raise ModelRetry("Not even")
        return paid

    assert agent.run_sync("Go.").output == 3
    assert [state for _, state in desk.steps()] == ["failed", "unknown", "done"]


def test_output_that_does_not_say_which_function_it_runs_is_refused(client, refund, ledger):
    actions = Choices({"pay": Choice("Pay.", value=lambda: ledger.append(1)), "no": Choice("Do not.")}, name="Act")
    for output_type, reply in [
        (PromptedOutput([refund, int]), {"kind": "refund", "data": {"order_id": "1001", "amount": 3}}),
        (PromptedOutput([actions, int]), {"kind": "Act", "data": {"response": "pay"}}),
        (actions, None),
    ]:
        reply = json.dumps({"result": reply}) if reply else final(response="pay")
        with pytest.raises(ValueError, match="could act without Sayso's approval"):
            finishing(SaysoApprovals(client), output_type, reply)[1].run_sync("Go.")
    assert ledger == []


def test_tools_that_are_added_around_the_guard_or_during_a_run_are_guarded(client, desk, refund, ledger):
    class Adds(AbstractCapability):
        def get_wrapper_toolset(self, toolset):
            return CombinedToolset([toolset, FunctionToolset([refund])])

    sayso = SaysoApprovals(client, wait=0)
    for options in [
        {"capabilities": [Adds(), sayso]},
        {"capabilities": [sayso, Adds()]},
        {"capabilities": [sayso], "toolsets": [lambda ctx: FunctionToolset([refund])]},
    ]:
        agent = Agent(Script(asking(10)).model, output_type=[str, DeferredToolRequests], **options)
        assert len(agent.run_sync("Go.").output.approvals) == 1
    assert (len(desk.steps()), ledger) == (3, [])


def test_an_mcp_server_that_the_provider_would_call_is_refused_unless_it_is_named(client):
    def run_with(sayso):
        native = [NativeTool(WebSearchTool()), NativeTool(MCPServerTool(id="crm", url="https://crm.example/mcp"))]
        return Agent(Script("Done.").model, capabilities=[sayso, *native]).run_sync("Go.").output

    with pytest.raises(ValueError, match=r"unguarded=\['crm'\]"):
        run_with(SaysoApprovals(client))
    assert run_with(SaysoApprovals(client, unguarded=["crm"])) == "Done."


def test_a_call_that_was_sent_back_is_put_to_a_person_again(client, desk, refund, ledger):
    script = Script(asking(10), asking(10), "Done.")
    in_thread(desk.send_back_then_approve)
    run(SaysoApprovals(client), refund, script)
    assert (script.told[0].endswith("call again: Check the order first."), ledger) == (True, [10])
