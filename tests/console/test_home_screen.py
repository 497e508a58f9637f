"""The console as an app that is installed on a phone. `test_roles` checks that no route's answer may be cached."""

import json
from pathlib import Path

import pytest
from django.contrib.staticfiles import finders
from PIL import Image
from playwright.sync_api import expect

from tests.support.services import wait_for
from tests.support.shop import Shop

# No command makes a page an installed app, so the page is told what an iPhone tells one, and its badge is watched.
INSTALLED = "navigator.standalone = true; navigator.setAppBadge = async (count) => { window.badge = count; };"
KEPT = """async () => ({
    local: Object.keys(localStorage), session: Object.keys(sessionStorage), caches: await caches.keys(),
    databases: await indexedDB.databases(), workers: await navigator.serviceWorker.getRegistrations(),
})"""


@pytest.fixture
def waiting(engine, cast):
    engine.run(Shop().goodwill, 5, policies="policies: [{name: ask, then: ask, approvers: [finance]}]")
    return engine.pending()[0].approval


def test_each_icon_is_the_size_that_the_manifest_says_and_a_masked_one_fills_its_square():
    icons = json.loads(Path(finders.find("console/manifest.json")).read_text())["icons"]
    for icon in [*icons, {"src": "apple-touch-icon.png", "sizes": "180x180", "purpose": "maskable"}]:
        with Image.open(finders.find(f"console/{icon['src']}")) as picture:
            assert "{}x{}".format(*picture.size) == icon["sizes"]
            assert (picture.convert("RGBA").getpixel((0, 0))[3] == 255) == ("purpose" in icon)


def test_the_number_is_of_what_the_person_may_decide(waiting, signed_in):
    counts = [signed_in(name).get("/approvals/count/").json()["waiting"] for name in ("fin", "abe")]
    assert counts == [1, 0]


def test_the_app_opens_on_the_queue_shows_the_number_leads_back_and_keeps_nothing(waiting, site, open_as):
    page = open_as(f"{site}/accounts/", "fin", viewport={"width": 375, "height": 667})
    back = page.get_by_role("button", name="Back")
    expect(back).to_be_hidden()
    found = page.context.new_cdp_session(page).send("Page.getAppManifest")
    assert (found["errors"], found["manifest"]["startUrl"]) == ([], f"{site}/approvals/")
    page.add_init_script(INSTALLED)
    page.goto(found["manifest"]["startUrl"])
    expect(page).to_have_title("(1) Approvals · Sayso")
    wait_for_badge(page, 1)
    page.locator(".row-link").click()
    page.wait_for_url(f"**/{waiting.id}/")
    kept = page.evaluate(KEPT)
    assert set(kept.pop("session")) <= {"htmx-current-path-for-history"}
    assert not any(kept.values()), kept
    back.click()
    page.wait_for_url("**/approvals/")
    page.get_by_text("Menu").click()
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/login/")
    wait_for_badge(page, 0)


def wait_for_badge(page, count):
    wait_for(lambda: page.evaluate("window.badge") == count, f"the badge to show {count}")
