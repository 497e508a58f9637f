"""An execution's page names the same authority after an erasure as before it."""

import re
from contextlib import contextmanager

import pytest

from console.operations import erasure
from people import accounts
from people.admin_chain import admin_change
from runs.models import Event
from tests.support.refunds import POLICIES


def authority(client, run):
    seq = Event.objects.get(run=run, type="call.intended").seq
    [facts] = re.findall(r"Its authority.*?</dl>", client.get(f"/audit/runs/{run.id}/{seq}/").text, re.DOTALL)
    return " ".join(re.sub(r"<.*?>", " ", facts).split())


@pytest.fixture
def overtaken(engine, shop, cast):
    """Fay's vote lapses, the policies get a new version, and then Fin and Max approve."""
    run = shop.pay(600, "fay")
    accounts.set_user(cast.ada, "fay", roles=["approver"], groups=[])
    engine.set_policies(POLICIES + "  - {name: other, tools: [other], then: deny}")
    for name in ("fin", "max"):
        engine.decide(name, "approve")
    return engine.work(run)


def test_a_vote_that_did_not_count_is_not_named_after_an_erasure(overtaken, cast, signed_in):
    before = authority(signed_in("ada"), overtaken)
    assert ("fin and max" in before, "fay" in before, "version 2" in before) == (True, False, True)
    erasure.erase(cast.ada, overtaken.id)
    assert authority(signed_in("ada"), overtaken) == before


def test_a_vote_that_did_not_count_is_marked(overtaken, signed_in):
    seq = Event.objects.get(type="call.intended").seq
    assert signed_in("ada").get(f"/audit/runs/{overtaken.id}/{seq}/").text.count("did not count") == 1


@pytest.mark.parametrize(("amount", "approvers"), [(5, []), (100, ["abe"])], ids=["allowed", "by default"])
def test_the_policy_outlives_retention(engine, shop, cast, signed_in, amount, approvers):
    run = shop.pay(amount, *approvers)
    before = authority(signed_in("ada"), run)
    engine.digest()
    erasure.destroy(cast.ada, run.id, cause="retention")
    assert authority(signed_in("ada"), run) == before


def test_an_approver_who_lapsed_is_not_named_when_a_smaller_quorum_suffices(engine, shop, cast, signed_in):
    run = shop.pay(600, "fay")
    engine.decide("fin", "approve")
    accounts.set_user(cast.ada, "fay", roles=["approver"], groups=[])
    engine.set_policies(POLICIES.replace("quorum: 2", "quorum: 1"))
    assert authority(signed_in("ada"), engine.work(run)).endswith("Approved by fin")


def test_an_erasure_that_kept_no_authority_claims_none(overtaken, cast, signed_in, monkeypatch):
    @contextmanager
    def keeping_none(actor):
        with admin_change(actor) as record:
            yield lambda *event, **details: record(*event, **details | {"executions": []})

    monkeypatch.setattr(erasure, "admin_change", keeping_none)
    erasure.erase(cast.ada, overtaken.id)
    shown = authority(signed_in("ada"), overtaken)
    assert ("Approved by" in shown, "Which of these votes counted was erased" in shown) == (False, True)
