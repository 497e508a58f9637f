import pytest
from playwright.sync_api import expect

from runs.models import Run
from sayso import Agent
from tests.support.browser import accessibility_violations
from tests.support.engine import Script, call
from tests.support.shop import Shop

expect.set_options(timeout=30_000)
TIMELINE_TOP = "new Promise(requestAnimationFrame).then(() => timeline.getBoundingClientRect().top)"


def test_an_operator_follows_a_run_forks_it_and_compares_the_two(engine, site, open_as, signed_in):
    shop, found = Shop(), {}
    refund = call("refund", order_id="A1", amount=5)
    script = Script(call("goodwill", input=3), refund, "Refunded.", "There is nothing to refund.", "Goodbye.")
    agent = Agent("support", model=script.model, instructions="Be kind.", tools=[shop.refund, shop.goodwill])
    engine.load(agent, shop.goodwill, policies="policies: [{name: small, when: args.amount < 4, then: allow}]")
    run = engine.start(agent, "Refund order A1")
    page = open_as(site + run.get_absolute_url(), "ada")

    def check(name):
        page.wait_for_load_state()
        fits = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        found[name] = accessibility_violations(page) + ["too wide"] * (not fits)

    assert signed_in("val").get(run.get_absolute_url()).status_code == 200  # On the thread of Playwright's event loop.
    engine.work()
    page.locator("#timeline summary", has_text="Output: Refunded").click()
    expect(page.get_by_role("link", name="Review it")).to_be_visible()
    page.locator("#timeline > li").first.hover()
    place = page.evaluate(TIMELINE_TOP)
    engine.decide("abe", "reject", reason="Refunded already")
    engine.work()
    expect(page.locator("#timeline > li").last).to_contain_text("Completed")
    assert page.evaluate(TIMELINE_TOP) == pytest.approx(place, abs=2)
    expect(page.locator("#timeline").get_by_text("abe rejected refund")).to_have_count(1)
    expect(page.locator("#timeline details[open]")).to_have_count(1)
    expect(page.locator("#standing")).to_contain_text("A write was refused")
    expect(page.locator("#scores-slot").get_by_role("heading")).to_be_visible()
    check("timeline")
    page.get_by_role("link", name="Waterfall").click()
    check("waterfall")

    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.get_by_role("link", name="3. Model").click()
    page.locator("#timeline > li:target").get_by_role("link", name="step 3").click()
    check("step")
    page.get_by_role("link", name="Fork from here").click()
    page.get_by_label("The first step").fill("2")
    expect(page.locator("#original")).to_contain_text("Step 2 here: goodwill")
    page.get_by_label("A result in place").fill("All was refunded")
    page.get_by_label("Prompt").fill("Be strict.")
    check("fork")
    page.get_by_role("button", name="Start the fork").dblclick()
    expect(page.get_by_text("You forked the run")).to_be_visible()
    engine.work()
    assert (Run.objects.filter(forked_from=run).count(), shop.amounts) == (1, [3])
    assert "Be strict." in str(script.requests[-1])
    page.get_by_role("link", name="Compare").click()
    expect(page.get_by_role("heading", name="They part at step 2")).to_be_visible()
    expect(page.get_by_text("Only in this run")).to_have_count(2)
    check("compare")

    page.get_by_role("link", name="Conversation").click()
    page.get_by_label("Your message").fill("Thanks")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#thread > li")).to_have_count(2)
    page.get_by_label("Your message").fill("Half a thou")
    engine.work()
    expect(page.get_by_text("Goodbye.")).to_be_visible()
    expect(page.get_by_label("Your message")).to_have_value("Half a thou")
    check("conversation")
    assert {name: problems for name, problems in found.items() if problems} == {}
