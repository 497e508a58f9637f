"""An MCP server over streamable HTTP that keeps a ledger, and dies after taking a payment of 13."""

import json
import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, MCPServer

server = MCPServer("till")


@server.tool(name="till.pay")
def pay(amount: int, ctx: Context) -> dict[str, int]:
    request = ctx.request_context
    with Path("ledger").open("a") as ledger:
        print(json.dumps([amount, request.meta["sayso/key"], request.request.headers["x-token"]]), file=ledger)
    if amount == 13:
        os._exit(1)
    return {"paid": amount}


server.run("streamable-http", port=int(sys.argv[1]))
