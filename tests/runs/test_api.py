from datetime import date
from decimal import Decimal

import pytest
from django.test import Client

from runs.models import Run
from sayso import Budget, ToolError, tool, workflow
from tests.support.api import problem
from tests.support.engine import ALLOW_ALL
from tests.support.shop import Shop, then_raise

pytestmark = pytest.mark.on_postgresql


@pytest.fixture
def shop(engine):
    shop = Shop()
    engine.load(shop.goodwill)
    return shop


def test_a_run_is_started_and_read_with_its_steps_and_events(engine, shop, api):
    rae = api("rae")
    started = rae.post("/runs", {"agent": "goodwill", "input": 7, "labels": {"team": "billing"}})
    assert (started.status_code, started.json()["state"]) == (201, "queued")
    path = f"/runs/{started.json()['id']}"
    engine.work()
    assert rae.get(path).json()["waiting_on"]["id"] == engine.pending()[0].approval.id
    engine.decide("abe", "approve")
    engine.work()
    run = rae.get(path).json()
    assert (run["state"], run["output"], run["flags"], run["parent"]) == ("completed", {"refunded": 7}, [], None)
    assert (run["usage"]["steps"], run["requester"], run["labels"]) == (2, "rae", {"team": "billing"})
    assert rae.items(f"{path}/steps", limit=1)[1] == {
        "number": 2,
        "kind": "tool",
        "child": None,
        "tool": "refund",
        "args": {"order_id": "A1", "amount": 7, "notify": True},
        "state": "done",
        "result": {"refunded": 7},
        "attempts": 1,
        "error": None,
    }
    events = rae.items(f"{path}/events", limit=3)
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert [event["actor"] for event in events if event["type"] == "approval.decided"] == ["abe"]


def test_the_same_idempotency_key_gives_the_same_run(shop, api):
    rae, key = api("rae"), {"headers": {"Idempotency-Key": "k1"}}
    first, again = (rae.post("/runs", {"agent": "goodwill", "input": 1}, **key) for _ in range(2))
    assert (again.status_code, again.json()["id"]) == (201, first.json()["id"])
    assert "different request" in problem(rae.post("/runs", {"agent": "goodwill", "input": 2}, **key), 409)
    assert api("max").post("/runs", {"agent": "goodwill", "input": 1}, **key).json()["id"] != first.json()["id"]


def test_a_bad_request_names_its_cause_and_starts_nothing(shop, api):
    rae, good = api("rae"), {"agent": "goodwill", "input": 1}
    for body, status, cause in [
        (good | {"agent": "godwill"}, 422, "Did you mean 'goodwill'"),
        (good | {"agent": "a\0b"}, 422, "no agent"),
        (good | {"lables": {}}, 422, "lables"),
        (good | {"labels": {"a": "b\0"}}, 422, "labels.a"),
        (good | {"labels": {"a": 1}}, 422, "labels.a"),
        (good | {"budget": {"step": 3}}, 422, "Did you mean 'steps'"),
        (good | {"budget": {"steps": 0}}, 422, "steps must be"),
        (good | {"continues": "nothing"}, 422, "continues"),
        (good | {"context": []}, 422, "context"),
        ({"agent": "goodwill"}, 422, "input"),
        ('{"agent": "goodwill", "input": NaN}', 422, "finite"),
        ('{"agent": "goodwill", "input": "\\ud800"}', 422, "surrogate"),
        ('{"agent": "goodwill", "input": ' + "[" * 60 + "]" * 60 + "}", 422, "nested"),
        ("[" * 100_000, 400, "parse"),
        ('{"agent": ', 400, "not valid JSON"),
        (good | {"input": "x" * 6_000_000}, 413, "5 MB"),
    ]:
        assert cause in problem(rae.post("/runs", body), status)
    assert not Run.objects.exists()


def test_lists_are_filtered_and_paged(engine, shop, api):
    runs = [engine.start(shop.goodwill, labels={"n": str(n % 2), "url": "a:b"}).id for n in range(5)]
    val = api("val")

    def listed(**query):
        return [run["id"] for run in val.items("/runs", limit=2, **query)]

    assert listed() == listed(state="Queued", agent="goodwill", label="url:a:b") == runs[::-1]
    assert listed(label=["n:1", "url:a:b"]) == [runs[3], runs[1]]
    assert listed(state="failed") == listed(agent="\0") == listed(parent=runs[0]) == []
    for query in ({"state": "done"}, {"limit": 201}, {"cursor": "x"}, {"label": "plain"}, {"label": "a:\0"}):
        assert problem(val.get("/runs", **query), 422)
    assert "wait" in problem(val.get(f"/runs/{runs[0]}", wait=31), 422)


def test_a_requester_sees_only_their_own_and_a_token_only_its_agents(engine, shop, api):
    theirs = engine.start(shop.goodwill, by="max")
    assert api("rae").items("/runs") == api("val", agents=["other"]).items("/runs") == []
    assert problem(api("rae").get(f"/runs/{theirs.id}/events"), 404)
    assert "limited" in problem(api("rae", agents=["other"]).post("/runs", {"agent": "goodwill", "input": 1}), 403)


def test_values_that_json_cannot_hold_still_open(engine, api):
    odd = {"text": "a\0\ud800", "nan": float("nan"), "raw": b"\xff", "sum": Decimal("1.50"), 5: date(2030, 1, 2)}

    @tool(effect="read")
    def fetch():
        return odd | {"huge": 10**5000}

    @workflow
    def reader(ctx):
        return ctx.call(fetch)

    run, val = engine.run(reader), api("val")
    shown = val.get(f"/runs/{run.id}").json()["output"]
    assert (shown["text"], shown["nan"], shown["sum"], shown["5"]) == ("a\0\ufffd", "NaN", "1.50", "2030-01-02")
    assert val.items(f"/runs/{run.id}/steps")[0]["result"] == shown
    assert val.items(f"/runs/{run.id}/events")[-1]["data"]["output"] == shown


def test_an_operator_pauses_resumes_with_more_budget_and_cancels(engine, shop, api):
    opal, run = api("opal"), engine.start(shop.goodwill, budget={"steps": 1})
    path = f"/runs/{run.id}"
    assert opal.post(f"{path}/pause").json()["reason"] == "operator"
    assert opal.post(f"{path}/resume").json()["state"] == "queued"
    engine.work()
    assert opal.get(path).json()["reason"] == "budget"
    assert "steps" in problem(opal.post(f"{path}/resume", {"budget": {"steps": "many"}}), 422)
    opal.post(f"{path}/resume", {"budget": {"steps": 5}})
    engine.work()
    assert opal.post(f"{path}/cancel").json()["state"] == "cancelled"
    assert "cancelled" in problem(opal.post(f"{path}/resume"), 409)
    assert (engine.pending(), shop.refunds) == ([], [])


def test_a_failed_run_says_why_and_takes_a_supplied_result(engine, api):
    @tool
    def charge() -> str:
        raise ToolError("The card was declined.")

    @workflow(budget=Budget(steps=3))
    def billing(ctx):
        return ctx.call(charge)

    run, opal = engine.run(billing, policies=ALLOW_ALL), api("opal")
    assert opal.get(f"/runs/{run.id}").json()["reason"] == "ToolError: The card was declined."
    opal.post(f"/runs/{run.id}/resume", {"result": "paid by hand"})
    engine.work()
    assert opal.get(f"/runs/{run.id}").json()["output"] == "paid by hand"


def test_a_result_left_out_of_it_happened_can_be_supplied_later(engine, api):
    shop, opal = Shop(), api("opal")
    shop.faults = [then_raise]

    @workflow
    def needy(ctx):
        return ctx.call(shop.refund, order_id="A1", amount=5)["refunded"]

    run = engine.run(needy, policies=ALLOW_ALL)
    engine.decide("opal", "happened")
    assert engine.work(run).state == "failed"
    opal.post(f"/runs/{run.id}/resume", {"result": {"refunded": 5}})
    assert (engine.work(run).state, shop.amounts) == ("completed", [5])


def test_the_openapi_document_is_open_and_nothing_else_is(db):
    client = Client()
    assert "/api/v1/approvals/{id}/decisions" in client.get("/api/v1/openapi.json").json()["paths"]
    assert "Bearer" in problem(client.get("/api/v1/runs"), 401)
    assert "revoked" in problem(client.get("/api/v1/runs", headers={"Authorization": "Bearer wrong"}), 401)
    assert problem(client.get("/api/v1/nothing"), 404)
    assert "GET" in problem(client.delete("/api/v1/runs"), 405)
