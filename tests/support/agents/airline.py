"""τ-bench's airline agent, with tools that call the playback server in `tests/support/recordings.py`."""

import json
import os
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from sayso import Agent, Tool, ToolError

_opener = build_opener(ProxyHandler({}))
_described = json.loads(Path("airline.json").read_text())


def _tool(name, description, parameters, effect):
    def function(args, call):
        body = json.dumps({"opening": call.context["opening"], "tool": name, "args": args}).encode()
        with _opener.open(os.environ["AIRLINE_URL"], body) as answer:
            result = json.load(answer)
        if result.startswith("Error"):
            raise ToolError(result)
        return result

    return Tool(name=name, description=description, schema=parameters, effect=effect, function=function)


airline = Agent(
    "airline",
    model="openai-chat:gpt-4o",
    instructions=_described["instructions"],
    tools=[_tool(**tool) for tool in _described["tools"]],
)
