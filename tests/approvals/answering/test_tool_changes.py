"""A pending approval is not left to be approved for nothing once its tool has changed."""

import pytest

from approvals.gate import BACKENDS
from approvals.models import Approval
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from sayso import Agent, Tool
from sayso.exceptions import Conflict
from tests.support.engine import Script, call


def agent_with(script, required=(), name="refund", **more):
    schema = {"type": "object", "properties": {"amount": {"type": "number"}, **more}, "required": ["amount", *required]}
    return Agent("support", model=script.model, tools=[Tool(name=name, schema=schema, function=lambda args: "ok")])


@pytest.fixture
def script(engine):
    script = Script(call("refund", amount=5), "Done.")
    engine.run(agent_with(script))
    return script


@pytest.mark.both_databases
def test_a_new_required_argument_withdraws_it_and_the_agent_is_told(engine, script):
    engine.load(agent_with(script, ["why"], why={"type": "string"}))
    engine.work()
    assert (Approval.objects.get().state, "why" in str(script.told)) == ("withdrawn", True)


def test_a_call_that_still_fits_is_asked_again_as_it_would_now_run(engine, script):
    engine.load(agent_with(script, currency={"type": "string", "default": "EUR"}))
    engine.work()
    assert engine.pending()[0].shown["args"] == {"amount": 5, "currency": "EUR"}


def test_a_tool_that_is_gone_withdraws_it(engine, script):
    engine.load(agent_with(script, name="credit"))
    engine.work()
    assert Approval.objects.get().state == "withdrawn"


def test_a_decision_before_the_sweep_is_refused_with_the_reason(engine, script):
    engine.load(agent_with(script, ["why"], why={"type": "string"}))
    with pytest.raises(Conflict, match="The tool has changed"):
        engine.decide("abe", "approve")
    assert Approval.objects.get().state == "withdrawn"


def test_a_page_before_the_sweep_offers_no_decision(engine, script, signed_in):
    engine.load(agent_with(script, ["why"], why={"type": "string"}))
    page = signed_in("abe").get(Approval.objects.get().get_absolute_url()).text
    assert ("The tool has changed" in page, 'value="approve"' in page) == (True, False)


def test_a_change_to_another_part_of_the_agent_leaves_it_alone(engine, script):
    tools = list(agent_with(script).tools.values())
    engine.load(Agent("support", model=script.model, instructions="Be brief.", tools=tools))
    engine.work()
    assert Approval.objects.get().state == "pending"


def test_a_worker_with_the_old_tool_does_not_make_it_go_round(engine, script):
    newer = LocalWorker(Catalog([agent_with(script, ["why"], why={"type": "string"})]), BACKENDS)
    newer.publish()
    newer.sign_off()
    engine.work()
    engine.decide("abe", "approve")
    assert sorted(Approval.objects.values_list("state", flat=True)) == ["approved", "withdrawn"]
