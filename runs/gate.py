"""What the engine needs from the approvals app: a `Gate` that decides which calls may run, and a `Notifier`.

`approvals.gate` implements both. Whoever starts a worker or serves a request passes them in, as `Backends`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from typing_extensions import TypedDict

from runs.history import History
from runs.journal import Change, events
from runs.journal.records import RefusedRecord
from runs.journal.values import RefusedAnswer, StoredPreview
from runs.models import Run
from runs.steps import Step
from sayso import Tool


class Proposal(NamedTuple):
    """A call with validated arguments, as it is put to the gate."""

    run: Run
    history: History
    step: Step
    tool: Tool
    args: dict[str, Any]
    authority: bytes
    """`Installation.authority`: rules and rights that were read under the same one still hold."""


@dataclass(frozen=True)
class Verdict:
    """What the gate says of a proposal."""

    then: Literal["allow", "ask", "deny"]
    reason: str = ""
    """Why it is denied, or why an approval that was given no longer suffices."""
    basis: events.Authority = field(default_factory=events.Authority)
    """What the journal records of the authority for this verdict."""
    reserve: Change = field(default_factory=Change)
    """Commits with the intent, and raises `Stale` if a limit or a grant filled up in between."""
    findings: Any = None
    """The gate's own notes, from which it goes on if it is to ask."""
    delay: int = 0
    """How many seconds the call must wait once it is cleared."""


class ActionFacts(TypedDict, closed=True):
    """The fields of `events.Opened` that the engine gives when it asks for an approval."""

    preview: StoredPreview | None
    changed: str
    edit_undone: bool
    business: str


class OutcomeFacts(TypedDict, closed=True):
    """The fields of `events.Opened` that the engine gives when it asks whether a write happened."""

    cause: str
    reconcile: str


class Gate(ABC):
    """Judges calls by the policies, and puts them to people. `approvals.gate.ApprovalGate` implements it.

    A method that returns a `Change` writes nothing. Its caller commits the change together with its own events.
    """

    @abstractmethod
    def judge(self, proposal: Proposal) -> Verdict:
        """Decide whether a call may run now, given today's policies and any approval that its step holds."""

    @abstractmethod
    def earlier_rejection(self, proposal: Proposal) -> RefusedRecord | None:
        """Return a person's rejection of this same call, if one still stands, so that nobody is asked again."""

    @abstractmethod
    def ask(self, proposal: Proposal, verdict: Verdict, shown: ActionFacts) -> Change:
        """Return the change that puts a call to a person."""

    @abstractmethod
    def ask_question(self, proposal: Proposal, refused: RefusedAnswer | None = None) -> Change:
        """Return the change that puts the agent's question to a person. The proposal's tool is a `Question`.

        With `refused`, it takes the place of the question that was last answered.
        """

    @abstractmethod
    def ask_outcome(self, run: Run, history: History, step: Step, shown: OutcomeFacts) -> Change:
        """Return the change that asks a person whether a write happened."""

    @abstractmethod
    def withdraw(self, step: Step, reason: str, *, even_if_approved: bool = False, interrupted: bool = False) -> Change:
        """Return the change that takes a step's pending approval off the queue, or takes back one that was given."""

    @abstractmethod
    def list_delayed(self, proposal: Proposal) -> Change:
        """Return the change that shows people a call which they can still stop. It commits with `call.delayed`."""

    @abstractmethod
    def give_back(self, run: Run, step: Step) -> Change:
        """Return the change that releases what a step reserved from a limit or a grant, since nothing happened."""

    @abstractmethod
    def end_grants(self, run: Run) -> Change:
        """Return the change that ends the grants of a run's conversation, since it has read outsiders' text."""


class Notifier(ABC):
    """Puts notices about runs in the outbox. `approvals.gate.OutboxNotifier` implements it."""

    @abstractmethod
    def tell_owner(self, run: Run, type: str, about: str) -> Change:
        """Return the change that notifies the agent's owner, once for each `type` and `about`."""

    @abstractmethod
    def tell_of_schedule(self, agent: str, type: str, about: str) -> None:
        """Tell an agent's owner that a tick did not run, once for each `type` and `about`. It writes at once."""

    @abstractmethod
    def tell_ended(self, run: Run, authority: bytes, *, has_failed: bool = False) -> Change:
        """Return the change that tells webhooks of a run's end, and its agent's owner of a scheduled run's failure.

        It is empty if there is nobody to tell, so that ending a run stays one statement.
        """

    @abstractmethod
    def tell_decided(self, run: Run, action_id: str) -> None:
        """Tell webhooks that an outside agent's action is no longer pending. This writes the notice at once."""


@dataclass(frozen=True)
class Backends:
    """The gate and the notifier that a worker or a request works with. `approvals.gate.BACKENDS` has the real ones."""

    gate: Gate
    notifier: Notifier
