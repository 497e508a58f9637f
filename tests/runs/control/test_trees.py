"""Pausing and resuming a run that has children, and the budget that they spend from."""

import pytest
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.usage import RequestUsage

from approvals.gate import BACKENDS
from runs.control import operating
from runs.control.forking import ForkOptions, fork
from runs.control.operating import ResumeOptions
from runs.models import Run
from sayso import Agent, Budget, workflow
from sayso.exceptions import Conflict
from tests.runs.engine.test_children import boss_of, mapper_of, team
from tests.support.engine import ALLOW_ALL, Script, at, call, notices, output
from tests.support.pages import words
from tests.support.shop import Shop


def sleeping_tree(engine):
    """A boss, its mapper, and three children of that which each pay after a minute."""
    shop = Shop()

    @workflow
    def payer(ctx, amount):
        ctx.sleep(60)
        return ctx.call(shop.refund, order_id="A1", amount=amount)

    mapper = mapper_of(payer, 2)
    return shop, team(engine, boss_of(mapper), mapper, payer, input=[1, 2, 3], policies=ALLOW_ALL)


def spending_tree(engine, tokens=1000, own=None):
    """Each of three children spends 990 tokens, so a budget of 1,000 pauses the last two."""
    reply = ModelResponse([TextPart("Done.")], usage=RequestUsage(input_tokens=900, output_tokens=90))
    helper = Agent("helper", model=Script(reply).model, budget=Budget(tokens=own))
    mapper = mapper_of(helper, 1)
    return team(engine, boss_of(mapper, budget=Budget(tokens=tokens)), mapper, helper, input=["a", "b", "c"])


def states(runs):
    return sorted(runs.values_list("state", flat=True))


@pytest.mark.both_databases
def test_pause_stops_the_tree_and_resume_lets_it_go_on(engine, cast):
    shop, run = sleeping_tree(engine)
    operating.pause(cast.opal, run.id, BACKENDS)
    engine.after(minutes=5)
    assert (states(Run.objects), shop.amounts, len(notices("run.paused"))) == (["paused"] * 5, [], 1)
    operating.resume(cast.opal, run.id, ResumeOptions(), BACKENDS)
    assert (engine.work(run).state, sorted(shop.amounts)) == ("completed", [1, 2, 3])


@pytest.mark.both_databases
def test_a_child_that_is_about_to_write_is_stopped_by_its_ancestors_pause(engine, cast):
    shop, run = sleeping_tree(engine)
    with at("before:call.intended", lambda: operating.pause(cast.opal, run.id, BACKENDS)):
        engine.after(minutes=5)
    assert (states(Run.objects), shop.amounts) == (["paused"] * 5, [])


def test_a_child_that_was_paused_by_itself_stays_paused(engine, cast):
    shop, run = sleeping_tree(engine)
    operating.pause(cast.opal, run.descendants.filter(agent="payer").earliest("id").id, BACKENDS)
    operating.pause(cast.opal, run.id, BACKENDS)
    operating.resume(cast.opal, run.id, ResumeOptions(), BACKENDS)
    assert (engine.after(run, minutes=5).state, sorted(shop.amounts)) == ("waiting", [2, 3])


def test_a_child_cannot_be_resumed_below_a_paused_run(engine, cast):
    _, run = sleeping_tree(engine)
    operating.pause(cast.opal, run.id, BACKENDS)
    with pytest.raises(Conflict, match=f"Resume run {run.id}"):
        operating.resume(cast.opal, run.descendants.latest("id").id, ResumeOptions(), BACKENDS)


def test_the_children_of_a_run_that_its_deadline_paused_can_still_be_paused(engine, cast):
    shop, run = sleeping_tree(engine)
    operating.pause(cast.opal, run.id, BACKENDS)
    operating.resume(cast.opal, run.id, ResumeOptions({"deadline_seconds": 10}), BACKENDS)
    assert engine.after(run, seconds=11).reason == "budget"
    operating.pause(cast.opal, run.id, BACKENDS)
    assert (engine.after(run, minutes=5).reason, shop.amounts) == ("budget", [])
    operating.resume(cast.opal, run.id, ResumeOptions({"deadline_seconds": None}), BACKENDS)
    assert engine.work(run).state == "completed"


def test_a_whole_tree_is_paused_and_resumed_in_bulk_in_any_order(engine, api):
    shop, run = sleeping_tree(engine)
    ids = list(Run.objects.order_by("-id").values_list("id", flat=True))
    for action, state in (("pause", "paused"), ("resume", "queued")):
        items = api("opal").post("/runs/bulk", {"action": action, "ids": ids}).json()["items"]
        assert [(each["id"], each["status"], each["run"]["state"]) for each in items] == [(i, 200, state) for i in ids]
    assert (engine.after(run, minutes=5).state, len(shop.amounts)) == ("completed", 3)


@pytest.mark.parametrize("pause_first", [False, True])
def test_children_go_on_once_their_ancestor_is_given_more(engine, cast, pause_first):
    run = spending_tree(engine)
    if pause_first:
        operating.pause(cast.opal, run.id, BACKENDS)
    operating.resume(cast.opal, run.id, ResumeOptions({"tokens": 1990}), BACKENDS)
    assert states(engine.work(run).descendants.filter(agent="helper")) == ["completed", "completed", "paused"]
    operating.resume(cast.opal, run.id, ResumeOptions({"tokens": None}), BACKENDS)
    assert len(output(engine.work(run))) == 3


def test_children_spend_from_the_budget_that_their_ancestors_code_has_today(engine, cast):
    run = spending_tree(engine)
    agents = engine.worker.catalog.agents
    engine.load(boss_of(agents["mapper"], budget=Budget(tokens=5000)), agents["mapper"], agents["helper"])
    operating.resume(cast.opal, run.id, ResumeOptions(), BACKENDS)
    assert engine.work(run).state == "completed"


def test_a_budget_that_is_set_later_holds_for_children_that_have_started(engine, cast):
    run = spending_tree(engine)
    operating.resume(cast.opal, run.id, ResumeOptions({"tokens": None}), BACKENDS)
    operating.pause(cast.opal, run.id, BACKENDS)
    operating.resume(cast.opal, run.id, ResumeOptions({"tokens": 900}), BACKENDS)
    assert states(engine.work(run).descendants.filter(agent="helper")) == ["completed", "paused", "paused"]


def test_the_children_of_a_fork_spend_from_the_budget_that_it_copied(engine, cast):
    reply = ModelResponse([TextPart("Done.")], usage=RequestUsage(input_tokens=900, output_tokens=90))
    helper = Agent("helper", model=Script(reply).model)

    @workflow(budget=Budget(steps=1, tokens=10))
    def boss(ctx, input):
        ctx.sleep(0)
        return ctx.delegate(helper, "Go.")

    run = team(engine, boss, helper)
    operating.resume(cast.opal, run.id, ResumeOptions({"steps": 5, "tokens": 5000}), BACKENDS)
    assert engine.work(run).state == "completed"
    assert engine.work(fork(cast.opal, run.id, ForkOptions(2))).state == "completed"


def test_a_failed_child_that_is_resumed_counts_once_against_its_parent(engine, cast, signed_in):
    shop, usage = Shop(), RequestUsage(input_tokens=900, output_tokens=90)
    replies = [ModelResponse([call("get_order", order_id="A1")], usage=usage), ModelHTTPError(401, "scripted")]
    script = Script(*replies, call("refund", order_id="A1", amount=5))
    helper = Agent("helper", model=script.model, tools=shop.tools)
    run = team(engine, boss_of(helper, budget=Budget(tokens=2500)), helper, input="Go.")
    assert (run.state, run.input_tokens) == ("failed", 900)
    operating.resume(cast.opal, run.id, ResumeOptions(), BACKENDS)
    child = engine.work(run.children.get())
    assert child.reason == "approval"
    used = child.input_tokens + child.output_tokens
    assert f"Tokens {used:,} of 2,500" in words(signed_in("val").get(run.get_absolute_url()))
