"""A tool that is no name in its workflow's module is a tool like any other."""

from types import ModuleType, SimpleNamespace

import pytest

from approvals.answering import drafts
from runs import holds
from runs.models import PublishedAgent
from sayso import tool, workflow
from tests.support.engine import ALLOW_ALL, history
from tests.support.services import wait_for
from tests.support.shop import Shop

ARGS = {"order_id": "A1", "amount": 5}


def in_a_module(refund):
    vars(tools := ModuleType("tools")).update(hidden=refund)
    return lambda ctx: ctx.call(tools.hidden, **ARGS)


def by_a_computed_name(refund):
    vars(tools := ModuleType("tools")).update(hidden=refund)
    return lambda ctx, name: ctx.call(getattr(tools, name), **ARGS)


def in_a_dict(refund):
    tools = {"money": [refund]}
    return lambda ctx: ctx.call(tools["money"][0], **ARGS)


def on_an_object(refund):
    app = SimpleNamespace(billing=SimpleNamespace(refund=refund))
    return lambda ctx: ctx.call(app.billing.refund, **ARGS)


def in_a_helper(refund):
    def give_back(ctx):
        return ctx.call(refund, **ARGS)

    return lambda ctx: give_back(ctx)


@pytest.mark.parametrize("place", [in_a_module, by_a_computed_name, in_a_dict, on_an_object, in_a_helper])
def test_it_can_be_held_before_its_first_call(engine, place):
    shop = Shop()
    engine.load(agent := workflow(name="indirect")(place(shop.refund)), policies=ALLOW_ALL)
    holds.hold(engine.cast.opal, "refund")
    run = engine.work(engine.start(agent, "hidden"))
    assert (run.reason, shop.amounts, PublishedAgent.objects.get().tools) == ("hold", [], ["refund"])


def making(name="made"):
    """Its tool exists only while it runs."""

    def build(ctx):
        def pay(amount: int) -> None: ...

        return ctx.call(tool(name=name)(pay), amount=5)

    return workflow(name="making")(build)


def test_one_that_is_built_in_the_workflow_can_be_held_from_its_first_call(engine):
    run = engine.run(making())
    holds.hold(engine.cast.opal, "made")
    engine.decide("abe", "approve")
    assert (engine.work(run).reason, PublishedAgent.objects.get().tools) == ("hold", ["made"])


def test_one_that_is_built_cannot_take_the_name_of_another(engine):
    shop, agent = Shop(), making("get_order")
    engine.load(shop.goodwill, agent)
    assert "two tools named 'get_order'" in history(engine.work(engine.start(agent))).stop.data["error"]


def test_drafts_of_a_tool_that_no_worker_has_get_an_answer_and_hold_up_no_others(engine):
    shop, agent, abe = Shop(), making(), engine.cast.abe
    engine.load(shop.goodwill, agent)
    engine.work(engine.start(agent), engine.start(shop.goodwill))
    by_tool = {each.approval.tool: each.approval for each in engine.pending()}
    made = [drafts.propose(abe, by_tool["made"], {"amount": 10 + n}, "") for n in range(11)]
    known = drafts.propose(abe, by_tool["refund"], ARGS | {"amount": 4}, "")

    def answered(draft):
        drafts.answer_due(engine.worker)
        return (edit := drafts.find(abe, draft.approval, draft.id)).answered and edit

    assert wait_for(lambda: answered(known), "the preview", 10).preview["summary"] == "Refund $4.00 on order A1"
    assert wait_for(lambda: answered(made[-1]), "the answer", 10).preview is None
