"""Two operators mend and stop a tree of runs in Chromium, one of them on a phone."""

from playwright.sync_api import expect

from runs.models import Run
from sayso import Agent, Budget, tool, workflow
from tests.runs.control.test_trees import spending_tree
from tests.support.browser import accessibility_violations
from tests.support.engine import Script, call

expect.set_options(timeout=30_000)
PHONE = {"width": 375, "height": 700}
REPLY = """## Your refund

I refunded **$45.50**, as [our policy](https://shop.example/returns) allows:

1. the mug, `A-1042`
2. the postage

| item | amount | where it goes back to | when it arrives | reference |
|---|--:|---|---|---|
| Mug | $40.00 | Mastercard | Thursday | 48213 |
"""


def problems(page):
    fits = page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    return accessibility_violations(page) + ["too wide"] * (not fits)


def test_each_operator_sees_what_the_other_does_to_a_tree(engine, site, open_as):
    run = spending_tree(engine)
    child = Run.objects.filter(state="paused").earliest("id")
    desk = open_as(f"{site}/runs/{run.id}/", "ada")
    phone = open_as(site + child.get_absolute_url(), "opal", viewport=PHONE)
    assert problems(phone) == []

    desk.get_by_role("button", name="Pause the run").click()
    expect(desk.get_by_text("You paused the run and 1 run below it.")).to_be_visible()
    expect(phone.get_by_text("To resume this run, first resume")).to_be_visible()
    expect(phone.get_by_role("button", name="Resume")).to_have_count(0)
    desk.get_by_role("button", name="Resume the run").click()
    expect(desk.get_by_text("You resumed the run")).to_be_visible()
    engine.work()

    desk.goto(f"{site}/runs/{child.parent_id}/children/?show=paused")
    expect(phone.locator("#badges")).to_contain_text("Paused: budget")
    expect(phone.locator("#timeline").get_by_text("Paused (budget)")).to_have_count(2)
    phone.get_by_label("Tokens for boss and all its children").fill("3,000")
    phone.get_by_role("button", name="Resume the run").click()
    expect(phone.get_by_text("You resumed the run")).to_be_visible()
    assert engine.work(run).state == "completed"
    expect(desk.locator("#tree .badge")).to_have_text(["Completed", "Completed"])


def test_the_children_tab_appears_and_the_rest_of_a_result_comes_in_place(engine, site, open_as):
    @tool(effect="read")
    def export() -> str:
        return "A line of the ledger.\n" * 12_000 + "The end."

    @workflow(budget=Budget(steps=5))
    def clerk(ctx, input):
        return "Noted."

    script = Script(call("clerk", input="Note it"), call("export"), REPLY)
    agent = Agent("support", model=script.model, tools=[clerk, export], window=10**6)
    engine.load(agent, clerk)
    run = engine.start(agent, "My mug arrived chipped, and I would like my money back for it and for the postage")
    page = open_as(site + run.get_absolute_url(), "val", viewport=PHONE)
    expect(page.get_by_role("link", name="Children", exact=True)).to_have_count(0)
    engine.work()
    expect(page.get_by_role("link", name="Children", exact=True)).to_be_visible()
    expect(page.locator("#standing .markdown")).to_contain_text("our policy (shop.example)")
    assert problems(page) == []

    page.locator("#timeline summary", has_text="A line of the ledger").click()
    page.get_by_role("link", name="Show the rest").click()
    page.get_by_role("link", name="Show more").click()
    expect(page.locator("#timeline .whole").last).to_contain_text("The end.")
    assert page.url == site + run.get_absolute_url()
