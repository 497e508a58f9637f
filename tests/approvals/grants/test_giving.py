"""Giving a grant through the API, the waiting calls that it releases, and what the record then says."""

import json

import pytest

from approvals.answering import granting
from approvals.audit.export import Export
from approvals.audit.findings import authority_of, describe
from approvals.audit.search import Search, TimeRange
from approvals.gate import BACKENDS
from approvals.models import Grant, GrantUse
from approvals.policies import files
from approvals.policies.history.backtest import past_calls
from console.operations import erasure
from runs.control import operating
from runs.models import Event
from sayso.exceptions import Forbidden, Invalid
from tests.approvals.grants.conftest import policies
from tests.support.api import problem
from tests.support.pages import words
from tests.support.workspaces import calling, look


def approve(fay, approval, grant, **more):
    body = {"decision": "approve", "grant": grant, **more}
    return fay.post(f"/approvals/{approval.approval.id}/decisions", body)


def test_a_grant_is_given_listed_and_revoked(till, engine, api):
    run = till.start(1, 2, "nap", 3)
    given = approve(
        api("fay"), engine.pending()[0], {"calls": 5, "seconds": 600, "same": ["to", "pin"], "total": {"amount": 49.5}}
    ).json()
    engine.work()
    [listed] = api("val").items("/grants", run=run.id, in_force=True)
    expected = {"id": given["grant"], "given_by": "fay", "state": "active", "calls": 5, "calls_used": 1}
    assert listed.items() >= (expected | {"total": {"amount": "49.5"}, "total_used": {"amount": "2"}}).items()
    assert (listed["same"]["to"], "9753" in json.dumps(listed)) == ("acme", False)
    assert api("abe").items("/grants") == []
    assert [api(name).send("delete", f"/grants/{listed['id']}").status_code for name in ("abe", "val")] == [404, 403]
    assert [api(name).send("delete", f"/grants/{listed['id']}").json()["revoked_by"] for name in ("fin", "fay")] == [
        "fin"
    ] * 2
    engine.after(seconds=61)
    assert (till.waiting, api("val").items("/grants", in_force=True)) == ([3], [])


def test_a_grant_that_is_out_of_bounds_or_unclear_approves_nothing(till, engine, api):
    till.start(1)
    fay, [asked] = api("fay"), engine.pending()
    counts = [{"calls": each} for each in (21, 0, -1, True, 1.5)] + [{"seconds": 3601}, {"seconds": 0}, {"hours": 1}]
    totals = [{"total": {"amount": each}} for each in (-1, 0, True, "lots", "NaN", "1e999999", None, [1])]
    names = [{"same": ["payee"]}, {"total": {"amout": 5}}, {"total": {"to": 5}}, {"total": {"pin": 5}}]
    for grant in counts + totals + names:
        problem(approve(fay, asked, grant), 422)
    problem(approve(fay, asked, {}, decision="edit", args={"amount": 2}), 422)
    problem(approve(fay, asked, {}, decision="reject"), 422)
    assert (till.waiting, engine.pending()[0].decisions, Grant.objects.count()) == ([1], [], 0)


def test_a_policy_without_grants_offers_none(till, engine, api):
    till.start(1)
    engine.set_policies("policies: [{name: payments, then: ask}]")
    assert "offers no grant" in problem(approve(api("fay"), engine.pending()[0], {"calls": 1}), 422)


def test_someone_who_decides_only_by_an_escalation_gives_none(till, engine):
    engine.set_policies(policies(more=", escalate: {after: 1m, to: finance}").replace("[finance]", "[managers]"))
    till.start(1)
    engine.after(seconds=61)
    with pytest.raises(Forbidden, match="asks first"):
        till.grant()


@pytest.mark.parametrize(
    ("options", "why"),
    [("then: ask, quorum: 2, grants: {calls: 2}", "one person's word"),
     ("then: allow, grants: {calls: 2}", "no effect"),
     ("then: ask, grants: {calls: 0}", "from 1 to"), ("then: ask, grants: {time: 1h}", "missing")],
)  # fmt: skip
def test_a_policy_cannot_offer_a_grant_that_makes_no_sense(options, why):
    with pytest.raises(Invalid, match=why):
        files.parse(f"policies: [{{name: a, {options}}}]")


def test_a_policys_grants_survive_an_export():
    rules = files.parse(policies())
    assert files.parse("policies:\n" + files.dump_rule(rules[0])) == rules


def test_it_releases_the_waiting_calls_that_fit_oldest_first(till):
    till.start([1, 30, 80, 20, 10, 5])
    till.grant(calls=3, total={"amount": 100})
    assert (sorted(till.paid), till.waiting) == ([1, 10, 20, 30], [80, 5])


def test_it_releases_the_calls_of_other_children_and_keeps_their_room(till):
    till.start({"children": [[1, 4], [2], [3]]})
    till.grant(calls=2)
    assert (till.paid, till.waiting) == ([1, 2, 3], [4])


def test_a_released_call_is_asked_about_again_if_the_grant_ends_before_it_starts(till, engine, cast):
    till.start([1, 2])
    released = engine.pending()[1].approval.id
    granting.revoke(cast.fay, till.grant(work=False))
    engine.work()
    [again] = engine.pending()
    assert (till.paid, again.shown["supersedes"], "no longer covers" in again.shown["changed"]) == ([1], released, True)


def test_the_audit_names_the_grant_and_its_giver_even_after_an_erasure(till, engine, cast, signed_in):
    run = till.start([1, 2], 3)
    grant = till.grant(same=["to"], total={"amount": 50})
    granting.revoke(cast.fin, grant)
    found = describe(Search(kind="executions", person="fay").page()[0])
    assert [each.notes[-1] for each in found] == [f"under grant {grant}, given by fay"] * 2 + ["approved by fay"]
    assert "fin revoked a grant for pay" in [each.title for each in describe(Search(kind="revocations").page()[0])]
    rows = [row for row in Export(cast.ada, TimeRange(), content=False).rows() if row["type"] == "call.intended"]
    assert [(row.get("subject"), row["approvers"]) for row in rows[1:]] == [(f"grant {grant}", ["fay"])] * 2
    for address in (found[0].address, f"/audit/runs/{run.id}/"):
        assert grant in signed_in("ada").get(address).text
    erasure.erase(cast.ada, run.id)
    kept = authority_of(Event.objects.filter(type="call.intended").latest("seq"))
    assert (kept.grant, kept.approvers, GrantUse.objects.count()) == (grant, ["fay"], 0)
    assert grant not in signed_in("ada").get("/approvals/grants/").text


def test_a_backtest_takes_a_granted_call_for_an_ask_that_nobody_judged(till):
    till.start([1, 2], 3)
    till.grant()
    assert [(each.then, each.verdict) for each in past_calls()] == [("ask", "approved"), ("ask", None), ("ask", None)]


@pytest.mark.parametrize("fate", ["cancelled", pytest.param("denied", marks=pytest.mark.full)])
def test_a_released_call_that_never_starts_gives_its_share_back(till, engine, cast, fate):
    first = till.start([1, 2])
    till.grant(calls=1, work=False)
    if fate == "cancelled":
        operating.cancel(cast.opal, first.id, BACKENDS)
    else:
        engine.set_policies(policies("{name: never two, tools: [pay], when: args.amount == 2, then: deny}"))
    engine.work()
    till.start(3, continues=first.id)
    assert (till.paid[-1:], till.waiting) == ([3], [])


def test_the_audit_trail_names_the_grant_of_a_call_that_has_no_intent(engine, signed_in):
    run = engine.run(calling((look, {}), (look, {})), policies="policies: [{name: p, then: ask, grants: {calls: 1}}]")
    grant = engine.decide("fay", "approve", grant=granting.GrantRequest()).id
    engine.work()
    assert f"look, under grant {grant}, given by fay" in words(signed_in("ada").get(f"/audit/runs/{run.id}/"))
