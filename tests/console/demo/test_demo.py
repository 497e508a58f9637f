import re

import httpx
from playwright.sync_api import expect

from tests.support.passkeys import at_localhost
from tests.support.processes import Installation
from tests.support.services import wait_for

WARNINGS = (
    "From untrusted text", "Unusual amount", "Asked again", "Asked twice", "Rejected before", "Stale evidence",
    "A write failed",
)  # fmt: skip


def check_the_month(site):
    api = site.api_for("watcher", "viewer")
    runs = api.get("/runs", params={"limit": 200}).json()["items"]
    began = [run["created_at"] for run in runs if run["agent"] == "invoice_copy"]
    assert began == sorted(began, reverse=True)
    assert len({run["created_at"][:10] for run in runs}) >= 28
    assert sum(run["usage"]["cost"] for run in runs) > 1
    assert sorted(run["state"] for run in runs if run["agent"] == "restock")[-2:] == ["completed", "waiting"]
    assert "Intact" in site.sayso("audit", "verify")


def take_the_tour(page, site, shows):
    def follow(link):
        page.goto(f"{site.url}/demo/")
        page.get_by_role("link", name=link, exact=True).click()

    follow("A batch")
    expect(page.get_by_role("heading", name="Review 5 actions")).to_be_visible()
    follow("A diff")
    expect(page.get_by_text("2 lines added and 2 lines removed")).to_be_visible()
    follow("A grant")
    expect(page.get_by_text("Approve, and allow more like this")).to_be_visible()
    follow("Open the run")
    page.get_by_role("checkbox").check()
    page.get_by_role("button", name="Undo the ticked writes").click()
    wait_for(lambda: shows("/approvals/", "Undo"), "the undo's approval")
    page.goto(f"{site.url}/shop/")
    page.get_by_role("button", name="Scan the parcel").click()
    wait_for(lambda: shows("/approvals/", "Refund $40.00 to Grace Kim"), "the refund that the signal sets off")


def test_the_demo_opens_with_work_whose_approval_changes_the_shop(tmp_path, open_as):
    with Installation(tmp_path) as site:
        demo = site.launch("demo")
        site.url = at_localhost(site.url)
        assert f"ready at {site.url}" in demo.log.read_text()
        password = re.search(r"Password: (\S+)", demo.log.read_text())[1]
        page = open_as(f"{site.url}/demo/", "demo", password, typing=True, viewport={"width": 900, "height": 700})
        expect(page.get_by_text("The model is scripted")).to_be_visible()

        def shows(address, text):
            return text in page.request.get(f"{site.url}{address}").text()

        wait_for(lambda: shows("/shop/", "approval.opened"), "the notifications that follow the month", timeout=180)
        check_the_month(site)
        page.goto(f"{site.url}/policies/suggestions/")
        expect(page.get_by_text("resend_invoice").first).to_be_visible(timeout=30_000)
        page.goto(f"{site.url}/approvals/")
        for shown in (*WARNINGS, "1 of 2 approved", "Question"):
            expect(page.get_by_text(shown, exact=True).first).to_be_visible()
        assert shows("/approvals/?show=outcomes", "a replacement by courier")
        assert shows("/policies/health/", "Always approved")
        for title in ("Refund $480.00", "new address", "Email chloe@example.com: We are"):
            page.goto(f"{site.url}/approvals/")
            page.get_by_role("link", name=title).click()
            page.get_by_role("button", name="Approve").click()
            expect(page.get_by_text("It has run.")).to_be_visible(timeout=30_000)
        for change in ("<strong>$480.00</strong> on order 1001", "22 Quai Perrache", "</strong> to chloe@example.com"):
            assert shows("/shop/", change)
        for told in ("[Sayso]", "approval.opened", "/approvals/"):
            wait_for(lambda told=told: shows("/shop/", told), "the notifications")

        take_the_tour(page, site, shows)

        page.goto(f"{site.url}/shop/")
        expect(page.get_by_role("button", name="Send")).to_be_enabled()
        page.get_by_label("Message").fill("Please refund order 1008")
        page.get_by_role("button", name="Send").click()
        expect(page.get_by_text("Waiting for a manager")).to_be_visible(timeout=30_000)
        with page.context.expect_page() as opened:
            page.get_by_role("link", name="approve it in another tab").click()
        opened.value.get_by_role("link", name="Refund $210.00").click()
        opened.value.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("I have refunded $210.00 to your card.")).to_be_visible(timeout=30_000)

        demo.kill()
        demo.wait()
        link = re.search(r"link: (\S+)", site.launch("demo").log.read_text())[1]
        with httpx.Client(follow_redirects=True, trust_env=False) as client:
            assert "Three things to try" in client.get(link).text
            queue = client.get(f"{site.url}/approvals/").text
        assert ("Refund $20.50" in queue, "Refund $480.00" in queue) == (True, False)


def test_the_demo_leaves_a_real_installation_alone(migrated):
    migrated.sayso("user", "add", "ana")
    assert "holds a real installation" in migrated.attempt("demo", "--port", migrated.port).stderr
    assert "demo" not in migrated.sayso("user", "list")
