"""One step of a run, as a fold over its events."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from runs.journal import Record, Type
from runs.states import SETTLED, StepKind, StepState
from sayso.options import NAME


@dataclass(frozen=True)
class Grant:
    """People's consent to a step's present arguments. It is checked again before every attempt."""

    approval: str
    approvers: tuple[str, ...]
    at: datetime
    edited: bool
    complete: bool
    """False after an edit that needs more votes."""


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


@dataclass
class Step:
    number: int
    kind: StepKind
    turn: int
    """The model step that asked for it; otherwise its own number."""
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

    attempts: int = 0
    tries: int = 0
    """The attempts that count against `Retry`: those since a person or a fallback gave it a fresh start."""
    due: datetime | None = None
    doubts: dict[int, Doubt] = field(default_factory=dict)
    was_unknown: bool = False
    intent: Record | None = None
    business: str = ""
    kept_keys: list[str] = field(default_factory=list)
    """The business keys of the tools that it fell back from: it is still the call that does their work."""
    failures: list[Record] = field(default_factory=list)

    approval: str = ""
    """The id of its pending approval."""
    asks: list[Record] = field(default_factory=list)
    grant: Grant | None = None
    edits: list[Record] = field(default_factory=list)
    ending: Record | None = None

    @property
    def settled(self) -> bool:
        return self.state in SETTLED

    @property
    def edit(self) -> Record | None:
        """The edit that its arguments come from."""
        return self.edits[-1] if self.edits else None

    @property
    def outcome(self) -> dict[str, Any]:
        """The data of the event that settled it."""
        return self.ending.data if self.ending else {}

    @property
    def label(self) -> str:
        """The tool's name for a clear column. A model may ask for any text at all, and that stays encrypted."""
        return self.tool if NAME.fullmatch(self.tool) else ""

    def key(self, run_id: str) -> str:
        """The operation key. A fallback is another operation."""
        return f"{run_id}-{self.number}" + ("" if self.tool == self.asked_tool else f"-{self.tool}")

    def apply(self, record: Record) -> None:
        data = record.data
        self.recorded = True
        self.args = data.get("args", self.args)
        self.effect = data.get("effect", self.effect)
        self.business = data.get("business", self.business)
        if (attempt := data.get("attempt", 0)) > self.attempts:
            self.attempts, self.tries = attempt, self.tries + 1
        if attempt in self.doubts:
            self._update_doubt(attempt, data.get("doubt"))
        match record.type:
            case Type.INTENDED:
                self.state, self.intent, self.due = StepState.RUNNING, record, None
                self.doubts[attempt] = Doubt(record.at, data["timeout"], data["worker"])
            case Type.RETRYING | Type.MODEL_FAILED:
                self.state, self.due = StepState.PENDING, data["retry_at"]
                self.failures.append(record)
            case Type.UNKNOWN:
                self.state, self.was_unknown, self.due = StepState.UNKNOWN, True, data.get("retry_at")
                self.failures.append(record)
            case Type.NOT_HAPPENED:
                self.state, self.doubts = StepState.PENDING, {}
                self.tries, self.due = (0, None) if record.actor else (self.tries, self.due)
            case Type.FELL_BACK:
                self.kept_keys.append(self.business)
                self.tool, self.grant, self.asks, self.business = data["to"], None, [], ""
                # Without the first tool's defaults, which the second may not take.
                self.args = self.edit.data["edit"] if self.edit else self.asked
                self._start_afresh()
            case Type.RESUMED:
                self._start_afresh()
            case Type.SUCCEEDED | Type.REPLIED | Type.WOKE:
                self._settle(StepState.DONE, record)
            case Type.CALL_FAILED:
                self._settle(StepState.FAILED, record)
            case Type.FAILED if not self.settled:
                self._settle(StepState.FAILED, record)
            case Type.REFUSED:
                self._settle(StepState.REJECTED, record)
            case Type.SLEPT:
                self.state, self.due, self.args = StepState.WAITING, data["until"], {"seconds": data["seconds"]}
            case Type.OPENED | Type.DECIDED | Type.CLOSED:
                self._apply_approval(record)

    def _apply_approval(self, record: Record) -> None:
        data = record.data
        if record.type is Type.OPENED:
            self.approval = record.approval
            if data["kind"] == "question":
                self.state = StepState.WAITING
            elif data["kind"] == "action":
                self.state, self.grant = StepState.WAITING, None
                self.asks.append(record)
                self.edits = self.edits[:-1] if data.get("edit_undone") else self.edits
        elif record.type is Type.DECIDED and "edit" in data:
            self.args = data["edit"]
            self.edits.append(record)
        elif record.type is Type.CLOSED:
            self.approval = ""
            self.state = StepState.PENDING if self.state is StepState.WAITING else self.state
            if "approvers" in data:
                approvers, complete = tuple(data["approvers"]), data["state"] == "approved"
                self.grant = Grant(record.approval, approvers, record.at, data["edited"], complete)

    def _update_doubt(self, attempt: int, doubt: str | None) -> None:
        """`doubt` is "returned" or "running" for an attempt that may have landed, and absent once that is known."""
        if doubt is None:
            del self.doubts[attempt]
        elif doubt == "returned":
            self.doubts[attempt].returned = True

    def _start_afresh(self) -> None:
        self.state, self.tries, self.due, self.ending, self.failures = StepState.PENDING, 0, None, None, []

    def _settle(self, state: StepState, record: Record) -> None:
        self.state, self.ending, self.doubts = state, record, {}
