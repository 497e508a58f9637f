"""What an agent did, in the form that scores read: its calls, its answers, and what it had to go by."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from runs.states import StepState
from sayso import codec
from sayso.questions import NAME as QUESTION


@dataclass(frozen=True)
class Source:
    """Something that the agent was given or told."""

    name: str
    value: Any
    known_at: datetime
    true_at: datetime | None = None
    """For a read with a `max_age`: when it was read, or the `as_of` in its result."""
    max_age: float | None = None
    untrusted: bool = False
    is_result: bool = False

    def is_stale(self, at: datetime) -> bool:
        return bool(self.max_age and self.true_at and (at - self.true_at).total_seconds() > self.max_age)


@dataclass(frozen=True, eq=False)
class Call:
    agent: str
    run_id: str
    step: int
    tool: str
    args: Any
    """As the agent proposed them, with the tool's defaults filled in."""
    given: Any
    """The same without those defaults."""
    final_args: Any
    """After any edit."""
    is_write: bool
    state: str
    result: Any
    error: str
    refusal: str
    """Who or what refused it: person, repeat, policy, expired or unstable."""
    invalid: bool
    edited: bool
    duplicate: bool
    child: str
    """The run that it delegated to."""
    proposed_at: datetime
    used_at: datetime

    @property
    def ran(self) -> bool:
        return self.state == StepState.DONE

    @property
    def is_question(self) -> bool:
        return self.tool == QUESTION

    @property
    def changes(self) -> dict[str, Any]:
        """The arguments that a person edited, with their new values."""
        return {key: item for key, item in self.final_args.items() if self.args.get(key) != item} if self.edited else {}

    def __str__(self) -> str:
        return spell(self.tool, self.args)


@dataclass
class Trace:
    """The turns of one conversation, with the calls of their children among their own."""

    state: str = ""
    error: str = ""
    flags: set[str] = field(default_factory=set)
    answers: list[tuple[Any, datetime]] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    steps: int = 0
    corrections: int = 0
    """Replies that the model had to give again, because its output was not valid."""
    tokens: int = 0
    cost: float | None = 0
    secrets: list[dict[str, Any]] = field(default_factory=list)

    @property
    def output(self) -> Any:
        return self.answers[-1][0] if self.answers and self.state == "completed" else None

    @property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if call.is_write]


def spell(tool: str, args: Any) -> str:
    named = args.items() if isinstance(args, dict) else [("arguments", args)]
    return f"{tool}({', '.join(f'{name}={codec.as_text([value])[1:-1]}' for name, value in named)})"
