import re

import pytest
from django.core.management import call_command
from django.test import Client
from standardwebhooks import Webhook

from approvals.models import Channel, Destination
from approvals.notifications import destinations
from tests.support.visiting import recorded


def test_a_webhooks_secret_is_shown_once_and_signs_its_test(signed_in, receiver):
    ada = signed_in("ada")
    added = ada.post("/notifications/add/webhook/", {"target": f" {receiver.url} ", "events": ["run.ended"]})
    secret = re.search(r"whsec_[^<]+", added.text)[0]
    page = Destination.objects.get().get_absolute_url()
    assert "The test was sent" in ada.post(f"{page}test/", {"back": "destination"}, follow=True).text
    [request] = receiver.requests
    assert Webhook(secret).verify(request.raw, request.headers)["type"] == "test"
    for path in (page, "/notifications/", "/audit/"):
        assert not re.search("whsec_|t0ken", ada.get(path).text)


def test_a_bad_address_keeps_what_was_typed(signed_in):
    answer = signed_in("ada").post("/notifications/add/mail/", {"target": "finance", "audience": "group:finance"})
    assert answer.status_code == 422
    assert "not an email address" in answer.text
    assert 'value="group:finance" selected' in answer.text


def test_admins_see_a_failure_from_any_page_and_can_retry(cast, signed_in, receiver, ask, send):
    destination, _ = destinations.add(cast.ada, Channel.WEBHOOK, receiver.url)
    receiver.statuses = [502]
    ask()
    send()
    ada = signed_in("ada")
    assert "Notifications (1 failing)" in ada.get("/runs/").text
    assert "The receiver answered 502." in ada.get("/notifications/").text
    assert "1 has not arrived" in ada.get(destination.get_absolute_url()).text
    ada.post(f"{destination.get_absolute_url()}retry/")
    send()
    assert len(receiver.requests) == 2
    assert "failing" not in ada.get("/runs/").text


@pytest.mark.parametrize("name", ["fay", "opal", "val", "rae", None])
def test_only_admins_see_or_set_destinations(cast, signed_in, receiver, name):
    page = destinations.add(cast.ada, Channel.WEBHOOK, receiver.url, audience="group:finance")[0].get_absolute_url()
    client, refused = (signed_in(name), (403, 404)) if name else (Client(), (302,))
    for path in ("/notifications/", "/notifications/add/chat/", page):
        assert client.get(path).status_code in refused
    for path in ("/notifications/add/webhook/", *(f"{page}{act}/" for act in ("test", "switch", "retry", "remove"))):
        assert client.post(path, {"target": receiver.url}).status_code in refused
    assert ([each.state for each in Destination.objects.all()], receiver.requests) == (["on"], [])


def test_people_switch_their_own_mail_and_nothing_else(cast, smtp, signed_in, receiver):
    chat, _ = destinations.add(cast.ada, Channel.WEBHOOK, receiver.url, audience="user:fay")
    fay = signed_in("fay")
    listed = fay.get("/notifications/mine/").text
    assert "fay@example.com" in listed
    assert "fin@example.com" not in listed
    own, others = (Destination.objects.get(audience=f"user:{name}", of_account=True) for name in ("fay", "fin"))
    switched = [fay.post(f"{each.get_absolute_url()}switch/", {"state": "off"}) for each in (own, others, chat)]
    assert [answer.status_code for answer in switched] == [302, 404, 403]
    assert list(Destination.objects.filter(state="off")) == [own]
    assert signed_in("ada").post(f"{own.get_absolute_url()}remove/").status_code == 409


def test_webhooks_on_one_host_are_told_apart_with_or_without_names(cast, signed_in, receiver):
    ada = signed_in("ada")
    for name in ("Billing <sync>", "", ""):
        ada.post("/notifications/add/webhook/", {"target": receiver.url, "name": name})
    titles = re.findall(r'class="row-link"[^>]*>([^<]+)', ada.get("/notifications/").text)
    assert (len(set(titles)), titles[0]) == (3, "Billing &lt;sync&gt;")
    taken = ada.post("/notifications/add/webhook/", {"target": receiver.url, "name": "billing  <SYNC>"})
    assert list(taken.context["form"].errors) == ["name"]


def test_a_destination_is_renamed_on_the_record(cast, signed_in, receiver):
    page = destinations.add(cast.ada, Channel.WEBHOOK, receiver.url)[0].get_absolute_url()
    assert "<h1>Ledger</h1>" in signed_in("ada").post(page, {"name": "Ledger"}, follow=True).text
    assert [event["name"] for event in recorded("destination.renamed")] == ["Ledger"]
    assert signed_in("opal").post(page, {"name": "Mine"}).status_code == 403


def test_the_command_names_and_renames_webhooks(db, receiver, capsys):
    call_command("webhook", "add", receiver.url, "--name", "Ledger")
    assert Destination.objects.get().name == "Ledger"
    call_command("webhook", "rename", Destination.objects.get().id, "Old ledger")
    call_command("webhook", "list")
    assert capsys.readouterr().out.endswith("Old ledger\n")
