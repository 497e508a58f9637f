"""Adding, naming, removing and resetting passkeys, on their pages."""

from contextlib import closing

import pytest
from django.core.management import call_command
from django.test import override_settings
from playwright.sync_api import expect

from people import accounts
from people.models import Passkey
from people.signin import passkeys, totp
from sayso.exceptions import Conflict, Forbidden
from tests.support.browser import accessibility_violations
from tests.support.forms import copy_of, form_on
from tests.support.passkeys import Device, add_in_browser, at_localhost, b64, give_passkey, local_client, plug_in, touch
from tests.support.receivers import MailServer
from tests.support.services import wait_for
from tests.support.shop import Shop
from tests.support.visiting import is_in, recorded, sign_in

ADD, OPTIONS, AGAIN = "/accounts/passkeys/add/", "/accounts/passkeys/add/options/", "/accounts/login/?again=1"


def by_password(name="abe"):
    return sign_in(name, client=local_client()).client


def add(client, device, name="Phone"):
    return client.post(ADD, {"name": name, "credential": device.create(client.get(OPTIONS).json())})


def page_of(device):
    return f"/accounts/passkeys/{Passkey.objects.get(credential_id=b64(device.id)).pk}/"


def test_a_passkey_is_added_on_the_record_with_its_key_and_its_name_stays_text(cast):
    client, device = by_password(), Device()
    assert add(client, device, " <b>Work\n phone ").url == "/accounts/"
    page = client.get("/accounts/").text
    assert ("&lt;b&gt;Work phone" in page, "<b>Work" in page) == (True, False)
    [event] = recorded("passkey.added")
    wanted = {"subject": "abe", "credential_id": b64(device.id), "public_key": b64(device.public_key)}
    assert event.items() >= (wanted | {"rp_id": "localhost", "origin": "http://localhost"}).items()
    assert client.get(OPTIONS).json()["excludeCredentials"][0]["id"] == b64(device.id)


@pytest.mark.parametrize("traits", [{"verifies": False}, {"origin": "http://localhost:3000"}])
def test_one_without_a_pin_or_from_another_site_is_refused_and_the_name_is_kept(cast, traits):
    page = add(by_password(), Device(**traits), "Mine").text
    assert ("could not be verified" in page, 'value="Mine"' in page, Passkey.objects.count()) == (True, True, 0)


def test_nobody_can_add_another_persons_credential(cast):
    assert "added already" in add(by_password(), give_passkey("ada")).text


def test_there_is_a_limit_which_is_met_before_a_device_makes_one(cast, monkeypatch):
    monkeypatch.setattr(passkeys, "MAX_PASSKEYS", 1)
    assert "at most 1" in touch(give_passkey("abe")).client.get(OPTIONS).json()["detail"]


def test_an_older_session_must_sign_in_again_to_add_one(cast, later):
    client = by_password()
    later(minutes=9)
    answer = Device().create(client.get(OPTIONS).json())
    later(minutes=2)
    assert client.get(OPTIONS).status_code == 409
    assert client.post(ADD, {"credential": answer}).url.startswith(AGAIN)
    assert "Confirm that it is you" in client.get(ADD, follow=True).text
    assert sign_in("abe", client=client, next=ADD).url == ADD
    assert add(client, Device()).url == "/accounts/"


def test_a_password_alone_cannot_change_the_factors_of_someone_who_has_a_passkey(cast):
    device, client = give_passkey("abe"), by_password()
    for page in (ADD, f"{page_of(device)}remove/", "/accounts/authenticator/"):
        assert client.post(page).url.startswith(AGAIN)
    assert sign_in("abe", client=client, next=ADD).url == "/accounts/code/"
    assert touch(device, client, "/accounts/code/").url == ADD
    assert add(client, Device()).url == "/accounts/"


def test_its_owner_is_told_by_mail_and_at_the_next_sign_in_by_other_means(cast):
    accounts.set_email(cast.ada, "abe", "abe@example.com")
    with closing(MailServer()) as smtp, override_settings(EMAIL_HOST="127.0.0.1", EMAIL_PORT=smtp.port):
        device = give_passkey("abe")
        [mail] = wait_for(lambda: smtp.messages, "the mail")
    assert "A passkey was added to the account abe" in mail.body
    browsers = [touch(device).client, by_password(), by_password()]
    assert ["was added to your account" in each.get("/accounts/").text for each in browsers] == [False, True, False]


def test_a_double_tap_adds_once_and_signs_in_once(cast):
    client, device = by_password(), Device()
    form, answer = form_on(client, ADD, "Add a passkey"), device.create(client.get(OPTIONS).json())
    assert [form.send(credential=answer).url for _ in range(2)] == ["/accounts/"] * 2
    form = form_on(local_client(), "/accounts/login/?next=/runs/", "Use a passkey")
    answer = device.get(form.client.get("/accounts/login/challenge/").json())
    form.send(client=copy_of(form.client), credential=answer)
    assert (form.send(credential=answer).url, is_in(form.client)) == ("/runs/", True)
    assert [len(recorded(type)) for type in ("passkey.added", "signin.succeeded", "signin.failed")] == [1, 2, 0]


def test_only_its_owner_renames_or_removes_it(cast):
    page, ada = page_of(give_passkey("abe")), by_password("ada")
    assert [ada.post(each, {"name": "Hers"}).status_code for each in (page, f"{page}remove/")] == [404, 404]
    form_on(by_password(), page, "Save the name").send(name="Tablet")
    assert Passkey.objects.get().name == recorded("passkey.renamed")[0]["name"] == "Tablet"


def test_removing_one_ends_the_other_sessions(cast):
    device = give_passkey("abe")
    here, lost = touch(device).client, touch(device).client
    form_on(here, page_of(device), "Remove this passkey").send()
    assert (is_in(here), is_in(lost), is_in(touch(device).client)) == (True, False, False)
    assert recorded("passkey.removed")[0]["public_key"] == b64(device.public_key)


def test_a_passkey_meets_the_rule_for_a_second_factor_and_the_last_one_stays(cast):
    totp.require(cast.ada, ["approver"])
    client, device = by_password(), Device()
    assert ADD in client.get("/approvals/", follow=True).text
    add(client, device)
    assert is_in(client)
    assert "needs a second factor" in client.post(f"{page_of(device)}remove/", follow=True).text
    add(client, Device())
    assert client.post(f"{page_of(device)}remove/").url == "/accounts/"


def test_the_only_way_to_sign_in_stays(cast):
    user = accounts.add_user(cast.ada, "linked")
    give_passkey("linked")
    with pytest.raises(Conflict, match="only way"):
        passkeys.remove(user, Passkey.objects.get().pk)


@pytest.mark.parametrize("by_command", [False, True])
def test_an_admin_resets_them_all_which_ends_every_session(cast, by_command):
    devices = [give_passkey("abe"), give_passkey("abe")]
    lost = touch(devices[0]).client
    with pytest.raises(Forbidden):
        passkeys.reset(cast.abe, "abe")
    if by_command:
        call_command("user", "reset-passkeys", "abe")
    else:
        form_on(by_password("ada"), f"/people/{cast.abe.user_id}/", "Reset the passkeys").send()
    assert (is_in(lost), is_in(touch(devices[1]).client)) == (False, False)
    assert [each["credential_id"] for each in recorded("passkey.removed")] == [b64(each.id) for each in devices]


def test_in_chromium_one_touch_leads_from_a_notices_link_to_the_approval(engine, cast, site, open_as):
    engine.run(Shop().goodwill, 5, policies="policies: [{name: ask, then: ask}]")
    link = f"{at_localhost(site)}/approvals/{engine.pending()[0].approval.id}/"
    page = open_as(f"{at_localhost(site)}/accounts/", "abe", viewport={"width": 375, "height": 667})
    device = plug_in(page)
    add_in_browser(page, site)
    page.context.clear_cookies()
    page.goto(link)
    device("setUserVerified", isUserVerified=False)
    page.get_by_role("button", name="Use a passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("No passkey was used")
    assert accessibility_violations(page) == []
    device("setUserVerified", isUserVerified=True)
    page.get_by_role("button", name="Use a passkey").click()
    page.wait_for_url(link)
    expect(page.get_by_role("button", name="Approve").first).to_be_visible()


@pytest.mark.full
def test_a_browser_without_passkeys_says_so(cast, site, open_as):
    page = open_as(f"{at_localhost(site)}{ADD}", "abe")
    page.evaluate("delete window.PublicKeyCredential")
    page.get_by_role("button", name="Add a passkey").click()
    expect(page.get_by_role("alert")).to_contain_text("This browser cannot use passkeys")
