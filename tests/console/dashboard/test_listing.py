import re
from datetime import timedelta

import pytest

from approvals.gate import BACKENDS
from runs import clock, holds
from runs.control import operating
from runs.control.forking import ForkOptions, fork
from runs.models import Run
from sayso import Retryable, ToolError, workflow
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL
from tests.support.shop import Shop


def listed(response):
    return re.findall(r'id="row-(\w+)"', response.text)


@pytest.mark.both_databases
def test_each_filter_finds_the_same_runs_on_the_page_and_in_the_api(engine, shop, api, signed_in, move_clock):
    @workflow
    def reader(ctx, input):
        for _ in range(input):
            ctx.call(shop.get_order, order_id="A1")
            ctx.sleep(60)

    @workflow
    def lead(ctx, input):
        ctx.delegate(reader, 0)

    engine.load(shop.goodwill, reader, lead, policies=ALLOW_ALL)
    runs = {"old": engine.work(engine.start(shop.goodwill, labels={"team": "a"}, by="max"))}
    runs |= {"three": engine.start(reader, 3), "four": engine.start(reader, 4)}
    for _ in range(4):  # Each call is digested apart from the others.
        engine.after(seconds=61)
        engine.digest()
    engine.after(seconds=61)
    move_clock(days=2)
    runs["parent"] = engine.work(engine.start(lead))
    runs["child"] = runs["parent"].children.get()
    runs["fork"] = engine.work(fork(engine.cast.opal, runs["child"].id, ForkOptions(1)))
    shop.faults = [ToolError("closed"), Retryable("busy")]
    runs |= {name: engine.work(engine.start(shop.goodwill)) for name in ("failed_write", "retried")}
    holds.hold(engine.cast.opal, "refund")
    runs["held"] = engine.work(engine.start(shop.goodwill))
    runs["stuck"] = engine.start(reader, 0)
    move_clock(minutes=6)
    runs["fresh"] = engine.start(reader, 0)
    engine.digest()
    names, val, viewer = {run.id: name for name, run in runs.items()}, api("val"), signed_in("val")
    yesterday = f"{clock.after(-86400):%Y-%m-%dT%H:%M} 02:00"
    for query, expected in [
        ({"agent": " lead "}, "parent"),
        ({"state": "Queued"}, "stuck fresh"),
        ({"flag": "write_failed"}, "failed_write"),
        ({"label": "team:a", "requester": "MAX"}, "old"),
        ({"requester": "command line"}, ""),
        ({"tool": "refund"}, "old failed_write retried held"),
        ({"version": runs["parent"].version}, "parent"),
        ({"parent": runs["parent"].id}, "child"),
        ({"forked_from": runs["child"].id, "kind": "fork"}, "fork"),
        ({"kind": "child"}, "child"),
        ({"waiting_on": "refund"}, "held"),
        ({"until": "1d"}, "old three four"),
        ({"until": "1d", "time": "active", "tool": "refund"}, "old"),
        ({"until": yesterday, "agent": "goodwill"}, "old"),
        ({"since": "24H", "time": "ended", "agent": "goodwill"}, "failed_write retried"),
        ({"since": "1d", "time": "active", "tool": "get_order"}, "failed_write retried held"),
        ({"behaviour": "write_failed_but_completed"}, "failed_write"),
        ({"behaviour": "repeated_tool"}, "four"),
        ({"behaviour": "repeated_tool", "tool": "refund"}, ""),
        ({"calls_over": 2}, "three four"),
        ({"behaviour": "tool_error"}, "failed_write retried"),
        ({"behaviour": "tool_error", "tool": "get_order"}, ""),
        ({"behaviour": ["tool_error", "retried"]}, "retried"),
        ({"behaviour": "stuck"}, "stuck"),
        ({"behaviour": "due"}, "stuck fresh"),
        ({"min_steps": 6, "max_steps": 7}, "three"),
        ({"min_waiting_ms": 180_000}, "three four"),
        *[({name: "a\x00b"}, "") for name in ("agent", "tool", "requester", "version", "parent", "waiting_on")],
    ]:
        found = [each["id"] for each in val.items("/runs", limit=2, **query)]
        assert [names[each] for each in reversed(found)] == expected.split(), query
        assert listed(viewer.get("/runs/", query)) == found, query
    assert api("max", roles=["requester"]).items("/runs", tool="refund")[0]["id"] == runs["old"].id
    assert api("val", agents=["lead"]).items("/runs", behaviour="tool_error") == []
    page = viewer.get("/runs/").text
    assert re.search(rf'href="/runs/{runs["parent"].id}/"[^>]*>↳ Child', page)
    assert re.search(rf'href="/runs/{runs["child"].id}/"[^>]*>Fork', page)


def test_a_bad_filter_is_explained_and_the_form_keeps_what_was_typed(api, signed_in):
    val, viewer = api("val"), signed_in("val")
    for query, cause in [
        ({"behaviour": "retryed"}, "Did you mean"),
        ({"flag": "red"}, "There is no flag"),
        ({"since": "last tuesday"}, "Write a date like"),
        ({"until": "0001-01-01T00:00+05:00"}, "Write a date like"),
        ({"since": "1d", "until": "2d"}, "must be later"),
        ({"calls_over": "many"}, "calls_over"),
        ({"cursor": "x"}, "cursor"),
    ]:
        assert cause in problem(val.get("/runs", **query), 422)
        page = viewer.get("/runs/", query)
        assert (page.status_code, cause in page.text) == (422, True)
    assert 'value="last tuesday"' in viewer.get("/runs/", {"since": "last tuesday"}).text


def test_bulk_actions_give_a_result_for_each_run(engine, shop, api, signed_in):
    engine.load(shop.goodwill)
    paused, waiting, other = (engine.work(engine.start(shop.goodwill)).id for _ in range(3))
    operating.pause(engine.cast.opal, paused, BACKENDS)
    body = {"action": "resume", "ids": [paused, waiting, "nothing\x00", paused]}
    items = api("opal").post("/runs/bulk", body).json()["items"]
    assert [(each["status"], each["run"] and each["run"]["state"]) for each in items] == [
        (200, "queued"), (409, None), (404, None),
    ]  # fmt: skip
    assert "this one is waiting" in items[1]["detail"]
    narrowed = api("opal", agents=["other"]).post("/runs/bulk", {"action": "cancel", "ids": [other]})
    assert narrowed.json()["items"][0]["status"] == 404
    assert "from 1 to 200" in problem(api("opal").post("/runs/bulk", {"action": "cancel", "ids": []}), 422)

    opal, form = signed_in("opal"), {"action": "cancel", "id": [paused, waiting]}
    assert "Cancel these 2 runs?" in opal.post("/runs/bulk/", form).text
    assert not Run.objects.filter(state="cancelled")
    assert "2 of 3 cancelled" in opal.post("/runs/bulk/", form | {"confirmed": 1, "id": [paused, waiting, "x"]}).text
    assert set(Run.objects.filter(state="cancelled").values_list("id", flat=True)) == {paused, waiting}
    assert "nothing to resume" in opal.post("/runs/bulk/", {"action": "resume", "id": other}).text


def test_the_same_date_in_since_and_until_is_that_whole_day(engine, api, signed_in):
    run = engine.run(Shop().goodwill)
    day, before = (f"{run.created_at - timedelta(days=days):%Y-%m-%d}" for days in (0, 1))
    val, viewer = api("val"), signed_in("val")
    assert [each["id"] for each in val.items("/runs", since=day, until=day)] == [run.id]
    assert val.items("/runs", since=before, until=before) == val.items("/runs", since=before, until=day) == []
    for since, until, found in ((day, day, 1), (before, day, 1), (before, before, 0), (day, "9999-12-31", 1)):
        assert listed(viewer.get("/runs/", {"since": since, "until": until})) == [run.id] * found
    assert "must be later" in viewer.get("/runs/", {"since": day, "until": before}).text
    assert signed_in("ada").get("/audit/", {"since": day, "until": day}).status_code == 200
