"""Commands that start MCP servers: the makers' own from npm, and one with the quirks that others have."""

import os
import shutil
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent


def reference_server(name, *arguments):
    script = HERE / "node_modules" / "@modelcontextprotocol" / f"server-{name}" / "dist" / "index.js"
    if not (script.exists() and shutil.which("node")):
        missing = "It needs Node.js, and `npm ci --prefix tests/support/mcp_servers`."
        (pytest.fail if os.environ.get("CI") else pytest.skip)(missing)
    return ["node", str(script), *map(str, arguments)]


def quirky_server(folder, *flags):
    return [sys.executable, str(HERE / "quirky.py"), str(folder), *flags]


def ledger_in(folder):
    """The starts and the calls that the quirky server has seen."""
    return (folder / "ledger").read_text().splitlines()
