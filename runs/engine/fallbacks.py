"""When a call goes to its tool's `fallback`, and which tool a step has come to."""

from collections.abc import Callable

from runs.engine.writer import Writer
from runs.steps import Step
from sayso import Tool

Offered = Callable[[str], Tool | None]


def tool_for(step: Step, offered: Offered) -> Tool | None:
    tool = offered(step.asked_tool)
    while tool and tool.name != step.tool:
        tool = tool.fallback
    return tool


def standing_in(writer: Writer, step: Step, tool: Tool) -> Tool | None:
    """The fallback, while the tool's breaker is open and if no attempt of this call was ever in doubt."""
    is_safe = tool.fallback and not step.doubts and not step.was_unknown
    return tool.fallback if is_safe and writer.breakers.open_until(circuit(tool)) else None


def circuit(tool: Tool) -> str:
    return f"tool {tool.name}"
