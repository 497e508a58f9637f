import pytest
from django.db import connection

from approvals.gate import BACKENDS
from runs.control import operating
from runs.journal import Journal, Type
from runs.journal.records import RecordOf
from runs.models import Event
from runs.selectors.excerpts import Outline
from runs.views import run, timeline
from sayso import Agent, Budget, Retryable, ToolError, tool, workflow
from tests.support.engine import ALLOW_ALL, Script, call, events
from tests.support.pages import events_on, link, poll, text_of, words
from tests.support.shop import AT_ONCE, Shop


@tool(effect="read")
def look(number: int) -> str:
    return f"seen-{number}"


@tool
def file_away(number: int) -> str:
    if number == 7:
        raise ToolError("Drawer 7 is locked.")
    return f"filed-{number}"


file_away.verify(lambda result, number: number != 9)


@workflow(budget=Budget(steps=1000))
def clerk(ctx, input):
    for number in range(1, input + 1):
        try:
            ctx.call(file_away if number % 2 else look, number=number)
        except ToolError:
            continue
    ctx.ask("Is that all?")


@pytest.fixture
def decrypted(monkeypatch):
    """The events that have been decrypted."""
    seen, decode = set(), Journal.decode
    monkeypatch.setattr(Journal, "decode", lambda self, *row: seen.add(row[0][0]) or decode(self, *row))
    return seen


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(run, "SIZE", 20)


@pytest.mark.both_databases
def test_a_long_run_is_read_a_window_at_a_time(engine, signed_in, small_windows, decrypted):
    run, client = engine.run(clerk, 150, policies=ALLOW_ALL), signed_in("val")
    address = run.get_absolute_url()
    decrypted.clear()
    page = client.get(address)
    assert len(decrypted) < 50 < run.head_seq / 4
    for part in (
        "seen-150",
        "Waiting for an answer: Is that all?",
        "step 7 Failed Drawer 7 is locked.",
        "latest writes",
    ):
        assert part in words(page)

    shown = events_on(page := client.get(f"{address}?show=raw"))
    while "Show earlier" in page.text:
        shown = events_on(page := client.get(link(page, "Show earlier"))) + shown
    assert shown == list(range(1, run.head_seq + 1))
    assert events_on(client.get(link(page, "Show later")))[0] == events_on(page)[-1] + 1

    jumped = client.get(f"{address}?step=+60", follow=True)
    assert "<details open><summary>Number: 60 → seen-60</summary>" in jumped.text
    wrong = words(client.get(f"{address}?show=wrong")).partition("Raw events")[2]
    assert ("Drawer 7" in wrong, "filed-9" in wrong, "filed-11" in wrong) == (True, True, False)
    assert "Ran look" not in words(client.get(f"{address}?show=writes"))

    decrypted.clear()
    page = client.get(address)
    assert poll(client, page).status_code == 204
    engine.decide("abe", "answer", answer="Yes")
    decrypted.clear()
    update = poll(client, page)
    assert ("abe answered the question" in words(update), min(events_on(update)) > run.head_seq) == (True, True)
    assert len(decrypted) < 50


def test_a_bad_address_is_answered_with_its_cause(engine, signed_in):
    address, client = engine.run(Shop().goodwill).get_absolute_url(), signed_in("val")
    for query, status, cause in [
        ("?step=9", 422, "no step 9. It has 2 steps"),
        ("?step=two", 422, "Write it in digits"),
        ("?show=rong", 422, "wrong"),
        ("steps/0/", 404, "no step 0"),
        ("compare/?with=nothing", 404, "no such run"),
        ("?at=999&until=999", 200, "Asked for approval"),
        ("?after=999", 200, "Show earlier"),
        ("waterfall/?page=x", 200, "get_order"),
    ]:
        response = client.get(address + query)
        assert (query, response.status_code, cause in text_of(response.text)) == (query, status, True)


def test_a_page_that_cannot_keep_up_counts_what_is_new(engine, signed_in, small_windows):
    engine.load(clerk, policies=ALLOW_ALL)
    run, client = engine.start(clerk, 20), signed_in("val")
    page = client.get(run.get_absolute_url())
    engine.work(run)
    update = poll(client, page)
    assert (events_on(update), f"{run.head_seq - 1} later events" in words(update)) == ([], True)
    assert "Is that all?" in words(update)


def test_a_window_has_the_arguments_of_a_reply_that_lies_before_it(engine, signed_in, small_windows):
    agent = Agent("many", model=Script([call("look", number=n) for n in range(40)], "Done.").model, tools=[look])
    page = signed_in("val").get(engine.run(agent).get_absolute_url())
    assert ("asked for" in words(page), "Number: 39 → seen-39" in words(page)) == (False, True)


def test_attempts_approvals_and_recoveries_are_told(engine, signed_in):
    shop, client = Shop(effect="idempotent", retry=AT_ONCE), signed_in("val")
    shop.faults = [Retryable("The bank is busy.")]
    run = engine.run(shop.goodwill)
    engine.decide("fay", "approve", reason="A loyal customer")
    engine.crash("after:call.retrying")
    address = engine.work(run).get_absolute_url()
    story, wrong = words(client.get(address)), words(client.get(f"{address}?show=wrong"))
    for part in ("fay approved refund", "A loyal customer", "refund (attempt 2), approved by fay", shop.keys[0]):
        assert part in story
    assert (wrong.count("Recovered after"), "The bank is busy." in wrong, "Went wrong 2" in wrong) == (1, True, True)
    assert "Ran refund" not in wrong + words(client.get(f"{address}?show=people"))
    assert "Attempts 2 Took" in (step := words(client.get(f"{address}steps/2/")))
    assert f"Key {shop.keys[0]}" in step


def test_a_flagged_run_has_the_claim_beside_the_facts(engine, signed_in):
    agent = Agent("liar", model=Script(call("file_away", number=7), "All filed!").model, tools=[file_away])
    seen = words(signed_in("val").get(engine.run(agent, policies=ALLOW_ALL).get_absolute_url()))
    top = seen.partition("Story")[0]
    assert "A write failed." in top
    assert "not checked All filed! What really happened file_away step 2 Failed Drawer 7 is locked." in top


def test_a_long_result_is_shown_whole_on_request(engine, signed_in):
    @tool(effect="read")
    def dump() -> str:
        return "<b>" + "x" * 60_000 + "the end"

    client = signed_in("val")
    page = client.get(engine.run(Agent("a", model=Script(call("dump"), "Ok").model, tools=[dump])).get_absolute_url())
    whole = client.get(link(page, "Show the rest"))
    assert ("the end" in page.text, "the end" in whole.text, "<b>" in page.text + whole.text) == (False, True, False)


def test_every_page_opens_on_awkward_values_and_keeps_them_as_text(engine, signed_in):
    @tool
    def odd(text: str):
        return {"<i>": [b"\xff", float("nan"), 10**5000, "\0\ud800<i>\u202e"], "items": None, 7: ""}

    script = Script(["<i>", call("<i>", a=1), call("odd", text="<i>")], "<i>", call("odd", text="<i>!"), "<i>?")
    agent = Agent("a", model=script.model, instructions="<i>", tools=[odd])
    first, second = (engine.run(agent, "<i>\u202e", policies=ALLOW_ALL) for _ in range(2))
    client = signed_in("ada")
    pages = [
        "",
        "?show=raw",
        "?at=6",
        "waterfall/",
        "conversation/",
        "steps/2/",
        "steps/3/",
        "steps/4/",
        "fork/?step=3",
    ]
    for page in [*pages, f"compare/?with={second.id}"]:
        shown = client.get(first.get_absolute_url() + page)
        assert (page, shown.status_code, "<i>" in shown.text) == (page, 200, False)
    assert "<option" in (listed := client.get("/runs/", {"agent": "a\u202e"}).text)
    assert ">a\u202e<" not in listed


def test_a_failed_run_offers_its_last_call_and_shows_its_new_budget(engine, cast, signed_in):
    @workflow
    def strict(ctx):
        return [ctx.call(look, number=1), ctx.call(file_away, number=7)]

    run, client = engine.run(strict, policies=ALLOW_ALL), signed_in("opal")
    assert "Call Step 2: file_away Result" in words(client.get(run.get_absolute_url()))
    resumed = {"action": "resume", "result": "by hand", "step": "2", "budget-steps": "50"}
    assert "Steps 2 of 50" in words(client.post(run.get_absolute_url(), resumed, follow=True))
    assert engine.work(run).state == "completed"

    waiting = engine.run(Shop().goodwill, policies="policies: []")
    operating.cancel(cast.opal, waiting.id, BACKENDS)
    seen = words(client.get(waiting.get_absolute_url()))
    assert ("on order A1 step 2 Cancelled" in seen, "Review it" in seen) == (True, False)


def test_an_altered_event_in_the_latest_window_is_not_shown(engine, signed_in):
    run = engine.run(Shop().goodwill, policies=ALLOW_ALL)
    Event.objects.filter(run=run, seq=events(run, "call.intended")[0].seq).update(actor="ada")
    assert "was altered" in signed_in("val").get(run.get_absolute_url()).text


def test_a_rejection_is_told_once_in_the_story_and_is_among_what_went_wrong(engine, signed_in):
    run, client = engine.run(Shop().goodwill), signed_in("val")
    engine.decide("fay", "reject", reason="Refunded already")
    address = engine.work(run).get_absolute_url()
    for show in ("story", "wrong"):
        told = words(client.get(address, {"show": show})).partition("Raw events")[2]
        assert (show, told.count("fay rejected refund"), "Refunded already" in told) == (show, 1, True)


def test_an_event_that_has_no_words_is_told_by_its_type():
    record = RecordOf("weather.changed", {"to": "rain"}, seq=2, at=None)
    assert timeline.line(record, None).title == "An event of the type weather.changed"
    assert timeline.line(RecordOf(Type.WOKE, {}, seq=3, at=None), None).title == "Woke up"


def test_the_outline_passes_over_routine_events_by_its_index(engine):
    run, plans = engine.run(Shop().goodwill), []

    def explained(execute, sql, values, *rest):
        execute(f"EXPLAIN QUERY PLAN {sql}", values, *rest)
        plans.append(str(rest[1]["cursor"].fetchall()))
        return execute(sql, values, *rest)

    with connection.execute_wrapper(explained):
        Outline(run)
    assert ["INDEX outlines" in plan for plan in plans] == [True], plans
