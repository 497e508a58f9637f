"""The state of one step of a run, rebuilt from its events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from typing_extensions import ReadOnly, TypedDict

from runs.journal import Record, Type, events
from runs.journal.records import (
    ClosedRecord,
    DecidedRecord,
    DelayedRecord,
    EndingRecord,
    FailureRecord,
    IntendedRecord,
    ListeningRecord,
    OpenedRecord,
)
from runs.journal.values import Checkpoint, ChildWrite, FirstCall, HeardSignal, IgnoredSignal, Part
from runs.models import Run
from runs.states import SETTLED, Flag, State, StepKind, StepState
from sayso.options import TOOL_NAME

_ANSWERS = {Type.SUCCEEDED, Type.CALL_FAILED, Type.LATE}


@dataclass(frozen=True)
class Consent:
    """People's consent to a step's present arguments. It is checked again before every attempt."""

    approval: str
    approvers: tuple[str, ...]
    at: datetime
    edited: bool
    complete: bool
    """False after an edit that needs more votes."""
    taken_back_by: str = ""


@dataclass
class Doubt:
    """An attempt that may have landed."""

    began: datetime
    timeout: float
    worker: str
    returned: bool = False

    @property
    def ends(self) -> datetime:
        return self.began + timedelta(seconds=self.timeout)


class StepOutcome(TypedDict, total=False):
    """The fields that the event which settles a step may have. Each is documented on its own event's type."""

    result: ReadOnly[Any]
    source: ReadOnly[str]
    attempt: ReadOnly[int]
    unverified: ReadOnly[str]
    untrusted: ReadOnly[bool]
    max_age: ReadOnly[float]
    workspace: ReadOnly[Checkpoint]
    unsaved: ReadOnly[bool]
    first: ReadOnly[FirstCall]
    withheld: ReadOnly[bool]
    error: ReadOnly[str | None]
    invalid: ReadOnly[bool]
    untrusted_error: ReadOnly[bool]
    cause: ReadOnly[str]
    reason: ReadOnly[str]
    revise: ReadOnly[bool]
    stopped: ReadOnly[bool]
    policy: ReadOnly[str]
    # Of a wait for a signal:
    signal: ReadOnly[HeardSignal]
    timed_out: ReadOnly[bool]
    ignored: ReadOnly[list[IgnoredSignal]]
    # Of a child:
    child: ReadOnly[str]
    state: ReadOnly[str]
    output: ReadOnly[Any]
    flags: ReadOnly[Sequence[str]]
    writes: ReadOnly[list[ChildWrite]]
    last: ReadOnly[bool]
    next: ReadOnly[str | None]
    interrupted: ReadOnly[bool]
    # Of a model, which may have an `output` too:
    model: ReadOnly[str]
    parts: ReadOnly[list[Part]]
    correction: ReadOnly[str]
    provider: ReadOnly[str | None]
    provider_details: ReadOnly[dict[str, Any]]
    instructions: ReadOnly[str]
    left_out: ReadOnly[int]
    window: ReadOnly[int]
    notes_read: ReadOnly[int]


@dataclass(slots=True)
class Step:
    """A call to a model or a tool, or a sleep. `apply` brings it up to date with each of its events."""

    number: int
    kind: StepKind
    proposed_in: int
    """The number of the model step whose reply asked for it; otherwise its own number."""
    state: StepState = StepState.PENDING
    recorded: bool = True

    asked_tool: str = ""
    asked: Any = None
    """The arguments as the agent gave them. `tool` and `args` differ after validation, an edit or a fallback."""
    tool: str = ""
    args: Any = None
    effect: str = ""
    ordinal: int = 0
    """Which of the run's tool calls it is."""
    site: str = ""
    """For a step that a workflow took after a failure: its agent's version, and the place in the code that asked."""
    batch: int = 0
    """For a call of `ctx.call_all`: the number of its batch's first step."""
    patches: Sequence[str] = ()
    """The names for which `ctx.patched` was true just before it."""
    first: Record | None = None
    last_seq: int = 0
    child: str = ""
    """The run that it delegated to."""
    listening: ListeningRecord | None = None
    """The event that began its latest wait for a signal."""

    delay: DelayedRecord | None = None
    """The event that opened its window, from then until it starts or is put to a person."""
    windows: int = 0
    delayed_seconds: int = 0
    """The length of its latest window, by which its approval does not age."""
    has_begun: bool = False
    """Whether it has been attempted since it was last put to a person or passed to a fallback."""

    attempts: int = 0
    tries: int = 0
    """The attempts that count against `Retry`: those since a person or a fallback gave it a fresh start."""
    due: datetime | None = None
    doubts: dict[int, Doubt] = field(default_factory=dict)
    answered: set[int] = field(default_factory=set)
    """The attempts that have themselves said whether they landed."""
    under_way: dict[int, str] = field(default_factory=dict)
    """The worker of each attempt that has not said that it is over, whatever a person has said of it."""
    was_unknown: bool = False
    allowed: Record | None = None
    """An outside agent was told that it may claim the call, and has not yet."""
    intents: list[IntendedRecord] = field(default_factory=list)
    business: str = ""
    kept_keys: list[str] = field(default_factory=list)
    """The business keys of the tools that it fell back from: it is still the call that does their work."""
    failures: list[FailureRecord] = field(default_factory=list)

    approval: str = ""
    """The id of its pending approval."""
    asks: list[OpenedRecord] = field(default_factory=list)
    votes: tuple[DecidedRecord, ...] = ()
    """The decisions on the last of its `asks`."""
    consent: Consent | None = None
    released: str = ""
    """The id of its approval that a grant released, until people are asked again."""
    edits: list[DecidedRecord] = field(default_factory=list)
    ending: EndingRecord | None = None

    @property
    def settled(self) -> bool:
        return self.state in SETTLED

    @property
    def copied(self) -> bool:
        """Whether it was done by the run that this one was forked from."""
        return bool(self.first and self.first.copied)

    @property
    def intent(self) -> IntendedRecord | None:
        return self.intents[-1] if self.intents else None

    @property
    def edit(self) -> DecidedRecord | None:
        """The edit that its arguments come from."""
        return self.edits[-1] if self.edits else None

    @property
    def outcome(self) -> StepOutcome:
        """The data of the event that settled it."""
        if self.ending and self.ending.type is Type.CHILD_ENDED:
            data = self.ending.data
            return {**data, "result": data["output"], "source": "child", "untrusted": Flag.TAINTED in data["flags"]}
        return self.ending.data if self.ending else {}

    @property
    def label(self) -> str:
        """The tool's name for a clear column. A model may ask for any text at all, and that stays encrypted."""
        return self.tool if TOOL_NAME.fullmatch(self.tool) else ""

    @property
    def is_released(self) -> bool:
        """Whether a grant has released the call and keeps a share for it, although it has yet to start."""
        return bool(self.released) and not self.intents and not self.settled

    def key(self, run: Run) -> str:
        """Return the operation key. A child's keys begin with its parent step's, and a fallback has its own."""
        return f"{run.lineage or run.id}-{self.number}" + ("" if self.tool == self.asked_tool else f"-{self.tool}")

    def apply(self, record: Record) -> None:
        if self.first is None:
            self.first, self.batch, self.patches = record, record.data.get("batch", 0), record.data.get("patches", ())
        if not self.recorded and "asked" in record.data:  # The stored copy, which holds no file's bytes.
            self.asked = self.args = record.data["asked"]
        self.recorded, self.last_seq = True, record.seq
        if record.type is not Type.COMMENTED:
            self.allowed = record if record.type is Type.ALLOWED else None
        self.args = record.data.get("args", self.args)
        self.effect, self.site = record.data.get("effect", self.effect), record.data.get("site", self.site)
        self.business = record.data.get("business", self.business)
        if (attempt := record.data.get("attempt", 0)) > self.attempts:
            self.attempts, self.tries = attempt, self.tries + 1
        if attempt in self.doubts:
            self._update_doubt(attempt, record.data.get("doubt"))
        if record.data.get("doubt") != "running" or "over" in record.data or record.type is Type.LATE:
            self.under_way.pop(attempt, None)
        if record.type in _ANSWERS and not record.data.get("doubt"):
            self.answered.add(attempt)
        if (attempt and record.type is not Type.LATE) or ("delayed" in record.data and record.type is not Type.ALLOWED):
            self.delay, self.has_begun = None, True
        match record.type:
            case Type.SUCCEEDED | Type.REPLIED | Type.WOKE:
                self._settle(StepState.DONE, record)
            case Type.INTENDED:
                self.state, self.due = StepState.RUNNING, None
                self.intents.append(record)
                self.doubts[attempt] = Doubt(record.at, record.data["timeout"], record.data["worker"])
                self.under_way[attempt] = record.data["worker"]
            case Type.DELAYED:
                self.delay, self.windows, self.delayed_seconds = record, self.windows + 1, record.data["seconds"]
            case Type.RETRYING | Type.MODEL_FAILED:
                self.state, self.due = StepState.PENDING, record.data["retry_at"]
                self.tries -= "uncounted" in record.data
                self.failures.append(record)
            case Type.UNKNOWN:
                self.state, self.was_unknown, self.due = StepState.UNKNOWN, True, record.data.get("retry_at")
                self.failures.append(record)
            case Type.NOT_HAPPENED:
                self.state, self.doubts = StepState.PENDING, {}
                self.tries, self.due = (0, None) if record.actor else (self.tries, self.due)
            case Type.FELL_BACK:
                self.kept_keys.append(self.business)
                self.tool, self.consent, self.asks, self.business = record.data["to"], None, [], ""
                self.delay, self.windows, self.has_begun = None, 0, False
                # Without the first tool's defaults, which the second may not take.
                self.args = self.edit.data["edit"] if self.edit else self.asked
                self._start_afresh()
            case Type.RESUMED:
                self._start_afresh()
            case Type.CALL_FAILED:
                self._settle(StepState.FAILED, record)
            case Type.FAILED if not self.settled:
                self._settle(StepState.FAILED, record)
            case Type.REFUSED:
                self._settle(StepState.REJECTED, record)
            case Type.CHILD_STARTED:
                self.state, self.child, self.ending = StepState.WAITING, record.data["child"], None
            # A failed child can be resumed after its parent has gone on. A cancelled one reports its last writes late.
            case Type.CHILD_ENDED if not self.settled or self.outcome.get("state") == State.CANCELLED:
                self._settle(StepState.DONE if record.data["state"] == State.COMPLETED else StepState.FAILED, record)
            case Type.LISTENING:
                self.state, self.listening = StepState.WAITING, record
            case Type.SLEPT:
                self.state, self.due, self.args = (
                    StepState.WAITING,
                    record.data["until"],
                    {"seconds": record.data["seconds"]},
                )
            case Type.OPENED | Type.DECIDED | Type.CLOSED:
                self._apply_approval(record)

    def _apply_approval(self, record: OpenedRecord | DecidedRecord | ClosedRecord) -> None:
        if record.type is Type.OPENED:
            self.approval = record.approval
            if record.data["kind"] == "question":
                self.state, self.votes = StepState.WAITING, ()
            elif record.data["kind"] == "action":
                self.state, self.consent, self.votes = StepState.WAITING, None, ()
                self.delay, self.delayed_seconds, self.has_begun = None, 0, False
                self.asks.append(record)
                self.released = ""
        elif record.type is Type.DECIDED:
            self.votes += (record,)
            if "edit" in record.data:
                self.args = record.data["edit"]
                self.edits.append(record)
        elif record.type is Type.CLOSED:
            self.approval, self.delay = "", None
            self.state = StepState.PENDING if self.state is StepState.WAITING else self.state
            if "grant" in record.data and not record.copied:
                self.released = record.approval
            if "approvers" in record.data and not record.copied:  # A fork inherits no approval.
                approvers, complete = tuple(record.data["approvers"]), record.data["state"] == "approved"
                by = record.data.get("taken_back_by", "")
                self.consent = Consent(record.approval, approvers, record.at, record.data["edited"], complete, by)
        if record.data.get("edit_undone"):
            self.edits = self.edits[:-1]

    def _update_doubt(self, attempt: int, doubt: events.Doubt | None) -> None:
        """Record the latest word on an attempt in doubt. `doubt` is None once it is known whether it landed."""
        if doubt is None:
            del self.doubts[attempt]
        elif doubt == "returned":
            self.doubts[attempt].returned = True

    def _start_afresh(self) -> None:
        self.state, self.tries, self.due, self.ending, self.failures = StepState.PENDING, 0, None, None, []
        self.listening = None

    def _settle(self, state: StepState, record: EndingRecord) -> None:
        self.state, self.ending, self.doubts, self.delay = state, record, {}, None
