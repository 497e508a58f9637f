"""An auditor's whole job, in the console and over the API."""

import json
from collections import deque
from urllib.parse import urlsplit

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.urls import resolve
from playwright.sync_api import expect

from approvals.audit import export, seals, verify_jobs
from console.settings import read_provider
from people import accounts, admin_chain
from people.models import AdminEvent, User
from people.roles import Role
from people.signin import totp
from people.tokens import add_token, authenticate
from runs.models import Event
from tests.support.api import problem
from tests.support.browser import accessibility_violations
from tests.support.forms import Page, browser_of, form_on
from tests.support.visiting import PASSWORD


@pytest.fixture
def ines(cast):
    accounts.add_user(cast.ada, "ines", roles=["auditor"], password=PASSWORD)
    return browser_of("ines")


def test_every_link_opens_and_no_form_changes_anything(ines, shop, engine, cast):
    done, waiting = shop.pay(100, "abe"), shop.pay(100)
    seals.seal(cast.ada)
    seen, forms = set(), set()
    queue = deque(
        ["/audit/", f"/runs/{done.id}/", f"/runs/{waiting.id}/", f"/approvals/{engine.pending()[0].approval.id}/"]
    )
    starts = set(queue)
    while queue:
        parts = urlsplit(address := queue.popleft())
        if parts.netloc or parts.path.startswith(("/static/", "/accounts/", "/notifications/mine")):
            continue
        if (kind := address if address in starts else resolve(parts.path).url_name) not in seen:
            seen.add(kind)
            response = ines.get(address, follow=True)
            assert response.status_code == 200, address
            if response["Content-Type"].startswith("text/html"):
                page = Page(response)
                queue += page.links
                forms |= {urlsplit(form.action).path for form in page.forms if form.buttons}
    assert forms == {"/accounts/logout/", "/audit/export/", "/audit/verify/"}
    assert {"policies", "policy_version", "audit_rights", "audit_run", "audit_execution", "audit_retention"} <= seen


def test_an_auditor_starts_on_the_audit_page(ines):
    assert Client().post("/accounts/login/", {"login": "ines", "password": PASSWORD}).url == "/audit/"


def test_the_role_can_be_given_on_the_people_pages_and_by_single_sign_on(cast, monkeypatch):
    form_on(browser_of("ada"), "/people/add/", "Add this person").send(name="ola", roles=["auditor"])
    assert User.objects.get(username="ola").roles == ["auditor"]
    assert ">ola<" in browser_of("ada").get("/people/?q=auditor").text
    for name, value in {"ISSUER": "http://127.0.0.1", "CLIENT_ID": "sayso", "ROLES": "Audit=Auditor"}.items():
        monkeypatch.setenv(f"SAYSO_OIDC_{name}", value)
    assert read_provider().roles == {"audit": {"auditor"}}


def test_verifying_needs_no_script_and_takes_a_kept_seal(ines, shop, cast):
    shop.pay(5)
    seal, before = seals.seal(cast.ada), admin_chain.chain_head()
    kept = SimpleUploadedFile("seals.txt", f"\ufeff{seal.line}\r\n".encode())
    address = form_on(ines, "/audit/verify/", "Verify now").send(file=kept).url
    waiting = ines.get(address).text
    assert ('http-equiv="refresh"' in waiting, "Intact" in waiting) == (True, False)
    verify_jobs.work()
    done = ines.get(address).text
    assert ("<h2>Intact" in done, f"sealed up to {seal.time}" in done, "http-equiv" in done) == (True, True, False)
    assert admin_chain.chain_head() == before


def test_a_seal_that_the_record_no_longer_holds_fails_the_check(ines):
    later = seals.Seal("2031-01-31T09:00:00Z", admin_chain.chain_head() + 1, "0" * 64)
    address = form_on(ines, "/audit/verify/", "Verify now").send(seals=later.line).url
    verify_jobs.work()
    shown = ines.get(address).text
    assert ("does not hold what was sealed" in shown, "Intact" in shown) == (True, False)


def test_a_seal_that_is_cut_short_is_refused_and_kept_in_the_form(ines, cast):
    typed = seals.seal(cast.ada).line[:60]
    refused = form_on(ines, "/audit/verify/", "Verify now").send(seals=typed)
    assert (refused.status_code, typed in refused.text, verify_jobs.latest(cast.ada)) == (422, True, [])


def test_the_page_follows_a_verification_to_its_end_on_a_phone(ines, shop, site, open_as, monkeypatch):
    run = shop.pay(5)
    Event.objects.filter(run=run, seq=3).update(actor="fay")
    monkeypatch.setattr(verify_jobs, "WORK_SECONDS", 0)
    monkeypatch.setattr(verify_jobs, "SAVE_SECONDS", 0)
    page = open_as(f"{site}/audit/verify/", "ines")
    page.set_viewport_size({"width": 375, "height": 800})
    page.get_by_role("button", name="Verify now").click()
    expect(page.get_by_role("heading", name="Waiting to begin")).to_be_visible()
    verify_jobs.work(lambda: expect(page.get_by_role("progressbar")).to_be_visible())
    expect(page.get_by_text(f"Event 3 of run {run.id}")).to_be_visible()
    assert accessibility_violations(page) == []


def test_the_whole_job_can_be_done_over_the_api(ines, shop, cast, api):
    run, client, seal = shop.pay(100, "abe"), api("ines"), seals.seal(cast.ada)
    [started] = client.items("/audit/events", kind="executions")
    assert (started["run"], started["title"], started["badges"]) == (run.id, "Started refund", ["Done"])
    assert [each["name"] for each in client.get("/audit/policies").json()["policies"]] == ["small", "huge", "large"]
    assert client.get("/audit/policies", version=0).json()["policies"] == []
    assert {each["name"]: each["roles"] for each in client.get("/audit/rights").json()["people"]}["ines"] == ["auditor"]
    assert (client.get("/audit/retention").json(), client.get("/audit/seal").json()["seal"]) == ({"*": None}, seal.line)
    asked = client.post("/audit/verifications", {"seals": [seal.line]}).json()
    verify_jobs.work()
    done = client.get(f"/audit/verifications/{asked['id']}").json()
    assert (asked["state"], done["state"], done["runs"], done["sealed_up_to"]) == ("waiting", "intact", 1, seal.time)
    lines = client.post("/audit/exports", {"format": "csv"}).getvalue().splitlines(keepends=True)
    assert export.check(lines, seals.public_key())["altered"] == 0
    assert AdminEvent.objects.get(type="audit.exported").actor == "ines"


@pytest.mark.parametrize("name", ["ines", "ada"])
def test_a_token_for_some_agents_cannot_read_the_whole_record(ines, api, name):
    client = api(name, agents=["goodwill"])
    for response in (client.get("/audit/events"), client.post("/audit/exports", {"format": "csv"})):
        assert "limited to some" in problem(response, 403)


@pytest.mark.both_databases
def test_release_0_1_0_finds_only_roles_that_it_knows(cast):
    """It reads the stored JSON with `map(Role, stored)`."""
    accounts.add_user(cast.ada, "ines", roles=["approver", "auditor"])
    secret = add_token(cast.ada, "ines", roles=["auditor"])
    totp.require(cast.ada, ["auditor", "admin"])
    with connection.cursor() as cursor:
        cursor.execute("SELECT u.roles, t.roles FROM people_user u JOIN people_token t ON t.user_id = u.id")
        assert [set(json.loads(stored)) for stored in cursor.fetchone()] == [{"approver", "viewer"}, {"viewer"}]
    assert (admin_chain.latest("totp.required")["roles"], totp.required_roles()) == (["admin"], ["auditor", "admin"])
    assert (User.objects.get(username="ines").roles, authenticate(secret).roles) == (
        ["approver", "auditor"],
        {Role.AUDITOR},
    )
