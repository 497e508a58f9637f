import re

import pytest

from console.api import api as ninja_api
from runs.models import Run
from runs.schemas import MAX_LABELS
from tests.support.api import problem
from tests.support.shop import Shop

# A body that fits, for each route that needs one.
BODIES = {
    "/runs": {"agent": "goodwill", "input": 1},
    "/runs/bulk": {"action": "cancel", "ids": ["1"]},
    "/runs/1/fork": {"step": 1},
    "/signals": {"agent": "goodwill", "key": "k"},
    "/chat-tokens": {"agent": "goodwill"},
    "/agents/1/ag-ui": {"threadId": "t", "runId": "r", "messages": []},
    "/actions": {"agent": "bot", "thread": "t", "key": "k", "tool": "send", "args": {}},
    "/actions/1/claim": {"claim_key": "k"},
    "/actions/1/result": {"ok": True},
    "/approvals/decisions": {"ids": ["1"], "decision": "reject"},
    "/approvals/1/decisions": {"decision": "reject"},
    "/approvals/1/comments": {"text": "Hm."},
    "/groups/1/members": {"members": []},
    "/audit/exports": {"since": "1s"},
    "/audit/verifications": {"seals": []},
    "/me/away": {"stand_in": "abe", "until": "2099-01-01"},
    "/absences/1": {"stand_in": "abe", "until": "2099-01-01"},
}


def operations():
    for path, methods in ninja_api.get_openapi_schema()["paths"].items():
        for method in methods:
            yield method, re.sub(r"\{\w+\}", "1", path.removeprefix("/api/v1"))


def test_every_route_refuses_an_unknown_parameter(api):
    client, walked = api("ada"), 0
    for method, path in operations():
        response = client.send(method, f"{path}?lable=order:3001", BODIES.get(path) if method != "get" else None)
        problem(response, 422)
        assert "lable" in response.json()["errors"], path
        walked += 1
    assert walked >= 25


def test_every_route_refuses_an_unknown_key_in_a_body(api):
    client = api("ada")
    for method, path in operations():
        if method != "get" and not path.endswith("/ag-ui"):  # That protocol lets a newer client add fields.
            response = client.send(method, path, {"dry_run": True})
            problem(response, 422)
            assert response.json()["errors"].keys() & {"dry_run", "body"}, path


def test_a_misspelt_filter_is_refused_with_the_right_spelling(api):
    assert "'label'" in problem(api("ada").get("/runs", lable="order:3001"), 422)


@pytest.mark.parametrize("asked", ["/runs?label=", "/runs?agent=%20", "/runs?flag=tainted&flag", "/approvals?run="])
def test_an_empty_filter_is_refused_and_does_not_list_everything(api, asked):
    assert "is empty" in problem(api("ada").get(asked), 422)


def test_an_empty_cursor_is_the_first_page(api):
    assert api("ada").get("/runs?cursor=").json() == {"items": [], "next": None}


def test_a_request_that_is_refused_changes_nothing(engine, api):
    run = engine.run(Shop().goodwill)
    problem(api("opal").post(f"/runs/{run.id}/cancel?dry_run=1"), 422)
    assert Run.objects.get().state == "waiting"
    assert api("opal").client.post(f"/api/v1/runs/{run.id}/cancel", "{ }", "application/json").status_code == 200


@pytest.mark.parametrize("query", [{"agent": ["a", "b"]}, {"label": [f"k{n}:v" for n in range(MAX_LABELS + 1)]}])
def test_a_filter_is_never_dropped_for_being_one_too_many(api, query):
    assert next(iter(query)) in problem(api("ada").get("/runs", **query), 422)


def test_a_stranger_learns_nothing_of_the_parameters(api):
    client = api("ada").client
    problem(client.get("/api/v1/runs?lable=1", headers={"Authorization": "Bearer no"}), 401)


def test_the_page_of_runs_lists_nothing_for_a_misspelt_filter(engine, signed_in):
    run = engine.run(Shop().goodwill)
    page = signed_in("opal").get("/runs/?lable=order:3001").text
    assert ("There is no filter" in page, run.id in page) == (True, False)
