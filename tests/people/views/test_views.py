from io import StringIO

from django.core.management import call_command
from playwright.sync_api import expect

from people import accounts, tokens
from tests.support.browser import accessibility_violations
from tests.support.visiting import PASSWORD, code_for, is_in, recorded, sign_in


def test_the_last_admin_cannot_lock_everyone_out(cast, signed_in):
    ada, page = signed_in("ada"), f"/people/{cast.ada.user_id}/"
    assert "last admin" in ada.post(page, {"roles": ["viewer"], "email": "ada@example.com"}).text
    assert "last admin" in ada.post(f"{page}disable/", follow=True).text
    assert (accounts.find_user("ada").email, recorded("user.disabled")) == ("", [])
    ada.post(f"/people/{cast.val.user_id}/", {"roles": ["admin"]})
    assert ada.post(page, {"roles": ["viewer"]}).url == "/accounts/"


def test_mistakes_come_back_on_the_form_and_people_are_found(signed_in):
    ada = signed_in("ada")
    for path, form, advice in [
        ("add/", {"name": "ABE "}, "exists already"),
        ("add/", {"name": "<b>"}, "&lt;b&gt;&#x27; cannot name a user"),
        ("add/", {"name": "ana", "email": "nowhere"}, "must be an email address"),
        ("groups/", {"name": "a|b"}, "cannot name a group"),
        ("groups/1/", {"username": "faye"}, "Did you mean"),
        ("tokens/add/", {"user": "abe", "roles": ["admin"]}, "does not have the admin role"),
        ("tokens/add/", {"user": "abe", "days": 0}, "from 1 to"),
    ]:
        assert advice in ada.post(f"/people/{path}", form).text
    for wanted, found in [(" Finance", "fay fin max"), ("requester", "max rae"), ("OPA\0", "opal"), ("%", "")]:
        assert [each.username for each in ada.get("/people/", {"q": wanted}).context["page"]] == found.split()


def test_people_revoke_their_own_tokens_and_nobody_elses(cast, signed_in):
    own, other, abe = tokens.add_token(cast.ada, "abe"), tokens.add_token(cast.ada, "fay"), signed_in("abe")
    assert [token.prefix for token in abe.get("/accounts/").context["tokens"]] == [own[:14]]
    assert [abe.post(f"/people/tokens/{each[:14]}/revoke/").status_code for each in (own, other)] == [302, 403]
    assert (tokens.authenticate(own), tokens.authenticate(other).name) == (None, "fay")


def test_the_command_line_does_the_same(cast):
    def sayso(*arguments):
        call_command(*arguments, stdout=(out := StringIO()))
        return out.getvalue()

    client = sign_in("abe").client
    sayso("user", "sign-out", "abe")
    sayso("user", "email", "Abe", " abe@example.com")
    assert (is_in(client), accounts.find_user("abe").email) == (False, "abe@example.com")
    sayso("token", "add", "abe", "--days=7", "--note=nightly job")
    assert sayso("token", "list").split()[-4:] == ["UTC", "never", "nightly", "job"]


def test_an_admin_on_a_phone_brings_someone_in_and_shuts_them_out(cast, site, open_as):
    phone = {"viewport": {"width": 375, "height": 700}}
    ada = open_as(f"{site}/people/groups/", "ada", typing=True, **phone)

    def press(page, name, role="button"):
        with page.expect_navigation():
            page.get_by_role(role, name=name, exact=True).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

    for link in ada.get_by_label("Main", exact=True).get_by_role("link").all():
        expect(link).to_be_in_viewport(ratio=1)
    ada.get_by_label("New group").fill("On-Call")
    press(ada, "Add the group")
    ada.goto(f"{site}/people/add/")
    ada.get_by_label("Username").fill("Ana")
    for tick in ("approver", "on-call"):
        ada.get_by_label(tick, exact=True).check()
    press(ada, "Add this person")
    link = ada.inner_text("#link")
    press(ada, "Go to their page", "link")
    press(ada, "Make a token", "link")
    press(ada, "Make it")
    secret = ada.inner_text("#secret")
    assert tokens.authenticate(secret).groups == {"on-call"}

    ada.goto(link)
    for field in ada.get_by_label("New password").all():
        field.fill(PASSWORD)
    press(ada, "Set the password")
    ana = open_as(f"{site}/accounts/authenticator/", "ana", color_scheme="dark", **phone)
    assert accessibility_violations(ana) == []
    ana.get_by_label("Code", exact=True).fill(code_for(ana.inner_text("#key")))
    ana.get_by_label("Your password").fill(PASSWORD)
    press(ana, "Ask for a code at every sign-in")

    ada.get_by_text("Menu", exact=True).click()
    press(ada, "People", "link")
    press(ada, "ana", "link")
    expect(ada.get_by_text("Last used")).to_be_visible()
    assert accessibility_violations(ada) == []
    press(ada, "Disable this person")
    expect(ada.get_by_text("ana is disabled")).to_be_visible()
    press(ana, "I have kept them", "link")
    assert ("/accounts/login/" in ana.url, tokens.authenticate(secret)) == (True, None)
