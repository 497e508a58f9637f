from people import admin_chain
from people.models import AdminEvent
from tests.support.api import problem
from tests.support.shop import Shop

ON_CALL = "policies: [{name: on-call, tools: [refund], then: ask, approvers: [on-call]}]"


def test_a_rota_hands_a_waiting_approval_to_the_next_person(engine, api):
    ada, shop = api("ada"), Shop()
    assert ada.send("put", "/groups/On-Call/members", {"members": ["Abe"]}).json() == {
        "name": "on-call",
        "members": ["abe"],
    }
    run = engine.run(shop.goodwill, policies=ON_CALL)
    decisions = f"/approvals/{engine.pending()[0].approval.id}/decisions"
    ada.send("put", "/groups/on-call/members/fay")
    assert ada.send("delete", "/groups/on-call/members/abe").json()["members"] == ["fay"]
    assert "members of on-call" in problem(api("abe").post(decisions, {"decision": "approve"}), 403)
    assert api("fay").post(decisions, {"decision": "approve"}).status_code == 200
    assert (engine.work(run).state, shop.amounts) == ("completed", [5])
    changes = AdminEvent.objects.filter(type="group.changed").order_by("seq")
    assert [admin_chain.details(event)["members"] for event in changes] == [["abe"], ["abe", "fay"], ["fay"]]


def test_one_unknown_name_changes_nothing_and_a_repeat_records_nothing(api):
    ada = api("ada")
    before = admin_chain.authority()
    assert "Did you mean 'fay'" in problem(
        ada.send("put", "/groups/finance/members", {"members": ["abe", "faye"]}), 422
    )
    assert "Did you mean 'finance'" in problem(ada.send("put", "/groups/finace/members/abe"), 404)
    ada.send("put", "/groups/finance/members/fay")
    assert admin_chain.authority() == before
    assert ada.items("/groups", limit=1) == [ada.get(f"/groups/{name}").json() for name in ("finance", "managers")]
    assert ada.get("/groups/finance").json()["members"] == ["fay", "fin", "max"]
