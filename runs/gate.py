"""What the engine asks of whoever decides which calls may run."""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from django.db.models import Q

from people.roles import Actor
from runs.history import History
from runs.journal import Change
from runs.models import Run
from runs.steps import Step
from sayso import Tool


class Proposal(NamedTuple):
    """One call with validated arguments, at one moment."""

    run: Run
    history: History
    step: Step
    tool: Tool
    args: dict[str, Any]
    authority: bytes
    """`Installation.authority`: rules and rights that were read under the same one still hold."""


@dataclass(frozen=True)
class Verdict:
    then: Literal["allow", "ask", "deny"]
    reason: str = ""
    """Why it is denied, or why an approval that was given no longer suffices."""
    basis: dict[str, Any] = field(default_factory=dict)
    """What the journal records of the authority for this verdict."""
    reserve: Change = field(default_factory=Change)
    """Commits with the intent, and raises `Stale` if a limit filled up in between."""
    terms: Any = None
    """The gate's own note of how it would ask."""


class Gate(Protocol):
    """Methods that return a `Change` write nothing: their caller commits it with its own events."""

    def judge(self, proposal: Proposal) -> Verdict:
        """May this call run now, given today's policies and any approval that its step holds?"""

    def ask(self, proposal: Proposal, verdict: Verdict, shown: dict[str, Any]) -> Change:
        """Put the call to a person."""

    def ask_question(self, proposal: Proposal) -> Change:
        """Put the agent's question to a person. The proposal's tool is a `Question`."""

    def ask_outcome(self, run: Run, history: History, step: Step, shown: dict[str, Any]) -> Change:
        """Ask a person whether a write happened."""

    def withdraw(self, step: Step, reason: str) -> Change:
        """Take the step's pending approval off the queue."""

    def give_back(self, run: Run, step: Step) -> Change:
        """Return what the step reserved from a limit, since nothing happened."""

    def tell_owner(self, run: Run, type: str, about: str) -> Change:
        """Put a notice to the agent's owner in the outbox, once for each `type` and `about`."""

    def tell_ended(self, run: Run, authority: bytes) -> Change:
        """Put the run's end in the outbox. Empty if no webhook listens, so that ending stays one statement."""

    def tell_decided(self, run: Run, action_id: str) -> None:
        """Put in the outbox, now, that an outside agent's action is no longer pending."""

    def runs_shown_to(self, approver: Actor) -> Q:
        """A filter for the runs that someone may see because of what was put to them."""

    def sweep(self) -> None:
        """Fire the approvals' deadlines and escalations. Many processes may do so at once."""
