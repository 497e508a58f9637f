"""Linking a Slack account to a person, and unlinking it."""

import re
import time

import pytest
from django.db import connection
from django.test import Client

from approvals.models import SlackAccount
from approvals.slack import commands, linking
from people import accounts, admin_chain
from people.models import Passkey, User
from people.roles import COMMAND_LINE
from people.signin import oidc, passkeys, passwords
from sayso.exceptions import Forbidden
from tests.support.forms import Page, browser_of, form_on
from tests.support.pages import text_of
from tests.support.slack import BOT_TOKEN, WORKSPACE, link, live_markup, words
from tests.support.slack_app import command_payload, link_in
from tests.support.visiting import PASSWORD, recorded

pytestmark = pytest.mark.usefixtures("cast", "slack")
LINK = "/accounts/slack/"


def just_signed_in(name, seconds_ago=0):
    session = (client := browser_of(name)).session
    session["signed in at"] = time.time() - seconds_ago
    session.save()
    return client


def command_for(client):
    return re.search("/sayso (link [A-Z0-9-]+)", form_on(client, LINK, "Get a code").send().text)[1]


def say(name, text, **where):
    answer = commands.handle(command_payload(name, text, **where))
    assert answer["response_type"] == "ephemeral"
    return answer


def links():
    return list(SlackAccount.objects.values_list("user__username", "workspace", "member"))


def test_a_code_typed_in_slack_and_confirmed_in_sayso_links_the_two():
    fay = just_signed_in("fay")
    assert LINK in Page(fay.get("/accounts/")).links
    page = fay.get(link_in(say("faye", command_for(fay))))
    assert "faye in Example Member ID U0FAYE" in text_of(page.text)
    assert links() == []

    assert "Linked to faye (U0FAYE)" in Page(page).form("Yes, link it").send(follow=True).text
    assert links() == [("fay", WORKSPACE, "U0FAYE")]
    [event] = recorded("slack.linked")
    assert (event["subject"], event["workspace"], event["member"]) == ("fay", WORKSPACE, "U0FAYE")


@pytest.mark.parametrize("typed", [str.lower, "`{}`".format, lambda text: f" {text.replace('-', ' ')}\u00a0\n"])
def test_the_code_is_taken_as_people_type_it(typed):
    assert link_in(say("fay", typed(command_for(just_signed_in("fay")))))


def test_a_link_that_is_sent_to_someone_else_links_nothing():
    sent, fay = link_in(say("abe", command_for(just_signed_in("abe")))), just_signed_in("fay")
    form = form_on(fay, LINK, "Get a code")
    for answer in (fay.get(sent), fay.post(sent, form.values)):
        assert "was made for someone else" in answer.text
    assert links() == []


def test_a_code_that_is_sent_to_someone_else_links_nothing():
    abe = just_signed_in("abe")
    answer = say("fay", command := command_for(abe))
    assert "to abe in Sayso. If that is not you, stop here." in words(answer)
    assert just_signed_in("fay").get(link_in(answer)).status_code == 422
    assert abe.get(f"{LINK}confirm/?key={command.split()[1]}").status_code == 422
    assert links() == []


def test_a_code_and_a_link_each_work_once():
    fay = just_signed_in("fay")
    address = link_in(say("fay", command := command_for(fay)))
    assert "has been used" in words(say("abe", command))
    form_on(fay, address, "Yes").send()
    form_on(fay, "/accounts/", "Unlink Slack").send()
    assert "has been used" in fay.get(address).text


@pytest.mark.parametrize("ending", ["time", "signing out everywhere"])
def test_an_unused_code_or_link_ends_with(ending, cast, move_clock):
    fay = just_signed_in("fay")
    address, command = link_in(say("fay", command_for(fay))), command_for(fay)
    move_clock(minutes=10) if ending == "time" else accounts.end_sessions(cast.ada, "fay")
    assert "Get a new code" in words(say("fay", command))
    assert just_signed_in("fay").get(address).status_code == 422


def test_the_database_holds_neither_secret_nor_the_token():
    fay = just_signed_in("fay")
    address, command = link_in(say("fay", command_for(fay))), command_for(fay)
    dump = "".join(connection.connection.iterdump())
    assert dump.count('INSERT INTO "console_cache"') == 2
    for secret in (address.split("=")[1], command.split()[1], command.split()[1].replace("-", ""), BOT_TOKEN):
        assert secret not in dump


def test_someone_from_another_workspace_is_refused_and_does_not_use_the_code_up():
    command = command_for(just_signed_in("fay"))
    assert "Only a member of the workspace" in words(say("fay", command, workspace="T0OTHER"))
    assert link_in(say("fay", command))


def test_a_slack_user_is_linked_to_only_one_person():
    fay, fin = just_signed_in("fay"), just_signed_in("fin")
    first, second = (form_on(each, link_in(say("shared", command_for(each))), "Yes") for each in (fay, fin))
    first.send()
    assert "linked to fay already" in second.send().text
    assert "linked to fay already" in words(say("shared", command_for(fin)))
    assert links() == [("fay", WORKSPACE, "U0SHARED")]


def test_a_person_is_linked_to_only_one_slack_user():
    fay = just_signed_in("fay")
    first, second = (form_on(fay, link_in(say(name, command_for(fay))), "Yes") for name in ("one", "two"))
    first.send()
    assert "linked a Slack account already" in second.send().text
    assert links() == [("fay", WORKSPACE, "U0ONE")]


def test_each_step_needs_a_recent_sign_in():
    fay, stale = just_signed_in("fay"), just_signed_in("fay", seconds_ago=601)
    address, token = link_in(say("fay", command_for(fay))), form_on(stale, "/accounts/", "Sign out of all").values
    for answer in (stale.post(LINK, token), stale.get(address), stale.post(address, token)):
        assert answer.url.startswith("/accounts/login/?again=1")
    assert Client().get(address).url.startswith("/accounts/login/")
    assert links() == []


def test_with_slack_down_the_page_says_so(slack):
    slack.failures["auth.test"] = [503]
    form = form_on(just_signed_in("fay"), LINK, "Get a code")
    assert "Slack answered 503. Try again" in form.send().text
    assert "/sayso link" in form.send().text


def test_codes_are_limited():
    user = User.objects.get(username="fay")
    for _ in range(10):
        linking.new_code(user, "")
    assert form_on(just_signed_in("fay"), LINK, "Get a code").send().status_code == 429


@pytest.mark.parametrize("way", ["own page", "admin's page", "slack", "disabling"])
def test_unlinking_is_recorded_and_moves_the_authority(way, cast):
    link("fay", "fin")
    before = admin_chain.authority()
    if way == "own page":
        form_on(browser_of("fay"), "/accounts/", "Unlink Slack").send()
    elif way == "admin's page":
        form_on(browser_of("ada"), f"/people/{cast.fay.user_id}/", "Unlink Slack").send()
    elif way == "slack":
        assert "no longer linked" in words(say("fay", "unlink"))
    else:
        browser_of("fay")  # Ending her session is recorded too, by a change within the change.
        accounts.set_active(cast.ada, "fay", active=False)
        accounts.set_active(cast.ada, "fay", active=True)
    assert links() == [("fin", WORKSPACE, "U0FIN")]
    assert [(each["subject"], each["member"]) for each in recorded("slack.unlinked")] == [("fay", "U0FAY")]
    assert admin_chain.authority() != before


@pytest.mark.parametrize("way", ["reset link", "password set", "passkeys reset", "identity removed"])
def test_taking_an_account_back_unlinks_what_a_thief_may_have_linked(way, cast):
    link("fay", "fin")
    if way == "reset link":
        token = passwords.reset_path(cast.ada, "fay").split("/")[-2]
        passwords.reset(cast.fay.user_id, token, PASSWORD, "127.0.0.1")
    elif way == "password set":
        accounts.set_password(COMMAND_LINE, "fay", PASSWORD)
    elif way == "passkeys reset":
        Passkey.objects.create(user_id=cast.fay.user_id, name="Phone", sign_count=0, is_synced=False)
        passkeys.reset(cast.ada, "fay")
    else:
        User.objects.filter(username="fay").update(sso_issuer="https://id.example.com", sso_subject="s")
        oidc.link_identity(COMMAND_LINE, "fay", "")
    assert links() == [("fin", WORKSPACE, "U0FIN")]
    assert [each["subject"] for each in recorded("slack.unlinked")] == ["fay"]
    assert admin_chain.verify()


def test_changing_ones_own_password_keeps_the_link(cast):
    link("fay")
    accounts.set_password(cast.fay, "fay", PASSWORD)
    assert links() == [("fay", WORKSPACE, "U0FAY")]


def test_only_an_admin_unlinks_someone_else(cast):
    link("fay")
    with pytest.raises(Forbidden):
        linking.unlink(cast.fin, "fay")
    assert "not linked" in words(say("fay", "unlink", workspace="T0OTHER"))
    assert len(links()) == 1


def test_a_name_forms_no_mention_or_link_in_slack_and_no_markup_in_sayso(cast):
    user = accounts.add_user(cast.ada, "x@here.com")
    SlackAccount.objects.create(user=user, workspace=WORKSPACE, member="U0X", name="<b>x")
    answer = say("x", "")
    assert ("linked to x@here.com" in words(answer), live_markup(answer)) == (True, [])
    for page in (browser_of("ada").get(f"/people/{user.pk}/"), browser_of(user.username).get("/accounts/")):
        assert "Linked to &lt;b&gt;x (U0X)" in page.text
