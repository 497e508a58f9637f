"""An MCP server over stdio, written without the SDK so that it can say what the SDK would not.

It keeps a ledger in the folder that it is given. With `--serial` it handles one request at a time.
"""

import json
import sys
import threading
from pathlib import Path

FOLDER, LONG = Path(sys.argv[1]), "report_" * 10
OBJECT = {"type": "object", "properties": {}}
TOOLS = {
    "pay": {
        "inputSchema": {
            "properties": {
                "amount": {"type": "integer", "minimum": 0, "exclusiveMinimum": True, "required": True},
                "account": {"type": "string", "pattern": r"^[\w-.]+$", "nullable": True},
            },
            "required": True,
        },
        "outputSchema": OBJECT | {"required": ["receipt"]},
    },
    "broken": {"inputSchema": OBJECT | {"properties": {"a": {"$ref": "#/$defs/missing"}}}},
    "garbled": {"inputSchema": "none", "outputSchema": {"type": "array"}},
    "research": {"execution": {"taskSupport": "required"}},
    "browse": {"annotations": {"openWorldHint": True, "readOnlyHint": True}},
    "local": {"annotations": {"openWorldHint": False}},
    **{name: {} for name in ("wait", "busy", "a.b", "a_b", f"{LONG}daily", f"{LONG}weekly")},
}
printing = threading.Lock()


def note(line):
    with (FOLDER / "ledger").open("a") as ledger:
        ledger.write(f"{line}\n")


def call(name, arguments):
    note(f"{name} {json.dumps(arguments)}")
    if name == "busy":
        return {"error": {"code": -32000, "message": "Too many requests"}}
    if name == "wait":
        (FOLDER / "brake").read_text()  # A named pipe, which the test opens.
    return {"result": {"content": [{"type": "text", "text": f"{name} ran"}], "structuredContent": arguments}}


def answer(request):
    match request["method"], request.get("params", {}):
        case "initialize", _:
            about = {"name": "quirky", "version": "1"}
            reply = {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about}}
        case "tools/list", _:
            reply = {"result": {"tools": [{"name": name, "inputSchema": OBJECT} | TOOLS[name] for name in TOOLS]}}
        case "tools/call", params:
            reply = call(params["name"], params.get("arguments", {}))
        case _:
            reply = {"error": {"code": -32601, "message": "No such method"}}
    with printing:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


note("start")
for request in map(json.loads, sys.stdin):
    if "id" in request and "--serial" in sys.argv:
        answer(request)
    elif "id" in request:
        threading.Thread(target=answer, args=[request], daemon=True).start()
