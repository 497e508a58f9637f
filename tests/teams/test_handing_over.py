"""What a run's pages quote of the runs behind it, when those are another team's."""

import pytest

from approvals.models import Approval
from people import teams
from people.roles import COMMAND_LINE
from runs.control import forking
from runs.models import Run
from runs.selectors.access import visible_runs
from runs.teams import team_of
from sayso import Agent, File, tool, workflow
from sayso.exceptions import Forbidden
from tests.support.engine import ALLOW_ALL, Script, call, events, output
from tests.support.teams import delegator, payer, signed_in


def shown_to(person, *addresses):
    client = signed_in(person)
    return "".join(client.get(address).text for address in addresses)


def test_a_childs_approval_warns_of_the_other_teams_later_message_without_quoting_it_or_its_files(engine, staff):
    engine.load(boss := delegator("payer", "billing"), payer("people"))
    first = engine.work(engine.start(boss, 5, by="bill", files=[File("zelda.txt", b"Her card.")]))
    later = engine.start(boss, "Stop, said zelda.", by="bill", continues=first.id, if_waiting="queue")
    approval = Approval.objects.get().get_absolute_url()
    shown = shown_to(staff.pia, approval, f"{approval}values/{later.id}/1/input/")
    assert ("Later message" in shown, "zelda" in shown, later.id in shown) == (True, False, False)


def test_a_conversation_whose_agents_have_gone_to_different_teams_is_not_quoted_across_them(engine, staff):
    [pay] = payer().tools.values()
    desk = Agent("desk", model=Script("Hello, zelda.").model)
    till = Agent("till", model=Script(*[call("pay", amount=5)] * 2).model, tools=[pay])
    engine.load(desk, till)
    first = engine.work(engine.start(desk, "I am zelda.", by="ada"))
    second = engine.work(engine.start(till, "Pay me.", by="ada", continues=first.id))
    approval, run = Approval.objects.get().get_absolute_url(), second.get_absolute_url()
    pages = [approval, f"{approval}values/{first.id}/1/input/", f"{run}steps/1/", f"{run}conversation/"]
    teams.assign(COMMAND_LINE, "till", "people")
    assert [page for page in pages if "zelda" not in shown_to(staff.pia, page)] == []
    teams.assign(COMMAND_LINE, "desk", "billing")
    assert [page for page in pages if "zelda" in shown_to(staff.pia, page)] == []
    assert "zelda" in shown_to(staff.audra, f"{run}steps/1/")
    with pytest.raises(Forbidden, match="another team"):
        forking.fork(staff.pia, second.id, forking.ForkOptions(step=1))


def test_a_team_covers_whatever_was_made_from_its_teamless_child_before_it_existed(engine, staff):
    engine.load(boss := delegator("middle"), delegator("payer", name="middle"), payer(), policies=ALLOW_ALL)
    made = engine.work(engine.start(boss, 5, by="pia")).children.get()
    for _ in range(2):
        made = engine.work(forking.fork(staff.pia, made.id, forking.ForkOptions(step=1)))
    engine.load(delegator("middle", "billing"))
    assert [team_of(run, staff.pia) for run in Run.objects.all()] == ["billing"] * 7
    assert (visible_runs(staff.pia).count(), visible_runs(staff.beth).count()) == (0, 7)


def test_a_workflows_undo_reverses_another_teams_writes_without_holding_them(engine, staff):
    undone = []

    @tool
    def promote(who: str):
        return f"grade of {who}"

    promote.undo(lambda who, result: undone.append((who, result)))
    clerk = workflow(name="clerk")(lambda ctx, input: bool(ctx.call(promote, who=input or "open")))

    @workflow(team="people")
    def payroll(ctx, input):
        ctx.call(promote, who="zelda")
        ctx.delegate(clerk, "zelda's aide")

    @workflow(team="billing")
    def boss(ctx, input):
        ctx.delegate(clerk, "")
        ctx.delegate(payroll, "")
        return ctx.undo()

    engine.load(boss, payroll, clerk, policies=ALLOW_ALL)
    run = engine.work(engine.start(boss, by="bill"))
    assert undone == [(who, f"grade of {who}") for who in ("zelda's aide", "zelda", "open")]
    assert [each["step"] for each in output(run)["undone"]] == ["2.2.1", "2.1", "1.1"]
    assert "zelda" not in repr([each.data for seen in visible_runs(staff.bill) for each in events(seen)])
