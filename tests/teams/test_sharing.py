"""What one team's run is told of another's, when they share a tool or one delegates to the other."""

import pytest

from approvals import delays
from approvals.evidence.warnings import warnings_for
from approvals.models import Approval
from runs.control import forking, undoing
from runs.models import Run
from runs.selectors.access import visible_runs
from sayso import Breaker, Retry, tool, workflow
from sayso.exceptions import Conflict
from tests.support.engine import ALLOW_ALL, events, output
from tests.support.pages import text_of, words
from tests.support.teams import delegator, payer, signed_in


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


@pytest.mark.parametrize(("team", "approver", "is_named"), [("billing", "beth", True), ("people", "pia", False)])
def test_a_call_that_was_stopped_in_a_child_names_that_try_only_within_its_team(
    engine, staff, team, approver, is_named
):
    child = payer(team, "child")
    [pay] = child.tools.values()

    @workflow(team="billing")
    def parent(ctx, input):
        ctx.map("child", [5])
        ctx.call(pay, amount=5)

    engine.load(parent, child, policies="policies: [{name: slow, tools: [pay], then: ask, delay: 60s}]")
    run = engine.work(engine.start(parent, by="bill"))
    stopped = engine.decide(approver, "approve")
    engine.work()
    delays.stop(staff.ada, stopped.run_id, stopped.step, "Not for zelda.")
    [detail] = engine.pending(engine.work(run))
    assert detail.shown.get("follows") == (stopped.id if is_named else None)
    page = words(signed_in(staff.beth).get(detail.approval.get_absolute_url()))
    assert ("It was approved and then stopped" in page) == is_named


@tool
def raise_salary(of: str):
    return "salary-of-" + of


raise_salary.undo(lambda: None)


@workflow(team="people")
def payroll(ctx, input):
    ctx.call(raise_salary, of="zelda")
    return "raised"


@workflow
def clerk(ctx, input):
    ctx.call(raise_salary, of="zelda")


def test_each_side_of_a_delegation_sees_only_what_was_asked_and_what_came_back(engine, staff):
    def pages(name, run):
        client = signed_in(getattr(staff, name))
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


def test_the_fork_and_the_undo_of_a_teams_teamless_child_are_the_teams(engine, staff):
    engine.load(boss := delegator("clerk", "billing"), clerk, policies=ALLOW_ALL)
    child = engine.work(engine.start(boss, by="bill")).children.get()
    made = [forking.fork(staff.beth, child.id, forking.ForkOptions(step=1)), undoing.undo(staff.beth, child.id)]
    engine.work(*made)
    assert (visible_runs(staff.pia).count(), visible_runs(staff.beth).count()) == (0, Run.objects.count())
    assert (made[0].reason, made[1].state) == ("approval", "completed")


def test_a_shared_limit_is_one_total_and_its_note_tells_nothing_of_the_other_teams_calls(engine, staff):
    (billing, people, _), paid = sharing()
    limited = "{name: few, then: allow, limit: {sum: args.amount, max: 100, window: 1h%s}}"
    engine.load(billing, people, policies=f"policies: [{limited % ''}]")
    runs = [engine.work(engine.start(agent, amount, by="ada")) for agent, amount in ((billing, 77), (people, 30))]
    assert paid == [77]
    said = text_of(signed_in(staff.pia).get(engine.pending(runs[1])[0].approval.get_absolute_url()).text)
    assert "“few” does not apply, because this call would go past its limit." in said
    assert ("77" in said, "billing" in said) == (False, False)
    engine.set_policies(f"policies: [{limited % ', per: agent'}]")
    for agent in (billing, people):
        engine.work(engine.start(agent, 90, by="ada"))
    assert paid[-2:] == [90, 90]


def test_a_shared_breaker_holds_back_both_teams_and_quotes_neithers_error_to_the_other(engine, staff):
    @tool(effect="read", retry=Retry(attempts=1), breaker=Breaker(failures=1))
    def look_up(who: str):
        raise ConnectionError(f"No answer about {who}.")

    agents = [
        workflow(name=team, team=team)(lambda ctx, input: ctx.call(look_up, who=input))
        for team in ("billing", "people")
    ]
    engine.load(*agents)
    _, held = (
        engine.work(engine.start(agent, who, by="ada")) for agent, who in zip(agents, ("zelda", "al"), strict=True)
    )
    client = signed_in(staff.pia)
    shown = "".join(client.get(page).text for page in ("/", "/tools/look_up/", f"/runs/{held.id}/?show=raw"))
    assert (held.reason, "Breaker open" in shown, "zelda" in shown) == ("breaker", True, False)
