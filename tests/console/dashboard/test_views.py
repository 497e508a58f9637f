import html
import re

from playwright.sync_api import expect

from approvals.gate import BACKENDS
from runs import clock
from runs.control import operating
from runs.models import Circuit, Hold, Run
from sayso import Agent, Retryable
from tests.support.browser import accessibility_violations
from tests.support.diffs import changed
from tests.support.engine import ALLOW_ALL, Script, at


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def runs_behind(client, page, label):
    [address] = re.findall(rf'href="([^"]+)"><strong>[^<]+</strong> <span class="swatch \w*">{label}<', page)
    return set(re.findall(r'id="row-(\w+)"', client.get(html.unescape(address)).text))


def test_every_figure_leads_to_its_runs(engine, support, shop, signed_in, move_clock):
    engine.load(support, shop.goodwill, policies=ALLOW_ALL)
    earlier = engine.work(engine.start(shop.goodwill)).id
    move_clock(days=2)
    shop.faults = [Retryable("busy")]
    retried, answered = engine.work(engine.start(shop.goodwill, by="max")).id, engine.work(engine.start(support)).id
    cancelled = operating.cancel(engine.cast.opal, engine.start(support).id, BACKENDS).id
    engine.digest()
    val, rae = signed_in("val"), signed_in("rae")
    page = val.get("/").text
    assert runs_behind(val, page, "completed") == {retried, answered}
    assert runs_behind(val, page, "cancelled") == {cancelled}
    assert runs_behind(val, page, "retried") == {retried}
    assert runs_behind(val, page, "spent") == {answered}
    assert runs_behind(val, val.get("/?period=7d&agent=goodwill").text, "completed") == {earlier, retried}
    assert runs_behind(val, val.get("/tools/refund/").text, "errors") == {retried}
    assert runs_behind(val, val.get("/agents/support/").text, "at most") == {answered}
    for address in set(re.findall(r'href="(/runs/\?[^"]*time=[^"]+)"', val.get("/?period=7d").text)):
        assert 'id="row-' in val.get(html.unescape(address)).text, address
    assert "Your runs" in words(rae.get("/"))
    assert "1 completed" in words(rae.get("/"))
    assert "Runs by outcome" not in words(signed_in("abe").get("/"))
    assert [val.get(path).status_code for path in ("/?period=1y", "/?agent=x", "/agents/x/", "/tools/x/")] == [
        422, 422, 404, 404,
    ]  # fmt: skip


def test_what_needs_someone_comes_first_and_a_hold_is_placed_and_released(engine, shop, signed_in, move_clock):
    opal = signed_in("opal")
    assert "No agents yet" in words(opal.get("/"))
    engine.run(shop.goodwill)
    operating.pause(engine.cast.opal, engine.start(shop.goodwill).id, BACKENDS)
    opal.post("/agents/goodwill/hold/")
    held = engine.work(engine.start(shop.goodwill))
    Circuit.objects.create(name="tool refund", failures=5, open_until=clock.after(60))
    engine.start(shop.goodwill)
    move_clock(minutes=6)
    page = words(opal.get("/"))
    assert "Waiting for a person 1 Unknown outcomes 0 Paused runs 1 Stuck runs 1" in page
    assert "Breaker open refund failed 5 times" in page
    assert re.search("On hold goodwill was held by opal .*? 1 run waits No worker goodwill .*? 1 run waits", page)
    assert "goodwill is released" in words(opal.post("/agents/goodwill/release/", follow=True))
    assert (Hold.objects.count(), engine.work(held).reason) == (0, "approval")


def test_an_agents_versions_and_a_tools_policies_are_for_those_who_may_see_them(engine, support, shop, signed_in):
    policies = "policies: [{name: small, tools: [refund], when: args.amount < 17, then: allow}]"
    engine.load(support, policies=policies)
    engine.load(Agent("support", model=Script("Hi", name="newer").model, instructions="Be <b>brief</b>."))
    val = signed_in("val")
    page = words(val.get("/agents/support/"))
    assert "Model: function:scripted → function:newer Tools removed: get_order, refund" in page
    assert changed(val.get("/agents/support/").text) == ["−Be [kind].", "+Be <b>brief</b>."]
    assert "brief" not in signed_in("rae").get("/agents/support/").text
    assert "small For some calls only. An admin can see which. Allow Default" in words(val.get("/tools/refund/"))
    assert "less than 17" in words(signed_in("ada").get("/tools/refund/"))


def test_the_page_of_workers_says_who_has_which_run(engine, shop, signed_in, move_clock):
    val, seen = signed_in("val"), []
    with at("before:tool", lambda: seen.append(words(val.get("/workers/")))):
        run = engine.run(shop.goodwill)
    assert re.search(f"{engine.worker.name} .*1 run in hand Go. goodwill {run.id}", seen[0])
    move_clock(minutes=1)
    assert re.search(f"No worker is alive.*Lost in the last day.*{engine.worker.name}", words(val.get("/workers/")))


def test_an_operator_goes_from_a_chart_to_cancelling_runs(engine, support, shop, site, open_as):
    engine.load(support, shop.goodwill)
    engine.work(engine.start(support), engine.start(shop.goodwill))
    engine.decide("abe", "approve", engine.pending()[0])
    engine.work()
    engine.digest()
    page = open_as(f"{site}/", "ada", color_scheme="dark")
    assert accessibility_violations(page) == []
    operating.pause(engine.cast.opal, engine.start(shop.goodwill).id, BACKENDS)
    expect(page.get_by_role("link", name="Paused runs")).to_contain_text("1", timeout=60_000)
    column = page.locator(".plot a").first
    column.hover()
    expect(column.get_by_text("completed 1")).to_be_visible()
    column.click()
    expect(page.locator(".row-link")).to_have_count(1)

    page.emulate_media(color_scheme="light")
    page.set_viewport_size({"width": 375, "height": 700})
    page.get_by_role("link", name="Clear all").click()
    page.get_by_text("More filters").click()
    page.get_by_label("Tick all on this page").check()
    assert accessibility_violations(page) == []
    page.get_by_role("button", name="Cancel the ticked").click()
    page.get_by_role("button", name="Cancel 2 runs").click()
    expect(page.get_by_role("heading", name="2 of 2 cancelled")).to_be_visible()
    for path in ("/", "/tools/", "/tools/refund/", "/workers/", "/runs/", "/agents/support/?view=tables"):
        page.goto(site + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    page.get_by_text("Start a run").click()
    assert accessibility_violations(page) == []
    page.get_by_label("Input").fill("Hello")
    page.get_by_role("button", name="Start the run").click()
    page.wait_for_url(re.compile(r"/runs/\w{20}/"))
    assert Run.objects.latest("id").agent == "support"


def test_calls_with_no_known_price_are_not_shown_as_free(engine, signed_in):
    engine.run(Agent("unpriced", model=Script("Hello.").model))
    engine.digest()
    page = words(signed_in("val").get("/"))
    assert ("– spent 1 calls with no known price" in page, "$0.00" in page) == (True, False)
