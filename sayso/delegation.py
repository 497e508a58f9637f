"""Handing work to another agent, and what comes back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from sayso.errors import ToolError
from sayso.tools import BuiltIn

if TYPE_CHECKING:
    from sayso.agents import Runnable


@dataclass(frozen=True)
class Write:
    """A call that was no read, as the journal has it. Secrets are masked."""

    run_id: str
    tool: str
    args: dict[str, Any]
    result: Any
    status: str
    """`done`, `unverified` if its result failed a check, or `unknown` if it was in doubt at a cancellation."""


@dataclass(frozen=True)
class Outcome:
    """How a child run ended. `flags` and `writes` come from its journal, whatever its output says."""

    run_id: str | None
    """None if it could not be started."""
    state: str
    """`completed`, `failed` or `cancelled`."""
    output: Any = None
    error: str | None = None
    flags: list[str] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    """Its own, and those of its children."""


class ChildFailed(ToolError):
    """The child run failed or was cancelled. It may have written first: `outcome.writes` says."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.error)
        self.outcome = outcome


class Delegation(BuiltIn):
    """An agent as a tool. With a name alone, any worker may have it."""

    def __init__(self, to: "Runnable | str") -> None:
        self.to = None if isinstance(to, str) else to
        name = to if isinstance(to, str) else to.name
        given = dict(self.to.input_schema) if self.to else {}
        shared = {"$defs": given.pop("$defs")} if "$defs" in given else {}
        schema = {"type": "object", "properties": {"input": given}, "required": ["input"], **shared}
        about = self.to.description if self.to else ""
        super().__init__(name, f"Hand a task to the agent {name}, which sees only `input`. {about}".strip(), schema)
