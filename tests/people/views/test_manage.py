"""Two admins with the same page open, and the names that are typed into a token."""

import pytest
from django.core.management import call_command

from people import accounts
from people.models import Token
from people.signin import totp
from runs.models import PublishedAgent
from sayso.exceptions import NotFound
from tests.support.forms import Page, browser_of, form_on


@pytest.fixture
def page_of_max(cast):
    return form_on(browser_of("ada"), f"/people/{cast.max.user_id}/", "Save the changes")


def max_now():
    user = accounts.find_user("max")
    return user.email, user.roles, sorted(user.as_actor().groups)


@pytest.mark.both_databases
def test_saving_an_email_from_a_stale_page_gives_no_role_or_group_back(cast, page_of_max):
    accounts.set_user(cast.ada, "max", roles=["requester"], groups=["managers", "legal"])
    page_of_max.send(email="max@example.com")
    assert max_now() == ("max@example.com", ["requester"], ["legal", "managers"])


def test_both_admins_ticks_are_kept(cast, page_of_max):
    accounts.set_member(cast.ada, "finance", "max", belongs=False)
    accounts.set_user(cast.ada, "max", roles=["requester"], groups=["managers"])
    page_of_max.send(roles=["approver", "viewer"])
    assert max_now() == ("", ["viewer"], ["managers"])


def test_a_stale_page_that_is_refused_once_still_gives_nothing_back(cast, page_of_max):
    accounts.set_user(cast.ada, "max", roles=["requester"], groups=[])
    Page(page_of_max.send(email="max")).form("Save the changes").send(email="max@example.com")
    assert max_now() == ("max@example.com", ["requester"], [])


def test_a_field_that_both_changed_is_pointed_out_before_it_is_replaced(cast, page_of_max):
    accounts.set_email(cast.ada, "max", "theirs@example.com")
    accounts.set_user(cast.ada, "max", roles=["requester"], groups=[])
    warned = page_of_max.send(email="mine@example.com")
    assert (warned.status_code, "changed this to “theirs@example.com”" in warned.text) == (409, True)
    assert max_now()[0] == "theirs@example.com"
    Page(warned).form("Save the changes").send()
    assert max_now() == ("mine@example.com", ["requester"], [])


def test_a_stale_rule_for_signing_in_lifts_nobodys_duty(cast):
    form = form_on(browser_of("ada"), "/people/sign-in/", "Save the rule")
    totp.require(cast.ada, ["approver"])
    session = form.client.session
    session["method"] = "single sign-on"  # Or she would now be sent to set up an app of her own.
    session.save()
    form.send(roles=["operator"])
    assert totp.required_roles() == ["approver", "operator"]


def test_a_stale_group_page_changes_only_its_one_member(cast):
    form = form_on(browser_of("ada"), groups_page := f"/people/groups/{accounts.find_group('finance').pk}/", "Add")
    accounts.set_member(cast.ada, "finance", "fin", belongs=False)
    assert form.send(username="abe").url == groups_page
    assert sorted(accounts.find_group("finance").members.values_list("username", flat=True)) == ["abe", "fay", "max"]


@pytest.fixture
def support(cast):
    PublishedAgent.objects.create(name="support", kind="workflow")


@pytest.mark.parametrize(("typed", "advice"), [("suport", "Did you mean “support”"), ("support, bot", "its spelling")])
def test_the_form_refuses_an_unknown_agent_unless_it_is_said_to_be_new(support, typed, advice):
    refused = form_on(browser_of("ada"), "/people/tokens/add/?user=rae", "Make it").send(agents=typed, days="1,000")
    assert (advice in refused.text, Token.objects.count()) == (True, 0)
    Page(refused).form("Make it").send(new_agents="on")
    assert Token.objects.get().agents == sorted(typed.split(", "))


@pytest.mark.parametrize("typed", ["suport", "Support"])
def test_the_command_refuses_a_misspelt_agent(support, typed):
    with pytest.raises(NotFound, match="Did you mean 'support'"):
        call_command("token", "add", "rae", "--agent", typed)
    assert not Token.objects.exists()


def test_the_command_takes_agents_that_are_yet_to_be_seen(support):
    call_command("token", "add", "rae", "--agent", "bot", "--new-agent", "support2")
    assert Token.objects.get().agents == ["bot", "support2"]
