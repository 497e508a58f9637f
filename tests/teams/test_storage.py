"""How an agent comes by its team, keeps it and loses it."""

import pytest
from django.core.management import call_command

from people import admin_chain, teams
from people.models import AdminEvent
from people.roles import COMMAND_LINE
from people.tokens import add_token
from runs.selectors.access import visible_runs
from runs.teams import move
from sayso import Agent
from sayso.exceptions import Conflict, DefinitionError, Invalid
from tests.support.api import Api, problem
from tests.support.teams import payer


def test_a_team_must_be_a_groups_name_in_any_case():
    assert Agent("a", model="test", team=" Billing ").team == "billing"
    for team in ("", ["billing"]):
        with pytest.raises(DefinitionError, match="The team of 'a' must name a group"):
            Agent("a", model="test", team=team)


def test_a_new_team_covers_earlier_runs_and_is_recorded_once(engine, staff):
    engine.run(payer(), 5, by="pia")
    engine.load(payer("billing"))
    authority = admin_chain.authority()
    engine.load(payer("billing"))
    assert (visible_runs(staff.pia).count(), admin_chain.authority()) == (0, authority)
    [event] = AdminEvent.objects.filter(type=admin_chain.TEAM_SET)
    assert (event.subject, admin_chain.details(event)) == (
        "payer",
        {"team": "billing", "before": "", "via": "a worker"},
    )


def test_neither_a_rollback_nor_retiring_the_agent_opens_its_runs_but_an_admin_can(engine, staff, caplog):
    engine.load(payer())
    engine.run(payer("billing"), 5, by="bill")
    with pytest.raises(Conflict, match="names its team"):
        move(COMMAND_LINE, "payer", None)
    engine.load(payer(name="other"))
    assert visible_runs(staff.pia).count() == 0
    engine.load(payer())
    assert visible_runs(staff.pia).count() == 0
    assert "sayso team remove payer" in caplog.text
    call_command("team", "remove", "payer")
    assert visible_runs(staff.pia).count() == 1


def test_the_command_moves_an_agent_and_names_a_team_with_no_group(engine, capsys):
    engine.load(payer())
    call_command("team", "set", "payer", "Biling")
    call_command("team", "list")
    assert capsys.readouterr().out.splitlines()[-1].split(None, 3) == ["payer", "biling", "no", "no such group"]


def propose(user, key="k", **terms):
    api = Api(add_token(COMMAND_LINE, user, roles=["requester"], **terms))
    return api, api.post("/actions", {"agent": "bot", "thread": "t", "key": key, "tool": "mail", "args": {}})


def test_an_outside_agent_is_of_its_tokens_team_whose_members_decide_its_actions(engine, staff):
    api, action = propose("rae", team="Billing")
    assert (visible_runs(staff.beth).count(), visible_runs(staff.pia).count()) == (1, 0)
    engine.decide("beth", "approve")
    assert api.post(f"/actions/{action.json()['id']}/claim", {"claim_key": "c"}).json()["granted"]


@pytest.mark.parametrize("terms", [{}, {"team": "people"}, {"team": "people", "agents": ["bot"]}])
def test_no_other_token_can_use_the_name_of_a_teams_outside_agent(cast, terms):
    propose("rae", team="billing")
    assert "may not use the agent name" in problem(propose("rae", "other", **terms)[1], 403)


def test_a_team_takes_over_a_name_that_another_user_has_used_only_if_its_token_names_it(cast):
    propose("max")
    assert (propose("rae", team="billing")[1].status_code, teams.team_of("bot")) == (403, "")
    assert (propose("rae", team="billing", agents=["bot"])[1].status_code < 300, teams.team_of("bot")) == (
        True,
        "billing",
    )


def test_a_token_gives_no_hosted_agent_a_team(engine):
    engine.load(payer(name="bot"))
    assert (propose("rae", team="billing")[1].status_code, teams.team_of("bot")) == (403, "")


def test_a_hosted_agent_cannot_take_the_name_of_another_teams_outside_agent(engine):
    propose("rae", team="billing")
    with pytest.raises(DefinitionError, match="outside agent of the team billing"):
        engine.load(payer("people", "bot"))


def test_a_tokens_team_gives_it_no_role_but_requester(cast):
    with pytest.raises(Invalid, match="only role"):
        add_token(COMMAND_LINE, "val", roles=["viewer"], team="billing")
