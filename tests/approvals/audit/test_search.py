import pytest
from django.db import connection
from playwright.sync_api import expect

from approvals.audit import findings, search
from approvals.audit.search import KINDS, Search, TimeRange
from approvals.gate import BACKENDS
from console.operations import erasure
from people import accounts, admin_chain, tokens
from people.models import AdminEvent
from runs import clock, holds
from runs.control import forking, operating
from runs.models import Event, Run
from runs.models.journal import AUDITED
from sayso import workflow
from tests.support.browser import accessibility_violations
from tests.support.engine import ALLOW_ALL
from tests.support.visiting import PASSWORD, sign_in


def titles(**where):
    return [each.title for each in findings.describe(Search(**where).page()[0])]


@pytest.mark.both_databases
def test_the_record_is_searched_by_kind_person_tool_agent_and_time(engine, shop, cast):
    shop.pay(600, "fay", "fin")
    shop.pay(1, by="max")
    shop.pay(950)
    operating.cancel(cast.opal, shop.pay(100).id, BACKENDS)
    holds.hold(cast.opal, "get_order")
    holds.release(cast.ada, "get_order")
    tokens.add_token(cast.ada, "fay")
    for password in ("wrong", PASSWORD):
        sign_in("fay", password)
    engine.move_clock(days=1)
    since = clock.now()
    shop.pay(100)
    engine.decide("abe", "reject")

    fays = [
        "fay signed in",
        "Failed sign-in: fay",
        "Token added: fay",
        "Started refund",
        "fay approved refund",
        "User added: fay",
    ]
    assert (titles(person="fay"), titles(kind="signins")) == (fays, fays[:2])
    assert titles(person="max", kind="executions") == ["Started refund"]
    assert titles(person="opal") == ["Hold placed: get_order", "opal cancelled a run", "User added: opal"]
    assert titles(kind="decisions") == ["abe rejected refund", "fin approved refund", "fay approved refund"]
    assert titles(span=TimeRange(since=since)) == ["Refused refund", "abe rejected refund"]
    assert titles(kind="refusals", span=TimeRange(until=since)) == ["Refused refund"]
    assert (len(titles(tool="refund")), len(titles(agent="goodwill"))) == (7, 8)
    assert titles(tool="get_order") == ["Hold released: get_order", "Hold placed: get_order"]
    assert titles(tool="other") == titles(agent="other") == titles(person="fay\x00") == []
    assert titles(kind="policies") == ["Policies saved as version 1"]


@pytest.mark.both_databases
def test_paging_misses_and_repeats_nothing_even_when_times_are_equal(shop, monkeypatch):
    for _ in range(3):
        shop.pay(100, "abe")
    Event.objects.update(at=(now := clock.now()))
    AdminEvent.objects.filter(seq__gt=4).update(at=now)
    everything = Search().page()[0]
    monkeypatch.setattr(search, "PAGE_SIZE", 2)
    paged, cursor = Search().page()
    while cursor:
        more, cursor = Search().page(cursor)
        paged += more
    assert (paged, len(paged)) == (everything, 6 + AdminEvent.objects.count())


def plans_of(search):
    """Return SQLite's plan for each query that the search makes of the journals, by the type that it looks for."""
    sent = []

    def note(execute, sql, params, *rest):
        sent.append((sql, params))
        return execute(sql, params, *rest)

    with connection.execute_wrapper(note):
        search.page()
    plans = {}
    with connection.cursor() as cursor:
        for sql, params in sent:
            if sql.startswith(f'SELECT "{Event._meta.db_table}"'):
                cursor.execute(f"EXPLAIN QUERY PLAN {sql}", params)
                plans[params[0]] = str(cursor.fetchall())
    return plans


def test_every_type_that_is_searched_comes_from_an_index_that_reads_never_touch(shop):
    shop.pay(1)
    usual = [kind for kind in KINDS.values() if not kind.is_on_request]
    assert sorted(type for kind in usual for type in kind.types) == sorted([*AUDITED, "call.intended"])
    plans = plans_of(Search(person="fay"))
    for plan in (plans[type] for type in AUDITED):
        assert ("audited_by_time" in plan, "CORRELATED" in plan) == (True, False), plan
    assert "intents_by_time" in plans_of(Search())["call.intended"]
    for others in ({"run_id": "a"}, {"args_hash__in": ["a", "b"], "at__gt": clock.now()}):
        assert "_by_time" not in Event.objects.filter(type="call.intended", **others).explain()
    assert not Event.objects.filter(tool="get_order", type__in=AUDITED).exists()


def test_erased_and_altered_runs_are_still_found_and_bad_input_is_explained(shop, cast, signed_in):
    erased, altered, sound = shop.pay(600, "fay", "fin"), shop.pay(2), shop.pay(3)
    erasure.erase(cast.ada, erased.id, "T-17")
    Run.objects.filter(id=altered.id).update(flags="edited")
    ada = signed_in("ada")

    found = findings.describe(Search(tool="refund").page()[0])
    assert [(each.title, each.text, [word for word, _ in each.badges]) for each in found] == [
        ("Started refund", "Refund $3.00 on order A1", ["Done"]),
        ("Started refund", "", ["Altered or unreadable", "Done"]),
        ("Started refund", "", ["Erased", "Done"]),
        ("fin approved refund", "", ["Erased"]),
        ("fay approved refund", "", ["Erased"]),
    ]
    allowed, broken, gone = (ada.get(each.address) for each in found[:3])
    assert ("Nobody had to" in allowed.text, sound.id in allowed.text, broken.status_code) == (True, True, 409)
    assert ("fay and fin" in gone.text, ">large<" in gone.text, "$600" in gone.text) == (True, True, False)
    assert "fails its check" in ada.get(f"/audit/runs/{altered.id}/").text
    assert "Refund $3.00" in ada.get("/audit/", {"tool": " REFUND ", "person": "Rae"}).text
    for bad in ({"cursor": "x"}, {"kind": "<b>"}, {"since": "soon"}, {"cursor": "9" * 30 + "..1"}):
        assert ada.get("/audit/", bad).status_code == 422
    for missing in ("x/", f"{sound.id}/1/", f"{sound.id}/{10**30}/"):
        assert ada.get(f"/audit/runs/{missing}").status_code == 404


def test_an_execution_says_who_forked_or_delegated_it_and_where_its_arguments_came_from(
    engine, shop, cast, api, signed_in
):
    @workflow
    def batch(ctx, input):
        ctx.map(shop.goodwill, [input])

    engine.load(batch, shop.goodwill)
    parent = engine.work(engine.start(batch, 1))
    child = parent.children.get()
    fork = engine.work(forking.fork(cast.opal, child.id, forking.ForkOptions(2)))
    engine.decide("abe", "approve")
    engine.work()
    engine.set_policies(ALLOW_ALL)
    asked = {"agent": "far", "thread": "t", "key": "1", "tool": "send", "args": {}, "claim_key": "k"}
    thread = api("rae").post("/actions", asked).json()["run"]
    ada, intents = signed_in("ada"), Event.objects.filter(type="call.intended").values_list("run_id", "seq")
    pages = {run_id: ada.get(f"/audit/runs/{run_id}/{seq}/").text for run_id, seq in intents}
    said = (f"/audit/runs/{parent.id}/", "forked by opal", "the run is a fork", 'class="origin', "runs elsewhere")
    assert {run_id: tuple(each for each in said if each in page) for run_id, page in pages.items()} == {
        child.id: said[:1],
        fork.id: said[1:4],
        thread: said[4:],
    }


def test_an_auditor_goes_from_an_execution_to_its_authority_and_an_admin_erases_it(engine, shop, site, open_as):
    run = shop.pay(100)
    engine.decide("abe", "edit", args={"order_id": "A1", "amount": 90, "notify": True}, reason="<b>Less</b> postage")
    engine.work()
    engine.set_policies("policies: []")
    page = open_as(f"{site}/audit/", "ada", viewport={"width": 375, "height": 800})
    page.get_by_label("Person").fill("abe")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_text("abe edited and approved refund")).to_be_visible()
    assert accessibility_violations(page) == []

    page.get_by_role("link", name="Started refund").click()
    for text in ("version 1", "<b>Less</b> postage", "Refund $100.00 on order A1", "These are the edited arguments"):
        expect(page.get_by_text(text)).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_have_text("Refund $90.00 on order A1")

    page.get_by_role("link", name="The run's trail").click()
    page.get_by_label("Reference").fill("T-17")
    page.get_by_label("cannot be undone").check()
    page.get_by_role("button", name="Erase this run").click()
    for text in ("by ada", "T-17", "unaltered and complete"):
        expect(page.get_by_text(text)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.goto(f"{site}/runs/{run.id}/").status == 410


def test_a_person_is_found_in_the_changes_to_groups_that_added_or_removed_them(cast):
    for members in (["abe"], ["abe", "fay"], ["fay"]):
        accounts.set_members(cast.ada, "on-call", members)
    found = [event for event in Search(person="abe").page()[0] if event.type == "group.changed"]
    assert [admin_chain.details(event)["members"] for event in found] == [["fay"], ["abe"]]
