"""Narrowing the console to one team, and the warning of a team that is no group."""

from functools import partial

import pytest

from approvals.models import Channel
from approvals.notifications import destinations
from console.doctor.checks import check_teams
from people import accounts
from people.roles import COMMAND_LINE
from people.tokens import add_token, authenticate
from sayso import tool, workflow
from tests.support.pages import text_of, words

LISTS = ["/", "/runs/", "/approvals/", "/agents/", "/workers/"]


@tool
def pay():
    pass


@workflow
def helper(ctx, input):
    ctx.call(pay)


@workflow(team="finance")
def biller(ctx, input):
    ctx.delegate(helper, 1)


@workflow(team="managers")
def planner(ctx, input):
    ctx.call(pay)


@pytest.fixture
def runs(engine):
    engine.load(biller, planner, helper)
    started = [engine.start(each, by="max") for each in (biller, planner)]
    engine.work()
    engine.digest()
    return started


@pytest.fixture
def both(runs, signed_in):
    """Someone in both teams, who has narrowed the console to finance."""
    accounts.add_user(COMMAND_LINE, "bo", roles=["approver", "operator"], groups=["finance", "managers"])
    client = signed_in("bo")
    assert client.post("/team/", {"team": "finance", "next": "/runs/"}).url == "/runs/"
    return client


def test_every_list_is_narrowed_says_so_and_can_be_widened(both):
    for address in LISTS:
        page = both.get(address)
        assert "planner" not in page.text, address
        assert 'class="button small">Only finance' in page.text, address
    both.post("/team/", {"team": ""})
    assert all("planner" in both.get(address).text for address in LISTS)


def test_a_team_includes_what_its_agents_delegate(both, runs, engine):
    [detail] = engine.pending(runs[0].children.get())
    assert detail.approval.id in both.get("/approvals/").text


def test_what_waits_elsewhere_is_counted_on_the_page_in_its_title_and_by_the_poll(both, engine):
    page = both.get("/approvals/").text
    assert "1 more waits for you outside finance" in page
    assert "<title>(2) Approvals" in page
    engine.work(engine.start(planner, by="max"))
    assert text_of(both.get("/team/", headers={"HX-Request": "true"}).text) == "2 more wait for you outside finance"


def test_an_empty_queue_does_not_say_all_done_while_something_waits_elsewhere(both, runs, engine):
    engine.decide("fay", "approve", engine.pending(runs[0].children.get())[0])
    assert "Nothing for you in finance" in words(both.get("/approvals/"))


def test_links_to_another_team_still_work_and_it_can_be_decided(both, runs, engine):
    approval = engine.pending(runs[1])[0].approval
    for address in (runs[1].get_absolute_url(), approval.get_absolute_url(), "/agents/planner/", "/?agent=planner"):
        assert "planner" in words(both.get(address))
    assert runs[1].id in both.get("/runs/?agent=planner").text
    both.post(approval.get_absolute_url(), {"decision": "reject", "reason": "No."})
    assert engine.pending(runs[1]) == []


def test_narrowing_grants_nothing_and_names_no_other_team(runs, signed_in):
    client = signed_in("fay")
    refused = client.post("/team/", {"team": "manager"})
    assert (refused.status_code, "managers" in refused.text) == (422, False)
    assert client.post("/team/", {"team": "managers"}).status_code == 422
    assert "All teams" not in client.get("/approvals/").text


def test_leaving_the_chosen_team_ends_the_narrowing(both):
    accounts.set_members(COMMAND_LINE, "finance", [])
    page = both.get("/runs/").text
    assert ("planner" in page, "biller" in page, "Only finance" in page) == (True, False, False)


@pytest.mark.parametrize("onward", ["https://example.com/", "//example.com/", "/\\example.com", "overview\n", ""])
def test_it_leads_to_no_other_site(cast, signed_in, onward):
    assert signed_in("max").post("/team/", {"next": onward}).url == "/"


def test_a_team_that_is_no_group_hides_its_runs_and_admins_and_doctor_say_so(engine, signed_in):
    @workflow(team="finanse")
    def stray(ctx, input):
        pass

    run = engine.run(stray, by="ada")
    assert "There is no group finanse, so only admins and auditors see the runs of stray" in text_of(
        signed_in("ada").get("/runs/").text
    )
    assert "finanse" not in signed_in("opal").get("/").text
    assert signed_in("opal").get(run.get_absolute_url()).status_code == 404
    assert [finding.text[:25] for finding in check_teams()] == ["There is no group finanse"]
    accounts.set_user(COMMAND_LINE, "opal", roles=["operator"], groups=["finanse"])
    assert "There is no group" not in signed_in("ada").get("/runs/").text
    assert signed_in("opal").get(run.get_absolute_url()).status_code == 200
    assert list(check_teams()) == []


def test_admins_are_told_what_has_lost_sight_of_a_team_until_it_is_mended(runs, cast, signed_in):
    hook = partial(destinations.add, cast.ada, Channel.WEBHOOK, "https://hooks.example.com/in")
    hook(name="Warehouse")
    hook(name="Vault", events=["audit.sealed"])
    hook(audience="team:finance")
    accounts.add_user(COMMAND_LINE, "prometheus", roles=["viewer"])
    authenticate(token := add_token(COMMAND_LINE, "prometheus"))
    losses = [
        "Warehouse was for everything, and hears nothing of the team managers.",
        f"The token {token[:14]} of prometheus gets no metrics or runs of the teams finance, managers.",
    ]
    assert [finding.text for finding in check_teams()] == losses
    for name, page, is_told in (("ada", "/", True), ("ada", "/notifications/", True), ("opal", "/", False)):
        assert [loss in text_of(signed_in(name).get(page).text) for loss in losses] == [is_told] * 2
    hook(audience="group:managers")
    accounts.set_user(COMMAND_LINE, "prometheus", roles=["viewer"], groups=["finance"])
    assert list(check_teams()) == []


def test_an_operator_is_offered_a_hold_only_on_a_tool_that_no_other_team_uses(both, signed_in):
    assert "Hold the tool" in both.get("/tools/pay/").text
    accounts.set_user(COMMAND_LINE, "bo", roles=["operator"], groups=["finance"])
    page = signed_in("bo").get("/tools/pay/").text
    assert ("Hold the tool" in page, "ask an admin to hold it" in page) == (False, True)
