from runs.models import Run
from runs.models.stats import Progress
from sayso import Agent
from tests.support.engine import Script, call
from tests.support.forms import Page
from tests.support.pages import link, poll, text_of, words
from tests.support.shop import Shop


def test_a_conversation_is_read_and_continued_and_a_turn_waits_in_line(engine, signed_in):
    shop, client = Shop(), signed_in("rae")
    script = Script("Hello, Rae.", call("refund", order_id="A1", amount=5), "Refunded.", "You are welcome.")
    first = engine.run(Agent("support", model=script.model, tools=shop.tools), "Hi <there>")
    address = f"{first.get_absolute_url()}conversation/"

    def send(page, text):
        return Page(page).form("Send").send(input=text, follow=True)

    page = client.get(address)
    assert "is empty" in text_of(send(page, " \r\n").text)
    send(page, "A refund, please"), send(page, "A refund, please")
    assert Run.objects.count() == 2
    engine.work()
    send(client.get(address), "Thanks")
    engine.work()
    seen = words(page := client.get(address))
    parts = ["Hi <there>", "Hello, Rae.", "A refund, please", "Waiting for approval", "Thanks", "Waiting in line"]
    assert [seen.index(part) for part in parts] == sorted(seen.index(part) for part in parts)
    assert poll(client, page).status_code == 204
    engine.decide("abe", "approve")
    engine.work()
    assert "You are welcome." in words(poll(client, page))
    assert "Hi <there>" in [part.content for part in script.parts if part.part_kind == "user-prompt"]


def test_a_thread_shows_its_branches_but_no_later_turn_that_is_not_yours(engine, signed_in):
    agent = Agent("support", model=Script("Hello.").model)
    first = engine.run(agent, "One")
    engine.work(engine.start(agent, "Two", continues=first.id))
    engine.work(engine.start(agent, "Private", by="ada", continues=first.id))
    address, viewer = f"{first.get_absolute_url()}conversation/", signed_in("val")
    own, page = words(signed_in("rae").get(address)), viewer.get(address)
    assert ("Two" in own, "Private" in own, "another way" in own) == (True, False, False)
    assert ("Private" in words(page), "Two" in words(page), "Send" in words(page)) == (True, False, False)
    assert "Two" in words(viewer.get(link(page, "It also went on another way")))


def test_an_outside_agents_thread_has_its_messages_and_actions_and_nothing_to_fork(engine, api, signed_in):
    engine.load(Shop().goodwill)
    said = [{"role": "user", "content": "Pay me back"}, {"role": "assistant", "content": "At once."}]
    asked = {"agent": "bot", "thread": "t", "key": "k", "tool": "pay_back", "args": {"amount": 5}, "messages": said}
    bot, client = api("rae"), signed_in("ada")
    action = bot.post("/actions", asked).json()
    engine.decide("abe", "approve")
    bot.post(f"/actions/{action['id']}/claim", {"claim_key": "mine"})
    bot.post(f"/actions/{action['id']}/result", {"ok": True, "result": "paid"})
    address = f"/runs/{action['run']}/"
    seen = words(client.get(address))
    for part in (
        "The outside agent bot",
        "User Pay me back",
        "not checked At once.",
        "abe approved pay_back",
        "5 → paid",
    ):
        assert seen.count(part) == 1
    assert [word for word in ("Fork", "Continue", "Conversation", "Waiting for") if word in seen] == []
    assert [client.get(address + page).status_code for page in ("fork/", "conversation/")] == [422, 409]
    assert "pay_back" in words(client.get(f"{address}steps/1/"))
    assert "1. pay_back" in words(client.get(f"{address}waterfall/"))


def test_an_interruption_is_sent_from_the_page_and_every_page_calls_it_that(engine, signed_in):
    script = Script(call("refund", order_id="A1", amount=5), "Understood.")
    first, client = engine.run(Agent("support", model=script.model, tools=Shop().tools)), signed_in("rae")
    [detail], address = engine.pending(), f"{first.get_absolute_url()}conversation/"
    Page(client.get(address)).form("Interrupt and send").send("Interrupt", input="Never mind")
    engine.work()
    engine.digest()
    assert "Interrupt and send" not in words(client.get(address))
    ada = signed_in("ada")
    for page in (address, first.get_absolute_url(), detail.approval.get_absolute_url(), "/approvals/?show=closed"):
        seen = words(ada.get(page))
        assert ("Interrupted" in seen, "Cancelled" in seen, "Withdrawn" in seen) == (True, False, False), page
    assert "rae interrupted a run" in words(ada.get("/audit/?kind=operating"))
    assert sorted(Progress.objects.values_list("outcome", flat=True)) == ["completed", "interrupted"]


def test_a_requester_cancels_their_own_run_on_its_page(engine, signed_in):
    run = engine.run(Shop().goodwill)
    assert "Cancel the run" not in words(signed_in("val").get(run.get_absolute_url()))
    Page(signed_in("rae").get(run.get_absolute_url())).form("Cancel the run").send("Cancel the run")
    assert (engine.work(run).state, engine.pending()) == ("cancelled", [])
