"""A grant, a delayed call, an undo and a workspace, each half way, through what operators do to an installation."""

import pytest
from django.conf import settings
from django.test import override_settings

from approvals.answering import granting
from approvals.audit.export import Export, TimeRange
from console import environment
from console.operations import erasure, key_rotation, retention
from people import keys
from people.admin_chain import ERASED
from runs.models import Run
from tests.approvals.grants.conftest import Till, policies
from tests.console.operations.test_backups import sayso
from tests.support import databases
from tests.support.bookings import Desk, undo
from tests.support.engine import output
from tests.support.workspaces import calling, look, put

RULES = policies(
    "{name: seats, tools: [book], then: allow}", "{name: last, tools: [mail, look], then: allow, delay: 90s}"
)


class UnderWay:
    def __init__(self, engine):
        self.engine, self.till, self.desk = engine, Till(engine), Desk()
        coder = calling((put, {"path": "a", "text": "1"}), (look, {}))
        self.agents = [self.till.clerk, self.desk.trip, coder]
        engine.load(*self.agents, policies=RULES)
        self.till.start(10, 20, "nap", 30, 1)
        self.grant = self.till.grant(total={"amount": 50})
        self.coding = engine.start(coder)
        engine.start(self.desk.trip, ["jo@example.com"])
        self.booking = engine.work(engine.start(self.desk.trip, ["1A"]))
        self.undo = undo(engine, self.booking)

    def finish(self):
        [asked] = self.engine.pending()
        self.engine.decide("abe", "approve", asked)
        self.engine.after(self.coding, seconds=91)
        assert (self.desk.freed, self.desk.mailed, output(self.coding)[1]) == (["1A"], ["jo@example.com"], {"a": "1"})


@pytest.mark.parametrize(
    ("db", "job"),
    [
        ("sqlite", "restore"),
        pytest.param("postgresql", "restore", marks=pytest.mark.full),
        pytest.param("sqlite", "move", marks=pytest.mark.full),
        pytest.param("sqlite", "rotate", marks=pytest.mark.full),
    ],
    indirect=["db"],
)
def test_they_go_on_afterwards_except_that_a_restore_ends_a_grant(
    engine, api, use_empty, request, tmp_path, monkeypatch, job
):
    work = UnderWay(engine)
    if job == "restore":
        sayso("backup", tmp_path / "backup")
        granting.revoke(engine.cast.fin, work.grant)
        use_empty()
        sayso("restore", tmp_path / "backup")
        sayso("release", "--all")
    elif job == "move":
        databases.use(environment.postgresql(request.getfixturevalue("postgres").create_database(), 60))
        with override_settings(SAYSO_EMBEDDED=False):
            sayso("move", tmp_path)
    else:
        new = environment.new_key()
        monkeypatch.setattr(settings, "SAYSO_ENCRYPTION_KEYS", [new, *keys.configured()])
        monkeypatch.setattr(settings, "SAYSO_KEYS_ARE_GIVEN", True)
        request.addfinalizer(keys.forget)
        keys.forget()
        key_rotation.rotate(engine.cast.ada)
        monkeypatch.setattr(settings, "SAYSO_ENCRYPTION_KEYS", [new])
    keys.forget()
    engine.load(*work.agents)
    assert sorted(each["tool"] for each in api("opal").get("/delayed-calls").json()["items"]) == ["look", "mail"]
    work.finish()
    assert (work.till.paid, work.till.waiting) == (([10, 20], [30]) if job == "restore" else ([10, 20, 30], [1]))
    sayso("audit", "verify")


def test_the_record_of_them_outlives_their_retention(engine, api, signed_in):
    work, ada = UnderWay(engine), signed_in("ada")
    engine.digest()
    erasure.destroy(engine.cast.ada, work.booking.id, cause="retention")
    for address in (engine.pending()[0].approval.get_absolute_url(), work.undo.get_absolute_url()):
        assert ada.get(address).status_code == 200
    work.finish()
    engine.decide("fay", "reject")
    engine.work()
    engine.digest()
    retention.set_period(engine.cast.ada, retention.DEFAULT, 60)
    engine.move_clock(seconds=61)
    assert list(retention.erase_expired(engine.cast.ada)) == [True] * 4

    rows = list(Export(engine.cast.ada, TimeRange(), content=True).rows())
    payments = [row for row in rows if (row["type"], row.get("tool")) == ("call.intended", "pay")]
    kept = [each for row in rows if row["type"] == ERASED for each in row["details"]["executions"]]
    assert [row["approval"] for row in payments] == [work.grant] * 3
    assert [each["approvers"] for each in kept if each.get("grant") == work.grant] == [["fay"]] * 2
    assert [api("ada").get(path).json()["items"] for path in ("/grants", "/delayed-calls")] == [[], []]
    for run in Run.objects.all():
        assert ada.get(f"/audit/runs/{run.id}/").status_code == 200
    sayso("audit", "verify")
