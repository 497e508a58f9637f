"""The examples that need nothing but Sayso."""

import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "outside"


@pytest.mark.parametrize("name", ["guard", "langgraph_agent", "openai_agent", "pydantic_agent"])
def test_an_example_refunds_what_was_approved(client, desk, name, capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    desk.soon("edit", args={"order_id": "1001", "amount": 12})
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert "Refunded $12.00" in capsys.readouterr().out
