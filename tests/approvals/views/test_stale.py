"""Nobody decides on a page that lacked a warning which now holds."""

import pytest

from approvals.answering import drafts
from approvals.gate import BACKENDS
from approvals.models import Decision
from runs.control import operating
from sayso import Agent, ask_person
from tests.approvals.views.test_approval import words
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL, Script, call, events
from tests.support.forms import Page, browser_of, form_on
from tests.support.shop import Shop, then_raise

BULK = "policies: [{name: refunds, tools: [refund], then: ask, bulk: true}]"
STOP = "Actually stop, do not pay me back"


@pytest.fixture
def shop(engine):
    shop = Shop()
    shop.refund.hooks.clear()  # With no preview, a refund does not change the facts of the next.
    engine.load(shop.goodwill, policies=BULK)

    def ask(amount):
        return engine.pending(engine.work(engine.start(shop.goodwill, amount)))[0]

    def pay(amount):
        engine.decide("fay", "approve", ask(amount))
        engine.work()

    shop.ask, shop.pay = ask, pay
    return shop


def address_of(detail):
    return detail.approval.get_absolute_url()


def review_of(engine, detail, amount):
    draft = drafts.propose(engine.cast.abe, detail.approval, {"order_id": "A1", "amount": amount}, "")
    engine.worker.sign_off()  # Or the page would wait for a preview.
    return f"{address_of(detail)}review/{draft.id}/"


@pytest.mark.both_databases
def test_an_approval_from_a_page_without_the_warning_is_stopped_and_shows_it(engine, shop):
    form = form_on(browser_of("abe"), address_of(shop.ask(50)), "Approve")
    shop.pay(50)
    stopped = form.send("Approve")
    engine.work()
    assert (stopped.status_code, shop.amounts) == (409, [50])
    assert all(part in words(stopped) for part in ("was not recorded", "Done before. This same action was already"))
    Page(stopped).form("Approve").send("Approve")
    engine.work()
    assert shop.amounts == [50, 50]


def test_a_page_that_knew_of_one_payment_is_stopped_by_a_second(engine, shop):
    shop.pay(50)
    form = form_on(browser_of("abe"), address_of(shop.ask(50)), "Approve")
    shop.pay(50)
    assert "already done 2 times" in words(form.send("Approve"))


def test_a_warning_that_has_only_aged_or_gone_stops_nothing(engine, shop):
    shop.pay(50)
    mine, twin = shop.ask(50), shop.ask(50)
    form = form_on(browser_of("abe"), address_of(mine), "Approve")
    operating.cancel(engine.cast.opal, twin.approval.run_id, BACKENDS)
    engine.move_clock(minutes=10)
    assert form.send("Approve").status_code == 302


def test_a_receipt_that_is_not_valid_shows_nothing(engine, shop, signed_in):
    shop.pay(50)
    approval = shop.ask(50).approval
    posted = {"decision": "approve", f"shown-{approval.id}": "from before the upgrade"}
    assert signed_in("abe").post(approval.get_absolute_url(), posted).status_code == 409


def test_an_edit_is_warned_of_what_was_done_with_its_new_arguments(engine, shop):
    shop.pay(50)
    detail = shop.ask(70)
    review = browser_of("abe").get(review_of(engine, detail, 50))
    assert "Done before" in words(review)
    Page(review).form("Approve").send("Approve")
    assert "already done" in events(detail.approval.run, "approval.decided")[0].data["warnings"][0]


@pytest.mark.parametrize(("paid", "shown"), [(50, "Done before. This same"), (70, "As it was before your edit")])
def test_an_edit_from_a_review_without_the_warning_is_stopped(engine, shop, paid, shown):
    form = form_on(browser_of("abe"), review_of(engine, shop.ask(70), 50), "Approve")
    shop.pay(paid)
    engine.worker.sign_off()
    stopped = form.send("Approve")
    assert (stopped.status_code, shown in words(stopped), len(engine.pending())) == (409, True, 1)


def test_an_edit_is_warned_of_an_unusual_amount(engine, shop):
    for amount in range(1, 6):
        shop.pay(amount)
    assert "Unusual amount" in words(browser_of("abe").get(review_of(engine, shop.ask(7), 700)))


def test_a_call_that_was_edited_into_this_one_and_has_yet_to_run_is_a_twin(engine, shop):
    mine, other = shop.ask(50), shop.ask(70)
    form = form_on(browser_of("abe"), address_of(mine), "Approve")
    engine.decide("fay", "edit", other, args={"order_id": "A1", "amount": 50})
    assert "Asked twice" in words(form.send("Approve"))


def test_in_bulk_only_the_one_with_a_new_warning_is_stopped(engine, shop, signed_in):
    ids = [shop.ask(amount).approval.id for amount in (50, 60)]
    confirming = Page(signed_in("abe").post("/approvals/together/", {"id": ids, "decision": "approve"}))
    shop.pay(50)
    results = words(confirming.form("Approve").send("Approve"))
    engine.work()
    assert ("1 of 2 recorded" in results, "Done before" in results, shop.amounts) == (True, True, [50, 60])


def test_the_api_stops_a_decision_if_it_is_told_what_was_seen(engine, shop, api):
    abe, id = api("abe"), shop.ask(50).approval.id
    seen = abe.get(f"/approvals/{id}").json()["warning_ids"]
    shop.pay(50)
    decision = {"decision": "approve", "seen_warnings": seen}
    assert "Done before" in problem(abe.post(f"/approvals/{id}/decisions", decision), 409)
    together = {"decision": "approve", "ids": [id], "seen_warnings": {}}
    assert abe.post("/approvals/decisions", together).json()["items"][0]["status"] == 409
    decision["seen_warnings"] = abe.get(f"/approvals/{id}").json()["warning_ids"]
    assert abe.post(f"/approvals/{id}/decisions", decision).json()["state"] == "approved"


def test_the_api_gives_the_ids_of_an_edits_warnings_when_it_stops_it(engine, shop, api):
    shop.pay(50)
    path = f"/approvals/{shop.ask(70).approval.id}/decisions"
    edit = {"decision": "edit", "args": {"order_id": "A1", "amount": 50}, "seen_warnings": []}
    edit["seen_warnings"] = list(api("abe").post(path, edit).json()["errors"])
    [decision] = api("abe").post(path, edit).json()["decisions"]
    assert "already done" in decision["warnings"][0]


def test_a_warning_does_not_link_to_an_approval_that_was_put_to_others(engine, shop, signed_in):
    mine = shop.ask(50)
    engine.set_policies(BULK.replace("bulk: true", "approvers: [finance]"))
    theirs = shop.ask(50).approval.id
    pages = [signed_in(name).get(address_of(mine)).text for name in ("abe", "val")]
    assert [("Asked twice" in page, theirs in page) for page in pages] == [(True, False), (True, True)]


@pytest.mark.parametrize("button", ["Approve", "Send the answer", "It did not happen"])
def test_a_later_message_stops_every_decision_that_lets_the_agent_go_on(engine, button):
    shop = Shop()
    shop.faults = [then_raise]
    asks = call("ask_person", question="Sure?") if "answer" in button else call("refund", order_id="A1", amount=5)
    agent = Agent("support", model=Script(asks, "Done.").model, tools=[*shop.tools, ask_person()])
    run = engine.run(agent, policies=ALLOW_ALL if "happen" in button else None)
    form = form_on(browser_of("ada"), address_of(engine.pending()[0]), button)
    engine.work(engine.start(agent, STOP, continues=run.id))
    stopped = form.send(button, answer="Yes")
    assert (stopped.status_code, STOP in words(stopped), Decision.objects.count()) == (409, True, 0)
    assert Page(stopped).form(button).send(button, answer="Yes").status_code == 302


def test_later_messages_are_in_the_api_and_each_is_a_new_warning(engine, shop, api):
    run = shop.ask(5).approval.run
    engine.start(shop.goodwill, STOP, continues=run.id)
    [first] = api("abe").items("/approvals")
    engine.start(shop.goodwill, {"text": "Thanks"}, continues=run.id)
    [second] = api("abe").items("/approvals")
    assert [(each["user"], each["text"]) for each in second["later_messages"]] == [
        ("rae", STOP),
        ("rae", '{"text": "Thanks"}'),
    ]
    assert (STOP in second["warnings"][0], first["warning_ids"] == second["warning_ids"]) == (True, False)


def test_an_outside_agents_later_messages_are_shown_too(engine, api):
    said = [{"role": "user", "content": "Pay me back"}]
    action = {"agent": "bot", "thread": "t", "tool": "pay", "args": {}}
    api("rae").post("/actions", action | {"key": "1", "messages": said})
    said += [{"role": "assistant", "content": "Asking."}, {"role": "user", "content": STOP}]
    api("rae").post("/actions", action | {"key": "2", "tool": "look", "messages": said})
    later = {each["tool"]: [m["text"] for m in each["later_messages"]] for each in api("abe").items("/approvals")}
    assert later == {"pay": [STOP], "look": []}


CHANGES = {
    "a twin": lambda engine, shop, run: shop.ask(50),
    "a twin that a policy allowed": lambda engine, shop, run: engine.run(shop.goodwill, 50, policies=ALLOW_ALL),
    "a message": lambda engine, shop, run: engine.start(shop.goodwill, STOP, continues=run.id),
    "the deadline": lambda engine, shop, run: engine.move_clock(days=30),
}


@pytest.mark.both_databases
@pytest.mark.parametrize("change", CHANGES)
def test_a_poll_is_answered_only_once_something_has_changed(engine, shop, signed_in, change):
    detail, client = shop.ask(50), signed_in("abe")
    poll = f"{address_of(detail)}?{client.get(address_of(detail)).context['poll']}"
    assert 'id="decision"' not in client.get(poll).text
    CHANGES[change](engine, shop, detail.approval.run)
    update = client.get(poll).text
    assert ("Expired" if change == "the deadline" else "I have read this warning") in update
