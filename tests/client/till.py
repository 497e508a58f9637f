"""An MCP server that keeps a ledger, and dies just after it has paid 13."""

import os
import sys
from pathlib import Path
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("till", log_level="ERROR")


@server.tool()
def pay(amount: int) -> dict[str, Any]:
    with Path(sys.argv[1]).open("a") as ledger:
        ledger.write(f"{amount}\n")
    if (brake := Path(sys.argv[1]).with_name("brake")).is_fifo():
        brake.read_text()
    if amount == 13:
        os._exit(1)
    return {"paid": amount, "sayso_variables": [name for name in os.environ if name.startswith("SAYSO_")]}


@server.tool("close")
@server.tool("close.safely")
def close() -> None:
    raise ToolError("The drawer is stuck")


@server.resource("till://hours")
def hours() -> str:
    return "9 to 5"


@server.prompt()
def greet(name: str) -> str:
    return f"Greet {name}"


server.run()
