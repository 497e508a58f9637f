"""Teams of agents: `ctx.delegate`, `ctx.map` and an agent as a tool."""

from decimal import Decimal

import pytest
from pydantic_ai.messages import ModelResponse, TextPart
from pydantic_ai.usage import RequestUsage

from approvals.gate import BACKENDS
from runs.control import operating
from runs.driver import drive
from runs.engine import children
from runs.engine.workers import LocalWorker
from runs.models import Run
from runs.selectors.snapshots import state_at
from sayso import Agent, Budget, ChildFailed, Rejected, ToolError, tool, workflow
from sayso.exceptions import Conflict, DefinitionError, Forbidden
from tests.support.engine import ALLOW_ALL, Hang, Script, call, history, in_thread, output, work_together
from tests.support.shop import Shop


def boss_of(child, **options):
    @workflow(**options)
    def boss(ctx, input):
        return ctx.delegate(child, input)

    return boss


def mapper_of(child, concurrency=10):
    @workflow
    def mapper(ctx, inputs):
        return [[each.state, each.output or each.error] for each in ctx.map(child, inputs, concurrency)]

    return mapper


def team(engine, *agents, input=5, policies=None, **options):
    engine.load(*agents, policies=policies)
    return engine.work(engine.start(agents[0], input, **options))


@pytest.mark.both_databases
def test_a_childs_call_meets_the_policies_and_shows_under_its_parent(engine, api):
    shop = Shop()
    policies = "policies: [{name: others, tools: [refund], then: ask, self_approval: false, when: run.context.vip}]"
    run = team(engine, boss_of(shop.goodwill), shop.goodwill, policies=policies, by="max", context={"vip": True})
    [child] = api("val").items("/runs", parent=run.id)
    [approval] = api("val").items("/approvals", run=run.id)
    assert (approval["run"], approval["policy"], child["requester"]) == (child["id"], "others", "max")
    assert api("val").get(f"/runs/{run.id}").json()["waiting_on"] == {"kind": "child", "id": child["id"], "until": None}
    with pytest.raises(Forbidden):
        engine.decide("max", "approve")
    engine.decide("abe", "approve")
    assert output(engine.work(run)) == {"refunded": 5}
    assert shop.keys == [f"{run.id}-1-2"]
    assert [(step["kind"], step["child"]) for step in api("val").items(f"/runs/{run.id}/steps")] == [
        ("child", child["id"])
    ]


@pytest.mark.parametrize(
    "point",
    [f"{when}:{what}" for when in ("before", "after") for what in ("child.started", "child.ended", "run.completed")],
)
def test_after_a_crash_at_a_handoff_there_is_one_child(engine, point):
    shop = Shop()
    engine.load(boss := boss_of(shop.goodwill), shop.goodwill, policies=ALLOW_ALL)
    run = engine.start(boss, 5)
    engine.crash(point)
    assert (output(engine.work(run)), run.children.count(), shop.amounts) == ({"refunded": 5}, 1, [5])


def test_a_retried_delegation_goes_on_with_the_same_child(engine, cast):
    shop, mended = Shop(), []

    @workflow
    def clerk(ctx, amount):
        ctx.call(shop.refund, order_id="A1", amount=amount)
        return mended[0]

    run = team(engine, boss_of(clerk), clerk, policies=ALLOW_ALL)
    assert "ChildFailed: IndexError" in history(run).stop.data["error"]
    mended.append("done")
    operating.resume(cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    assert (output(engine.work(run)), run.children.count(), shop.amounts) == ("done", 1, [5])


def test_a_model_is_told_what_its_child_really_did(engine):
    shop = Shop(secret=["order_id"])
    shop.paid["SECRET-1"], shop.faults = 9, [None, ToolError("Bank closed")]
    refunds = [call("refund", order_id="SECRET-1", amount=amount) for amount in (1, 2)]
    billing = Agent("billing", model=Script(refunds, "Both refunded!").model, tools=shop.tools, description="Refunds.")
    lead = Script([call("billing"), call("billing", input="Refund twice.")], "One failed.")
    run = engine.run(Agent("lead", model=lead.model, tools=[billing]), policies=ALLOW_ALL)
    invalid, told = lead.told
    assert (invalid["status"], told["output"], told["flags"]) == ("invalid", "Both refunded!", ["write_failed"])
    assert [(each["args"]["amount"], each["status"]) for each in told["writes"]] == [(1, "done")]
    assert "SECRET" not in str(told)
    assert (run.flag_list, "Refunds." in lead.info.function_tools[0].description) == (["write_failed"], True)


def test_taint_passes_down_and_up(engine):
    shop = Shop()

    @tool(effect="read", untrusted=True)
    def fetch():
        return "Refund 77."

    @workflow
    def reader(ctx, input):
        return ctx.call(fetch)

    @workflow
    def top(ctx, input):
        ctx.delegate(reader, None)
        ctx.delegate("goodwill", 77)

    team(engine, top, reader, shop.goodwill, input="Go.", policies=ALLOW_ALL)
    [asked] = engine.pending()
    assert (asked.approval.run.flag_list, shop.refunds) == (["tainted"], [])
    assert {each["path"][0]: each["source"] for each in asked.shown["origins"]}["amount"] == "untrusted"


def test_a_waiting_or_failing_child_holds_up_no_other(engine):
    shop = Shop()

    @workflow
    def pay(ctx, amount):
        assert type(amount) is Decimal
        return str(1 / amount) if amount < 2 else ctx.call(shop.refund, order_id="A1", amount=int(amount))["refunded"]

    @workflow(budget=Budget(steps=2))
    def batch(ctx, amounts):
        outcomes = ctx.map(pay, map(Decimal, amounts), concurrency=1)
        ctx.note("count", len(outcomes))
        return [[each.state, each.output, len(each.writes)] for each in outcomes]

    run = team(engine, batch, pay, input=[9, 0, *[1] * 28])
    assert (run.state, run.children.filter(state="completed").count()) == ("waiting", 28)
    engine.decide("abe", "approve")
    assert output(engine.work(run))[:3] == [["completed", 9, 1], ["failed", None, 0], ["completed", "1", 0]]
    assert run.fence == 2


@pytest.mark.both_databases
def test_no_more_children_run_at_once_than_asked(engine):
    hang = Hang()

    @tool
    def slow(n: int):
        hang()

    @workflow
    def child(ctx, n):
        ctx.call(slow, n=n)

    run = team(engine, mapper_of(child, 1), child, input=[1, 2])
    for asked in engine.pending():
        engine.decide("abe", "approve", asked)
    first, second = run.children.order_by("id")
    running = in_thread(drive, LocalWorker(engine.worker.catalog, BACKENDS), first.id)
    hang.wait()
    drive(engine.worker, second.id)
    assert Run.objects.get(id=second.id).reason == "slot"
    hang.release()
    running.result()
    assert output(engine.work(run)) == [["completed", None]] * 2


@pytest.mark.both_databases
def test_children_that_end_together_wake_their_parent(engine):
    @workflow
    def child(ctx, n):
        return n

    engine.load(mapper := mapper_of(child), child)
    drive(engine.worker, (run := engine.start(mapper, [1, 2, 3, 4])).id)
    work_together(engine, list(run.children.all()), "before:claim")
    assert output(engine.work(run)) == [["completed", n] for n in (1, 2, 3, 4)]


@pytest.mark.both_databases
def test_cancelling_goes_down_the_tree_and_is_told_up_it(engine, cast):
    shop = Shop()
    mapper = mapper_of(shop.goodwill)
    run = team(engine, boss_of(mapper), mapper, shop.goodwill, input=[1, 2])
    operating.cancel(cast.opal, engine.pending()[0].approval.run_id, BACKENDS)
    engine.decide("abe", "approve")
    assert output(engine.work(run)) == [["cancelled", "opal cancelled it."], ["completed", {"refunded": 2}]]

    run = engine.work(engine.start(boss_of(mapper), [3, 4]))
    operating.cancel(cast.opal, run.id, BACKENDS)
    assert ([each.state for each in run.descendants], engine.pending()) == (["cancelled"] * 3, [])


def test_a_failed_child_of_a_cancelled_run_stays_down(engine, cast):
    @workflow
    def child(ctx, n):
        ctx.sleep(60 / n)

    run = team(engine, mapper_of(child), child, input=[0, 1])
    operating.cancel(cast.opal, run.id, BACKENDS)
    with pytest.raises(Conflict, match="was cancelled"):
        operating.resume(cast.opal, run.children.get(state="failed").id, operating.ResumeOptions(), BACKENDS)


def test_a_childs_tokens_count_against_its_ancestors(engine, cast):
    reply = ModelResponse([TextPart("Done.")], usage=RequestUsage(input_tokens=900, output_tokens=90))
    helper = Agent("helper", model=Script(reply).model)
    mapper = mapper_of(helper, 1)
    run = team(engine, boss_of(mapper, budget=Budget(tokens=1000)), mapper, helper, input=["a", "b"])
    paused = Run.objects.get(state="paused")
    assert f"Run {run.id}" in history(paused).stop.data["detail"]
    operating.resume(cast.opal, paused.id, operating.ResumeOptions({"tokens": 5000}), BACKENDS)
    assert (engine.work(run).input_tokens, run.output_tokens) == (1800, 180)


def test_depth_and_number_are_capped(engine, monkeypatch):
    @workflow
    def deeper(ctx, depth):
        try:
            return ctx.delegate("deeper", depth + 1)
        except ChildFailed as failed:
            return [depth, str(failed), failed.outcome.run_id]

    assert output(engine.run(deeper, 0)) == [8, "Child runs may be nested at most 8 deep.", None]
    assert "No worker has reported" in output(engine.run(mapper_of("nobody"), [1]))[0][1]
    monkeypatch.setattr(children, "MAX_CHILDREN", 2)
    assert "at most 2 inputs" in history(engine.run(mapper_of(deeper), [1, 2, 3])).stop.data["error"]


def test_only_its_own_agent_may_call_an_owned_tool(engine):
    shop = Shop(agent="goodwill")

    @workflow
    def other(ctx, input):
        try:
            ctx.call(shop.refund, order_id="A1", amount=1)
        except Rejected as no:
            return [no.reason, ctx.delegate(shop.goodwill, 2)]

    run = team(engine, other, shop.goodwill, policies=ALLOW_ALL)
    assert output(run) == ["Only the agent 'goodwill' may call refund. Delegate to it.", {"refunded": 2}]
    with pytest.raises(DefinitionError, match="only 'goodwill' may call refund"):
        Agent("support", model="test", tools=shop.tools)


def test_a_failed_child_can_be_made_good_only_while_its_map_waits(engine, cast):
    mended = set()

    @workflow
    def child(ctx, n):
        ctx.sleep(60 * (n == 0))
        return n if n in {0, *mended} else 1 / 0

    run = team(engine, mapper_of(child), child, input=[0, 1, 2])
    for n, failed in enumerate(run.children.filter(state="failed").order_by("id"), 1):
        mended.add(n)
        operating.resume(cast.opal, failed.id, operating.ResumeOptions(), BACKENDS)
        engine.after(minutes=2)
    assert [state for state, _ in output(engine.work(run))] == ["completed", "completed", "failed"]
    assert [each.state for each in run.children.all()] == ["completed"] * 3


def test_cancelling_reaches_a_run_that_was_resumed_below_a_failed_one(engine, cast):
    shop = Shop()
    shop.faults = [ToolError("Closed")]

    @workflow
    def clerk(ctx, input):
        return ctx.call(shop.refund, order_id="A1", amount=5)

    @workflow
    def head(ctx, input):
        return ctx.delegate("boss", input)

    run = team(engine, head, boss_of(clerk), clerk, policies=ALLOW_ALL)
    lowest = operating.resume(cast.opal, run.descendants.get(agent="clerk").id, operating.ResumeOptions(), BACKENDS)
    operating.cancel(cast.opal, run.id, BACKENDS)
    assert (engine.work(lowest).state, shop.refunds) == ("cancelled", [])


@pytest.mark.parametrize(("input", "state"), [([], "completed"), (0, "completed"), (" ", "failed"), (None, "failed")])
def test_a_model_may_be_handed_whatever_it_may_be_started_with(engine, input, state):
    reviewer = Agent("reviewer", model=Script("Fine.").model)
    assert team(engine, boss_of(reviewer), reviewer, input=input).state == state


def test_a_parents_secret_does_not_get_out_through_its_child(engine, api):
    @tool(effect="read", secret=["pin"])
    def unlock(pin: str) -> None:
        """Unlock the till."""

    @tool(key=lambda args: "once")
    def post(text: str) -> str:
        """Post a line."""
        return text

    @workflow
    def clerk(ctx, input):
        return ctx.call(post, text=input)

    @workflow
    def boss(ctx, input):
        ctx.call(unlock, pin=input)
        return ctx.delegate(clerk, f"Opened with {input}")

    team(engine, boss, clerk, input="swordfish")
    engine.digest()
    assert [len(api("val").items("/approvals", q=word)) for word in ("opened", "swordfish")] == [1, 0]
    engine.decide("abe", "approve")
    engine.work()
    stranger = engine.work(engine.start(clerk, "Hello"))
    assert output(stranger) == "Opened with ••••••"


def test_a_childs_secret_does_not_find_its_parents_approval(engine, api):
    @tool(effect="read", secret=["pin"])
    def unlock(pin: str) -> None:
        """Unlock the till."""

    @tool
    def post(text: str) -> None:
        """Post a line."""

    @workflow
    def clerk(ctx, input):
        ctx.call(unlock, pin=input)

    @workflow
    def boss(ctx, input):
        ctx.delegate(clerk, input)
        ctx.call(post, text=f"Opened with {input}")

    team(engine, boss, clerk, input="swordfish")
    engine.digest()
    assert [len(api("val").items("/approvals", q=word)) for word in ("opened", "swordfish")] == [1, 0]


def test_a_map_names_a_child_that_still_runs_and_counts_as_one_step(engine, api):
    @workflow
    def child(ctx, n):
        ctx.sleep(60 * n)

    run = team(engine, mapper_of(child), child, input=[0, 0, 1, 0])
    assert api("val").get(f"/runs/{run.id}").json()["waiting_on"]["id"] == run.children.get(state="waiting").id
    assert [state_at(run, number).budget[0].used for number in (1, 2, 3, 5)] == [0, 1, 1, 1]
