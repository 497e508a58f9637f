import pytest

from approvals.models import Decision
from tests.support.api import problem
from tests.support.shop import Shop

pytestmark = pytest.mark.on_postgresql
POLICIES = """
policies:
  - {name: huge, tools: [refund], when: args.amount > 900, then: deny}
  - {name: large, tools: [refund], when: args.amount > 500, then: ask, approvers: [finance], quorum: 2}
  - {name: small, tools: [refund], when: args.amount < 10, then: ask, bulk: true, self_approval: false}
"""


@pytest.fixture
def shop(engine):
    shop = Shop()
    engine.load(shop.goodwill, policies=POLICIES)
    return shop


@pytest.fixture
def asking(engine, shop):
    def ask(amount, **options):
        run = engine.work(engine.start(shop.goodwill, amount, **options))
        return engine.pending(run)[0].approval.id

    return ask


def edit(amount):
    return {"decision": "edit", "args": {"order_id": "A1", "amount": amount}}


def test_an_approval_is_read_and_a_repeated_answer_runs_it_once(engine, shop, asking, api):
    abe, path = api("abe"), f"/approvals/{asking(20)}"
    shown = abe.get(path).json()
    assert (shown["kind"], shown["state"], shown["tool"], shown["policy"]) == ("action", "pending", "refund", None)
    assert shown["preview"]["changes"] == {"Paid": [1000, 980]}
    engine.digest()
    assert abe.items("/approvals", state="pending", run=shown["run"], q="refund a1", tool="refund") == [shown]
    assert abe.items("/approvals", state="rejected") == abe.items("/approvals", q="b2") == []
    decided = abe.post(f"{path}/decisions", {"decision": " Approve "}).json()
    assert (decided["state"], decided["decisions"][0]["user"]) == ("approved", "abe")
    assert "already approved" in problem(abe.post(f"{path}/decisions", {"decision": "approve"}), 409)
    engine.work()
    assert shop.amounts == [20]


def test_an_invalid_decision_names_its_cause_and_changes_nothing(asking, api):
    abe, path = api("abe"), f"/approvals/{asking(20)}/decisions"
    for body, cause in [
        ({"decision": "happened"}, "approve or edit or revise or reject"),
        ({"decision": "edit"}, "complete new arguments"),
        (edit(5) | {"decision": "approve"}, "goes with the decision `edit`"),
        ({"decision": "approve", "answer": "yes"}, "goes with the decision `answer`"),
        (edit("lots"), "amount"),
        (edit(950), "denies"),
        ({"decision": "edit", "args": {"amount": 5}}, "order_id"),
        ({"decision": "edit", "args": {"order_id": "A1", "amount": 5, "to": "me"}}, "to: is not expected"),
        ({"decision": "reject", "reason": "x" * 5000}, "4,000"),
    ]:
        assert cause in problem(abe.post(path, body), 422)
    assert not Decision.objects.exists()


def test_an_edit_into_a_stricter_policy_is_superseded(engine, shop, asking, api):
    fay, path = api("fay"), f"/approvals/{asking(20)}"
    assert fay.post(f"{path}/decisions", edit(600)).json()["state"] == "superseded"
    engine.work()
    newer = fay.get(f"/approvals/{fay.get(path).json()['superseded_by']}").json()
    assert (newer["policy"], newer["quorum"], newer["args"]["amount"], shop.refunds) == ("large", 2, 600, [])
    assert "already voted" in problem(fay.post(f"/approvals/{newer['id']}/decisions", {"decision": "approve"}), 409)
    api("fin").post(f"/approvals/{newer['id']}/decisions", {"decision": "approve"})
    engine.work()
    assert shop.amounts == [600]


def test_bulk_decides_exactly_the_named_with_a_result_for_each(engine, shop, asking, api):
    small, own, single, untouched = asking(1), asking(2, by="max"), asking(20), asking(3)

    def statuses(who, decision, *ids):
        results = api(who).post("/approvals/decisions", {"ids": ids, "decision": decision}).json()["items"]
        return {result["id"]: result["status"] for result in results}

    assert statuses("max", "approve", small, own, single, small, "gone") == {
        small: 200,
        own: 403,
        single: 403,
        "gone": 404,
    }
    assert statuses("abe", "reject", small, single) == {small: 409, single: 200}
    assert {each.approval.id for each in engine.pending()} == {own, untouched}
    engine.work()
    assert shop.amounts == [1]
    assert "200" in problem(api("abe").post("/approvals/decisions", {"ids": ["x"] * 201, "decision": "reject"}), 422)
    assert problem(api("abe").post("/approvals/decisions", {"ids": [own], "decision": "edit"}), 422)


def test_bulk_approval_ends_when_the_policy_stops_allowing_it(engine, asking, api):
    body = {"ids": [asking(1)], "decision": "approve"}
    engine.set_policies(POLICIES.replace("bulk: true", "bulk: false"))
    assert api("abe").post("/approvals/decisions", body).json()["items"][0]["status"] == 403


def test_a_barred_requester_is_refused_on_every_route(asking, api, signed_in):
    approval, client = asking(2, by="max"), signed_in("max")
    for body in ({"decision": "approve"}, {"decision": "reject"}, edit(20)):
        assert "You started this run" in problem(api("max").post(f"/approvals/{approval}/decisions", body), 403)
    assert client.post(f"/approvals/{approval}/", {"decision": "approve"}).status_code == 403
    assert client.post(f"/approvals/{approval}/edit/", {"arg-amount": "20"}).status_code == 403
    together = client.post("/approvals/together/", {"id": approval, "decision": "approve", "confirmed": "1"})
    assert b"0 of 1 recorded" in together.content
    assert not Decision.objects.exists()


def test_a_comment_is_on_the_record_and_wakes_nothing(engine, asking, api):
    approval = asking(20)
    assert api("abe").post(f"/approvals/{approval}/comments", {"text": " Is this right? "}).status_code == 201
    assert problem(api("abe").post(f"/approvals/{approval}/comments", {"text": " "}), 422)
    run = api("val").items("/runs")[0]
    last = api("val").items(f"/runs/{run['id']}/events")[-1]
    assert (run["state"], last["actor"], last["approval"], last["data"]) == (
        "waiting",
        "abe",
        approval,
        {"text": "Is this right?"},
    )
