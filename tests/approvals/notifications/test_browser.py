import re

from playwright.sync_api import expect

from approvals.models import Channel
from approvals.notifications import destinations
from tests.support.browser import accessibility_violations

PHONE = {"width": 375, "height": 800}


def test_an_admin_adds_tests_and_removes_a_chat_without_javascript(cast, site, open_as, receiver):
    page = open_as(f"{site}/notifications/", "ada", java_script_enabled=False, viewport=PHONE)
    page.get_by_role("link", name="Add a chat").click()
    page.get_by_label("Whose notifications").select_option("group:finance")
    page.get_by_label("Apprise URL").fill(receiver.chat_url)
    page.keyboard.press("Enter")
    receiver.statuses = [500]
    for said in ("The service answered 500.", "The test was sent and accepted."):
        page.get_by_role("button", name="Send a test").click()
        expect(page.get_by_role("status")).to_contain_text(said)
    assert receiver.seen("title") == ["A test from Sayso"] * 2
    page.get_by_text("Remove this destination").click()
    page.get_by_role("button", name="Remove it").click()
    expect(page.get_by_text("No chats or webhooks yet")).to_be_visible()


def test_the_link_in_a_mail_opens_the_approval_after_signing_in(smtp, site, open_as, ask, send):
    approval = ask().approval
    send()
    [path] = re.findall(r"https://sayso.example.com(\S+)", smtp.messages[0].body)
    page = open_as(site + path, "fay", viewport=PHONE)
    expect(page.get_by_role("heading", level=1)).to_contain_text("Refund $77.25")
    approval.refresh_from_db()
    assert approval.pending
    page.goto(f"{site}/notifications/mine/")
    page.get_by_role("button", name="Turn off").press("Enter")
    expect(page.get_by_role("button", name="Turn on")).to_be_visible()


def test_every_page_is_accessible_and_fits_a_phone(cast, smtp, receiver, ask, send, site, open_as):
    failing, _ = destinations.add(cast.ada, Channel.WEBHOOK, receiver.url)
    destinations.add(cast.ada, Channel.MAIL, f"{'x' * 60}@example.com", audience="user:ada")
    receiver.statuses = [500]
    ask()
    ask()
    send()
    page = open_as(f"{site}/notifications/", "ada", viewport=PHONE)

    def check():
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert accessibility_violations(page) == [], (page.url, scheme)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], page.url

    for address in ("", "mine/", f"{failing.id}/", "add/chat/", "add/webhook/"):
        page.goto(f"{site}/notifications/{address}")
        check()
    for url, then in (("nonsense", "starts with https://"), (receiver.url, "Copy it now")):
        page.get_by_label("URL").fill(url)
        page.keyboard.press("Enter")
        expect(page.get_by_text(then)).to_be_visible()
        check()
