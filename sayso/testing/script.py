"""What a test has its model and its people say."""

from dataclasses import dataclass, field
from typing import Any

from sayso.tools import Tool


@dataclass(frozen=True)
class ScriptedCall:
    tool: str
    args: dict[str, Any]


@dataclass(frozen=True)
class ScriptedDecision:
    decision: str
    reason: str = ""
    changes: dict[str, Any] = field(default_factory=dict)
    answer: str | None = None
    result: Any = None


def call(tool: Tool | str, /, **args: Any) -> ScriptedCall:
    """A reply in which the model calls a tool. A list of them is one reply with several calls."""
    return ScriptedCall(tool if isinstance(tool, str) else tool.name, args)


def approve() -> ScriptedDecision:
    return ScriptedDecision("approve")


def edit(reason: str = "", /, **changes: Any) -> ScriptedDecision:
    """Approve with some arguments changed."""
    return ScriptedDecision("edit", reason, changes)


def reject(reason: str = "") -> ScriptedDecision:
    return ScriptedDecision("reject", reason)


def answer(text: str) -> ScriptedDecision:
    """To the agent's question."""
    return ScriptedDecision("answer", answer=text)


def happened(result: Any = None) -> ScriptedDecision:
    """Of a write whose outcome is unknown."""
    return ScriptedDecision("happened", result=result)


def not_happened() -> ScriptedDecision:
    return ScriptedDecision("not_happened")
