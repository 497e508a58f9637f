"""Who sees a team's runs and approvals, and who decides them."""

from dataclasses import replace
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.answering.deadlines import handle_undecidable
from approvals.deciders import Deciders
from approvals.models import Approval
from approvals.selectors.access import visible_approvals
from approvals.terms import decidable_by
from people.accounts import set_user
from people.roles import COMMAND_LINE
from people.tokens import add_token, authenticate
from runs.selectors.access import visible_runs
from runs.teams import in_sight
from sayso import tool, workflow
from sayso.exceptions import Forbidden, NotFound
from tests.support.engine import ALLOW_ALL, notices
from tests.support.teams import delegator, payer


def asking(terms):
    return f"policies: [{{name: ask, then: ask, {terms}}}]"


def seen(actor):
    """The agents of the runs that they see, how many approvals they see, and how many are in their queue."""
    approvals = visible_approvals(actor)
    agents = sorted(visible_runs(actor).values_list("agent", flat=True))
    return agents, approvals.count(), approvals.filter(decidable_by(actor), state="pending").count()


def test_a_teams_run_is_seen_by_its_members_admins_and_auditors_and_decided_by_its_members(engine, staff):
    engine.run(payer("billing"), 5, by="bill")
    assert seen(staff.beth) == (["payer"], 1, 1)
    assert seen(staff.ada) == seen(staff.audra) == (["payer"], 1, 0)
    assert seen(staff.pia) == ([], 0, 0)
    with pytest.raises(NotFound):
        engine.decide("pia", "approve")
    for name in ("ada", "audra"):
        with pytest.raises(Forbidden, match="Only members of billing"):
            engine.decide(name, "approve")
    assert engine.decide("beth", "approve").state == "approved"


@pytest.mark.on_postgresql
def test_an_approval_that_does_not_name_its_agent_is_still_its_teams(engine, staff):
    engine.run(payer("billing"), 5, by="bill")
    assert Approval.objects.filter(agent="payer", standalone=True).update(agent="", standalone=False) == 1  # 0.1.0's.
    assert (seen(staff.beth), seen(staff.ada), seen(staff.pia)) == ((["payer"], 1, 1), (["payer"], 1, 0), ([], 0, 0))
    narrowed = [replace(staff.ada, narrowed_to=team) for team in ("billing", "people")]
    assert [visible_approvals(each).count() for each in narrowed] == [1, 0]
    import_module("approvals.migrations.0010_copy_agents").copy_agents(apps, connection.schema_editor())
    assert Approval.objects.values_list("agent", "standalone").get() == ("payer", True)


def test_an_outsider_sees_only_the_approval_that_names_their_group_and_only_while_in_it(engine, staff):
    assert staff.lex
    run = engine.run(payer("billing"), 5, asking("approvers: [legal]"), by="bill")
    assert seen(staff.lex) == ([], 1, 1)
    engine.decide("lex", "approve")
    assert (engine.work(run).state, seen(staff.lex)) == ("completed", ([], 1, 0))
    set_user(COMMAND_LINE, "lex", roles=["approver"], groups=[])
    assert seen(staff.lex) == ([], 0, 0)


@pytest.mark.full
def test_an_escalation_shows_it_to_a_group_outside_the_team(engine, staff):
    assert staff.lex
    assert staff.beth
    run = engine.run(
        payer("billing"), 5, asking("approvers: [billing], escalate: [{after: 1h, to: [legal]}]"), by="bill"
    )
    assert seen(staff.lex) == ([], 0, 0)
    engine.after(hours=2)
    assert (seen(staff.lex), Deciders.of(Approval.objects.get()).names) == (([], 1, 1), ["beth", "bill", "lex"])
    engine.decide("lex", "approve")
    assert engine.work(run).state == "completed"


def test_too_few_approvers_in_the_team_is_noticed_when_it_asks_and_when_one_leaves(engine, staff):
    assert staff.beth
    engine.run(payer("billing"), 5, asking("self_approval: false"), by="bill")
    assert notices("approval.undecidable") == []
    set_user(COMMAND_LINE, "beth", roles=["approver"], groups=[])
    handle_undecidable()
    assert (once := len(notices("approval.undecidable"))) > 0
    engine.work(engine.start(payer(), 6, by="bill"))
    assert len(notices("approval.undecidable")) == 2 * once


@pytest.mark.on_postgresql
def test_a_child_with_no_team_is_of_its_nearest_ancestors(engine, staff):
    engine.load(boss := delegator("middle", "billing"), delegator("payer", name="middle"), payer())
    engine.work(engine.start(boss, 5, by="bill"))
    assert seen(staff.beth) == (["boss", "middle", "payer"], 1, 1)
    assert seen(staff.pia) == ([], 0, 0)
    assert Deciders.of(Approval.objects.get()).names == ["beth", "bill"]
    engine.work(engine.start(payer(), 6, by="pia"))
    assert seen(staff.pia)[:2] == (["payer"], 1)


@pytest.mark.full
def test_a_child_of_another_team_is_that_teams_to_see_and_decide(engine, staff):
    engine.load(boss := delegator("middle", "billing"), delegator("payer", "people", "middle"), payer())
    run = engine.work(engine.start(boss, 5, by="bill"))
    assert seen(staff.beth) == (["boss"], 0, 0)
    assert seen(staff.pia) == (["middle", "payer"], 1, 1)
    engine.decide("pia", "approve")
    assert engine.work(run).state == "completed"


def test_a_question_is_put_to_the_teams_approvers(engine, staff):
    assert staff.pia
    engine.run(workflow(name="asker", team="billing")(lambda ctx, input: ctx.ask("Why?")), by="bill")
    assert Deciders.of(Approval.objects.get()).names == ["bill"]


def test_an_unknown_outcome_is_put_to_the_teams_operators_and_to_admins(engine, staff):
    @tool
    def wire():
        raise ConnectionError

    engine.run(workflow(name="wirer", team="billing")(lambda ctx, input: ctx.call(wire)), 1, ALLOW_ALL, by="bill")
    assert Deciders.of(Approval.objects.get()).names == ["ada", "bill"]
    assert (seen(staff.ada)[2], seen(staff.opal)) == (1, ([], 0, 0))


def test_without_teams_the_rule_adds_no_query_and_no_filter(cast):
    actor = authenticate(add_token(COMMAND_LINE, "val"))
    with CaptureQueriesContext(connection) as queries:
        assert (actor.reaches("payer"), bool(actor.reach()), bool(in_sight(actor))) == (True, False, False)
    assert len(queries) == 0
