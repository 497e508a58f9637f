"""What has been released stays."""

import sayso
from console import cli
from sayso.tools import Options
from tests.release.surface import missing, recorded, surface


def test_nothing_public_was_removed():
    assert missing(recorded(), surface()) == []


def test_a_removal_is_named(monkeypatch):
    monkeypatch.setattr(sayso, "__all__", [name for name in sayso.__all__ if name != "mcp_tools"])
    monkeypatch.delitem(Options.__annotations__, "dedupe_window")
    monkeypatch.delattr(sayso.Context, "sleep")
    monkeypatch.delitem(cli.COMMANDS, "hold")

    assert {
        "python sayso: mcp_tools",
        "python sayso.tool(): dedupe_window",
        "python sayso.Context: sleep",
        "command sayso hold",
    } <= set(missing(recorded(), surface()))
