"""The whole state of a run, rebuilt from its journal."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

from runs.journal import Journal, Record, Type, events, splices
from runs.journal.records import CreatedRecord, ParkedRecord, RefusedRecord, ResumedRecord, SaidRecord
from runs.journal.values import Checkpoint, Fork
from runs.models import Run
from runs.states import Flag, StepKind, StepState
from runs.steps import Step
from sayso.builtin_tools import PLAN
from sayso.files import FileReference, references_in

MAX_REVISIONS = 5
"""A request for changes counts as a rejection once the very same call has been sent back this many times."""
_BYTES_AN_EVENT = 700
_KINDS = {Type.REPLIED: StepKind.MODEL, Type.MODEL_FAILED: StepKind.MODEL, Type.SLEPT: StepKind.SLEEP}


class RecordedCheckpoint(NamedTuple):
    """A change of the workspace, and the event that made it. `step` is 0 if that belongs to no step."""

    seq: int
    step: int
    checkpoint: Checkpoint


class Derived(Protocol):
    """Something that is worked out from a history as it grows, and is kept with it between claims."""

    def put_away(self) -> int:
        """Forget whatever does not follow from the history alone. Return about how many bytes the rest takes."""


_Derived = TypeVar("_Derived", bound=Derived)


class History:
    """A run's steps and all else that its events say. `apply` brings it up to date with each new event."""

    def __init__(self, records: Iterable[Record]) -> None:
        self.steps: list[Step] = []
        self.touched: list[int] = []
        """The numbers of the steps that its events have made or changed, in their order, so with repeats."""
        self.derived: dict[type, Derived] = {}
        """What other code has worked out from it, by its class."""
        self.budget: dict[str, Any] = {}
        """What the run's caller and its operators set in place of the agent's own limits."""
        self.stop: Record | None = None
        """The event that paused or ended it, while that holds."""
        self.notes: dict[int, list[ResumedRecord]] = {}
        """Operators' notes, by the model step that first read them; under 0 until one has."""
        self.resumed_after = 0
        """How many steps it had when an operator last resumed it."""
        self.superseded: dict[int, int] = {}
        """The steps that a replay passes over. One that a workflow took while it was failing has the failed step that
        it was resumed from, and one that was replaced by today's call has its own number."""
        self.rejections: dict[str, RefusedRecord] = {}
        """People's rejections by `args_hash`, since the agent last had input from one."""
        self._sent_back: Counter[str] = Counter()
        self.has_objections = self.has_delegated = False
        """Whether a person has ever turned down one of its calls, and whether it has ever started a child."""
        self.secret_names: set[str] = set()
        self.secret_values: set[str] = set()
        self.plan: list[dict[str, str]] = []
        self.scratchpad: dict[str, Any] = {}
        self.checkpoints: list[RecordedCheckpoint] = []
        self.rewound: set[int] = set()
        """The superseded steps whose changes to the workspace have been taken back."""
        self.said: list[SaidRecord] = []
        """What an outside agent has sent along of its conversation. Of a changed message, only the new parts."""
        self.undo: events.UndoRequested | None = None
        """What it is to undo, if it is an undo run."""
        self.undone_before: list[str] = []
        """The calls of earlier turns that an operator had undone when it began."""
        self.parked: ParkedRecord | None = None
        self.stepped_under = self._version = ""
        """The version of its agent whose code asked for its latest step."""
        self.tool_calls = 0
        self.free_steps = 0
        """The steps that its budget does not count: a `map` or a `call_all` counts once, however large it is."""
        self.free_calls = 0
        """Those of them that do not count as tool calls either: the further children of a `map`."""
        created = next(rest := iter(records))
        assert created.type is Type.CREATED
        self.created: CreatedRecord = created
        self.head_seq = created.seq
        """The number of its last event."""
        self.size = _BYTES_AN_EVENT + created.size
        """About how many bytes of memory it takes."""
        self.started: Record = created
        self.active: Record = created
        self.inherited_taint: Record | None = created if Flag.TAINTED in created.data.get("flags", ()) else None
        """The event that tainted it with what another run had read."""
        self.budget.update(self.created.data["budget"])
        for record in rest:
            self.apply(record)

    @classmethod
    def of(cls, run: Run) -> "History":
        return cls(Journal(run).stream())

    @property
    def input(self) -> Any:
        return self.created.data["input"]

    @property
    def files(self) -> list[FileReference]:
        """The files that came with its request, and any that its parent put in its input."""
        return [*references_in(self.input), *self.created.data.get("files", [])]

    @property
    def context(self) -> dict[str, Any]:
        return dict(self.created.data["context"])

    @property
    def workspace(self) -> Checkpoint | None:
        """The latest change of its workspace, if it has one."""
        return self.checkpoints[-1].checkpoint if self.checkpoints else None

    @property
    def requester(self) -> str | None:
        return self.created.actor or None

    @property
    def requesters(self) -> list[str]:
        """Its requester, and whoever forked it or a run that it descends from, or pressed Run now for one."""
        return [name for name in (self.created.actor, *self.created.data.get("forkers", [])) if name]

    @property
    def fork(self) -> Fork:
        """How it differs from the run that it was forked from. Empty if it is no fork."""
        return self.created.data.get("fork", {}).copy()

    @property
    def originals(self) -> list[str]:
        """The conversations that it, or a run that it descends from, was forked from."""
        return list(self.created.data.get("originals", []))

    @property
    def ceilings(self) -> list[dict[str, Any]]:
        """Its ancestors' `tokens` and `cost` when it started. `runs.engine.family.ceilings` has those of today."""
        lifted = dict.fromkeys(self.budget.keys() & {"tokens", "cost"})
        return [each | lifted for each in self.created.data.get("ceilings", [])]

    @property
    def secrets(self) -> events.Masked:
        """All that its `call.masked` events hold."""
        return {"names": list(self.secret_names), "values": list(self.secret_values)}

    def step(self, number: int) -> Step | None:
        return self.steps[number - 1] if 0 < number <= len(self.steps) else None

    def calls_of(self, reply: Step) -> list[Step]:
        count = sum(part["kind"] == "call" for part in reply.outcome.get("parts", []))
        return self.steps[reply.number : reply.number + count]

    def is_replaced(self, step: Step) -> bool:
        """Check whether an operator set the step aside for today's call."""
        return self.superseded.get(step.number) == step.number

    def batch_of(self, step: Step) -> list[Step]:
        """Return the calls of the `ctx.call_all` that a step belongs to, without any that are superseded."""
        found = []
        for each in self.steps[step.batch - 1 :]:
            if each.number not in self.superseded:
                if each.batch != step.batch:
                    break
                found.append(each)
        return found

    def steps_after(self, step: Step) -> list[Step]:
        """Return the steps that were taken once this one had ended, which the rest of its batch was not."""
        return [each for each in self.steps[step.number :] if not (step.batch and each.batch == step.batch)]

    def add(self, kind: StepKind, tool: str = "", asked: Any = None, proposed_in: int | None = None) -> Step:
        """Add the next step and return it. Nothing is stored until its first event."""
        number = len(self.steps) + 1
        step = Step(
            number, kind, proposed_in or number, asked_tool=tool, tool=tool, asked=asked, args=asked, recorded=False
        )
        if kind is StepKind.TOOL:
            step.ordinal = self.tool_calls = self.tool_calls + 1
        self.steps.append(step)
        return step

    def derive(self, kind: type[_Derived], make: Callable[[], _Derived]) -> _Derived:
        """Return what it keeps of this class, which `make` provides the first time."""
        if not isinstance(found := self.derived.get(kind), kind):
            found = self.derived[kind] = make()
        return found

    def forget_unrecorded(self) -> None:
        """Take back the steps that were added and then got no event, so that it holds only what the journal does."""
        while self.steps and not self.steps[-1].recorded:
            self.tool_calls -= self.steps.pop().kind is StepKind.TOOL

    def apply(self, record: Record) -> None:
        self.head_seq, self.size = record.seq, self.size + _BYTES_AN_EVENT + record.size
        step = None
        if record.step is not None:
            kind = _KINDS.get(record.type, StepKind.TOOL)
            step = self.step(record.step) or self.add(kind, record.tool, record.data.get("asked"))
            self.stepped_under = self.stepped_under if step.first else self._version
            step.apply(record)
            self.touched.append(step.number)
        elif record.type is Type.CLAIMED:
            self._version = record.data["version"]
        self.parked, self.active = (record, self.active) if record.type is Type.PARKED else (self.parked, record)
        if checkpoint := record.data.get("workspace"):
            self.checkpoints.append(RecordedCheckpoint(record.seq, record.step or 0, checkpoint))
            self.rewound.update(record.data.get("rewound", ()))
        match record.type:
            case Type.SUCCEEDED if record.data["source"] == "tool":
                pass  # First only because it is the commonest.
            case Type.CLAIMED if self.started is self.created:
                self.started = record
            case Type.REPLIED:
                self._apply_reply(record.step, record.data)
            case Type.REFUSED if step and record.data["cause"] == "person":
                self._apply_rejection(step, record)
            case Type.SUCCEEDED if record.data["source"] == "answer":
                self._hear_person()
            case Type.SUCCEEDED if step and record.data["source"] == "memory":
                self._remember(step)
            case Type.CHILD_STARTED | Type.CALL_FAILED:
                self.has_delegated |= record.type is Type.CHILD_STARTED
                self.free_steps += record.data.get("free", 0)
                self.free_calls += record.data.get("free", 0)
            case Type.REPLACED if step:
                self.superseded[step.number] = step.number
            case Type.UNDO_NOTED:
                self.undone_before = record.data["calls"]
            case Type.UNDO_REQUESTED:
                self.undo = record.data
            case Type.INHERITED:
                self.inherited_taint = self.inherited_taint or record
            case Type.BATCHED:
                self.free_steps += 1
            case Type.SAID:
                self.said.append(splices.as_stored(record))
                if record.data["heard_person"]:
                    self._hear_person()
            case Type.MASKED:
                self.secret_names.update(record.data["names"])
                self.secret_values.update(record.data["values"])
            case Type.PAUSED | Type.COMPLETED | Type.FAILED | Type.CANCELLED:
                self.stop = record
            case Type.RESUMED:
                self.stop, self.resumed_after = None, sum(step.recorded for step in self.steps)
                self.budget.update(record.data["budget"])
                if step and step.number not in self.superseded:
                    self.superseded = {each.number: step.number for each in self.steps_after(step)} | self.superseded
                if record.data["note"]:
                    self.notes.setdefault(0, []).append(record)
                    self._hear_person()
        if self.stop and self.stop.type is Type.CANCELLED:
            for each in self.steps[step.number - 1 :] if step else self.steps:
                if not each.settled and not each.doubts:
                    each.state = StepState.CANCELLED

    def _apply_rejection(self, step: Step, record: RefusedRecord) -> None:
        self.has_objections = True
        # Every form that it took, or the agent could ask again for what an edit had replaced.
        for digest in {record.args_hash, *(asked.args_hash for asked in step.asks)}:
            self._sent_back[digest] += 1
            if not record.data.get("revise") or self._sent_back[digest] >= MAX_REVISIONS:
                self.rejections[digest] = record

    def _hear_person(self) -> None:
        self.rejections.clear()
        self._sent_back.clear()

    def _remember(self, step: Step) -> None:
        if step.tool == PLAN:
            self.plan = step.args["steps"]
        else:
            self.scratchpad = {**self.scratchpad, step.args["name"]: step.args["text"]}

    def _apply_reply(self, number: int | None, reply: events.Replied) -> None:
        assert number is not None
        if read := reply.get("notes_read"):
            self.notes[number], self.notes[0] = self.notes[0][:read], self.notes[0][read:]
        for part in reply["parts"]:
            if part["kind"] == "call":
                self.add(StepKind.TOOL, part["tool"], part["args"], proposed_in=number).recorded = True
                self.touched.append(len(self.steps))
