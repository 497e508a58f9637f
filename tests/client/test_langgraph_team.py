"""examples/langgraph_team. Each command builds its graph and its client anew, as a new process would."""

import runpy
import sys
from pathlib import Path

import pytest

from runs.models import Run

EXAMPLE = Path(__file__).parents[2] / "examples" / "langgraph_team"


@pytest.fixture
def support(client, engine, tmp_path, monkeypatch, capsys):
    engine.set_policies((EXAMPLE / "policies.yaml").read_text())
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MODEL", raising=False)
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.delitem(sys.modules, "shop", raising=False)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["support.py", *arguments])
        runpy.run_path(str(EXAMPLE / "support.py"), run_name="__main__")
        return capsys.readouterr().out

    yield run
    sys.modules.pop("shop", None)


def test_a_later_run_refunds_once_what_was_approved(support, desk, tmp_path):
    assert support("ticket-1", "Please refund order 1002") == "Refunded $15.00.\n"
    link = support("ticket-2", "Please refund order 1001")
    [waiting] = desk.waiting()
    assert waiting.title == "Refund $480.00 on order 1001"
    assert f"/approvals/{waiting.approval.id}/" in link
    assert support("ticket-2") == link
    with pytest.raises(SystemExit, match="not finished"):
        support("ticket-2", "Hello?")

    desk.decide("edit", args={"order_id": "1001", "amount": 100})
    for _ in range(2):
        assert "Refunded $100.00." in support("ticket-2")
    support("ticket-2", "And the rest of order 1001")
    desk.decide("reject", reason="Once is enough")
    assert "Once is enough" in support("ticket-2")
    assert {run.state for run in Run.objects.all()} == {"completed"}
    assert (tmp_path / "refunds.txt").read_text() == "1002 15.0\n1001 100.0\n"
