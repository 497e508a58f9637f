"""What a user writes for a test or an evaluation: a model's calls, people's decisions, and scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from sayso import codec
from sayso.exceptions import DefinitionError
from sayso.signatures import parameters
from sayso.tools import Tool


class OwnScore:
    """A score that a user wrote, for `sayso eval --scores`."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.function, self.name = function, function.__name__.lower()
        self._takes = len(parameters(function))
        if self._takes not in (1, 2):
            raise DefinitionError(f"The score {self.name!r} must take (trace, case), or (trace) alone.")

    def __call__(self, trace: Any, case: Any = None) -> object:
        return self.function(*(trace, case)[: self._takes])


def score(function: Callable[..., object]) -> OwnScore:
    """Make a score of a function that returns a number from 0 to 1, a bool, or None where it does not apply."""
    return OwnScore(function)


# What a test has its model and its people say.


@dataclass(frozen=True)
class ScriptedCall:
    tool: str
    args: dict[str, Any]


@dataclass(frozen=True)
class ScriptedDecision:
    decision: str
    reason: str = ""
    changes: dict[str, Any] = field(default_factory=dict)
    answer: Any = None
    result: Any = None
    grant: dict[str, Any] | None = None


def call(tool: Tool | str, /, **args: Any) -> ScriptedCall:
    """Script a reply in which the model calls a tool. A list of them is one reply with several calls."""
    return ScriptedCall(tool if isinstance(tool, str) else tool.name, args)


def approve(*, grant: dict[str, Any] | None = None) -> ScriptedDecision:
    """Approve the call as it is. `grant` allows more like it, as in `{"calls": 10, "total": {"amount": 200}}`."""
    return ScriptedDecision("approve", grant=grant)


def edit(reason: str = "", /, **changes: Any) -> ScriptedDecision:
    """Approve with some arguments changed."""
    return ScriptedDecision("edit", reason, changes)


def reject(reason: str = "") -> ScriptedDecision:
    """Reject the call."""
    return ScriptedDecision("reject", reason)


def revise(reason: str) -> ScriptedDecision:
    """Ask for changes. The call does not run, and the agent may propose it again."""
    return ScriptedDecision("revise", reason)


def answer(text: Any) -> ScriptedDecision:
    """Answer the agent's question, with text or with a value of the type that it asks for."""
    return ScriptedDecision("answer", answer=codec.exact(codec.as_stored(text)))


def happened(result: Any = None) -> ScriptedDecision:
    """Say that a write whose outcome is unknown did happen."""
    return ScriptedDecision("happened", result=result)


def not_happened() -> ScriptedDecision:
    """Say that a write whose outcome is unknown did not happen."""
    return ScriptedDecision("not_happened")
