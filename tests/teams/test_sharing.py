"""What one team's run is told of another's, when they share a tool or one delegates to the other."""

import pytest
from django.test import Client

from approvals.evidence.warnings import warnings_for
from approvals.models import Approval
from people.models import User
from runs.control import forking, undoing
from runs.models import Run
from runs.selectors.access import visible_runs
from sayso import tool, workflow
from sayso.exceptions import Conflict
from tests.support.engine import ALLOW_ALL, events, output
from tests.support.teams import delegator, payer


def sharing(**options):
    """Agents of `billing`, of `people` and of no team with one tool, and what that has paid."""
    [pay] = payer(paid=(paid := []), **options).tools.values()
    teams = {"billing": "billing", "people": "people", "open": None}
    return [
        workflow(name=name, team=team)(lambda ctx, input: ctx.call(pay, amount=input)) for name, team in teams.items()
    ], paid


def test_a_shared_business_key_prevents_the_second_write_and_gives_no_other_team_the_result(engine, staff):
    agents, paid = sharing(key=lambda args: args["amount"])
    engine.load(*agents, policies=ALLOW_ALL)
    first, *others = (engine.work(engine.start(agent, 5, by="ada")) for agent in [*agents, agents[0]])
    assert (paid, [output(run) for run in others]) == ([5], ["already done", "already done", "receipt of payer"])
    assert first.id not in repr([each.data for run in others[:2] for each in events(run)])


def labels(engine, run):
    [detail] = engine.pending(run)
    return [each.label for each in warnings_for([detail])[detail.approval.id]]


def test_warnings_tell_only_of_the_teams_own_calls(engine, staff):
    (billing, people, teamless), _ = sharing()
    engine.load(billing, people, teamless)
    for decision in ("approve", "reject"):
        engine.work(engine.start(billing, 5, by="bill"))
        engine.decide("beth", decision)
    runs = [engine.work(engine.start(agent, 5, by="ada")) for agent in (billing, billing, people)]
    assert [labels(engine, run) for run in runs[1:]] == [["Done before", "Asked twice", "Rejected before"], []]
    assert labels(engine, engine.work(engine.start(teamless, 5, by="ada"))) == []


@pytest.mark.full
def test_an_amount_is_unusual_only_among_the_teams_own(engine, staff):
    (billing, people, _), _ = sharing()
    engine.load(billing, people, policies="policies: [{name: small, when: args.amount < 10, then: allow}]")
    engine.work(*(engine.start(billing, amount, by="ada") for amount in range(1, 6)))
    ours, theirs = (engine.work(engine.start(agent, 900, by="ada")) for agent in (billing, people))
    assert (labels(engine, ours), labels(engine, theirs)) == (["Unusual amount"], [])


def test_a_call_that_another_teams_child_had_rejected_asks_again_without_quoting_that(engine, staff):
    child = payer("people", "child")
    [pay] = child.tools.values()

    @workflow(team="billing")
    def parent(ctx, input):
        ctx.map("child", [5])
        ctx.call(pay, amount=5)

    engine.load(parent, child)
    run = engine.work(engine.start(parent, by="bill"))
    engine.decide("pia", "reject", reason="Not for zelda.")
    [detail] = engine.pending(engine.work(run))
    assert "follows" not in detail.shown


@tool
def raise_salary(of: str):
    return "salary-of-" + of


raise_salary.undo(lambda: None)


@workflow(team="people")
def payroll(ctx, input):
    ctx.call(raise_salary, of="zelda")
    return "raised"


def test_each_side_of_a_delegation_sees_only_what_was_asked_and_what_came_back(engine, staff):
    def pages(name, run):
        (client := Client()).force_login(User.objects.get(username=getattr(staff, name).name))
        tabs = ("", "?show=raw", "children/", "steps/1/", "waterfall/", "undo/", "conversation/", "case/", "scores/")
        return "".join(client.get(f"/runs/{run.id}/{tab}").text for tab in tabs)

    engine.load(boss := delegator("payroll", "billing", "secret-boss"), payroll)
    run = engine.work(engine.start(boss, "the task", by="bill"))
    waiting = pages("beth", run)
    assert "1 child belongs to another team" in waiting
    assert "zelda" not in waiting
    assert Approval.objects.get().id not in waiting
    engine.decide("pia", "approve")
    engine.work()
    ours, theirs = pages("beth", run), pages("pia", run.children.get())
    assert ("raised" in ours, "zelda" in ours) == (True, False)
    assert ("the task" in theirs, "zelda" in theirs, "secret-boss" in theirs) == (True, True, False)
    with pytest.raises(Conflict, match="nothing to undo"):
        undoing.undo(staff.ada, run.id)


def test_a_teamless_child_of_a_team_is_not_forked_or_undone_by_itself(engine, staff):
    engine.load(boss := delegator("payer", "billing"), payer(), policies=ALLOW_ALL)
    child = engine.work(engine.start(boss, 5, by="bill")).children.get()
    with pytest.raises(Conflict, match="cannot be forked by itself"):
        forking.fork(staff.beth, child.id, forking.ForkOptions(step=1))
    with pytest.raises(Conflict, match="cannot be undone by itself"):
        undoing.undo(staff.beth, child.id)


@pytest.mark.full
def test_a_fork_of_a_child_from_before_the_team_is_covered_too(engine, staff):
    engine.load(boss := delegator("payer"), payer(), policies=ALLOW_ALL)
    child = engine.work(engine.start(boss, 5, by="pia")).children.get()
    forking.fork(staff.pia, child.id, forking.ForkOptions(step=1))
    engine.load(delegator("payer", "billing"))
    assert (visible_runs(staff.pia).count(), visible_runs(staff.beth).count()) == (0, Run.objects.count())
