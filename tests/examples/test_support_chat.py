"""The example in examples/support_chat, in a phone's browser on another origin than Sayso."""

import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import accessibility_violations
from tests.support.files import phone_photo
from tests.support.services import free_port
from tests.support.visiting import PASSWORD

EXAMPLE = Path(__file__).parents[2] / "examples" / "support_chat"
AGENTS = """
import asyncio, pathlib, sys
sys.path.insert(0, {example!r})
import script

async def write(messages, info):
    async for piece in script.write(messages, info):
        yield piece
        while piece == "sorry " and pathlib.Path("held").exists():
            await asyncio.sleep(0.02)

script.model.stream_function = write
from agents import support
"""
"""The example's agent, whose model stops in mid-sentence for as long as the file `held` is there."""
PHONE = {"viewport": {"width": 375, "height": 667}, "is_mobile": True, "has_touch": True}


@pytest.fixture
def shop(embedded):
    """Set the example up as its README says, and return the address of the shop's page."""
    port = free_port()
    (embedded.folder / "held.py").write_text(AGENTS.format(example=str(EXAMPLE)))
    embedded.sayso("user", "add", "manager", "--role=approver", "--group=managers", "--password-stdin", input=PASSWORD)
    embedded.sayso("user", "add", "shop-site", "--role=requester")
    embedded.sayso("policy", "import", EXAMPLE / "policies.yaml")
    embedded.launch("serve", "held.py", SAYSO_CORS_ORIGINS=f"http://127.0.0.1:{port}/")
    env = {"SAYSO_URL": embedded.url, "SAYSO_TOKEN": embedded.sayso("token", "add", "shop-site", "--agent=support")}
    with subprocess.Popen(
        [sys.executable, EXAMPLE / "server.py", str(port)], env=env, stdout=subprocess.PIPE
    ) as server:
        try:
            yield server.stdout.readline().decode().split()[-1]
        finally:
            server.kill()


def test_a_customer_sends_a_photo_reloads_changes_their_mind_and_is_refunded(shop, embedded, browser, open_as):
    page, errors, addresses = browser.new_context(**PHONE).new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: addresses.append(request.url))
    held = embedded.folder / "held"

    def write(words):
        page.get_by_label("Message").fill(words)
        page.get_by_role("button", name="Send").click()

    def shows(*paragraphs):
        expect(page.get_by_role("log").locator("p:visible")).to_have_text(list(paragraphs), timeout=30_000)

    held.touch()
    page.goto(shop)
    photo = phone_photo()
    page.get_by_label("Add a photo").set_input_files(
        {"name": "leak.jpg", "mimeType": "image/jpeg", "buffer": photo.data}
    )
    write("Order 1001 <b>leaks</b>. Please refund it.")
    first = ["Order 1001 <b>leaks</b>. Please refund it. Attached: leak.jpg"]
    shows(*first, "Thank you for the photo. I am sorry")
    page.reload()
    shows(*first, "Thank you for the photo. I am sorry")
    held.unlink()
    first += [
        "Thank you for the photo. I am sorry to hear that. Let me look at order 1001.",
        "I will ask for a refund of $480.00 for your espresso machine.",
    ]
    shows(*first, waiting := "Waiting for a manager. You can still write.")
    assert accessibility_violations(page) == []

    # The next message goes with a token that Sayso no longer knows, and its stream fails to connect the first time.
    stale = {"authorization": "Bearer sayso_chat_expired"}
    page.route("**/runs", lambda route: route.continue_(headers=route.request.headers | stale), times=1)
    page.route("**/stream", lambda route: route.abort(), times=1)
    write("Just $100 is fine.")
    both = [
        *first,
        "Stopped.",
        "Just $100 is fine.",
        "I am sorry to hear that. Let me look at order 1001.",
        "I will ask for a refund of $100.00 for your espresso machine.",
    ]
    shows(*both, waiting)
    approvals = [(each["args"]["amount"], each["state"]) for each in embedded.ada.every("/approvals")]
    assert approvals == [(100, "pending"), (480, "withdrawn")]

    manager = open_as(f"{embedded.url}/approvals/", "manager", **PHONE)
    manager.get_by_role("link", name="Refund $100.00").click()
    (shown := manager.get_by_role("img", name="leak.jpg")).scroll_into_view_if_needed()
    expect(shown).not_to_have_js_property("naturalWidth", 0, timeout=30_000)
    manager.get_by_role("button", name="Approve").click()
    shows(*both, done := "Good news: I have refunded $100.00 to your card.")

    page.reload()
    shows(*both, done)
    held.touch()
    write("Please refund order 1002 too.")
    shows(*both, done, "Please refund order 1002 too.", "I am sorry")
    page.get_by_role("button", name="Stop").click()
    shows(*both, done, "Please refund order 1002 too.", "Stopped.")

    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert (errors, addresses.count(f"{shop}/chat-token")) == ([], 4)  # Three visits, and one renewal.
    logs = "".join(process.log.read_text() for process in embedded.processes)
    assert "sayso_chat_" not in logs + "".join(addresses)
