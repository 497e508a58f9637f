"""An event before it is appended (`Entry`) and after (`Record`), and the `Change` that commits entries with rows.

mypy checks the data of both against the event's type in `runs.journal.events`. A new kind of event is declared there,
and is then added to the overloads of `Entry` and to the union `Record`. A test says if one is missing.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Generic, Literal, TypeVar, Unpack, get_args, overload

from typing_extensions import TypedDict

from runs.journal import events
from runs.journal.events import Type

_Type = TypeVar("_Type", bound=Type)
_Data = TypeVar("_Data", bound=events.Data)


class Columns(TypedDict, total=False, closed=True):
    """The keyword arguments of `Entry`."""

    step: int | None
    tool: str
    actor: str
    approval: str
    args_hash: str
    duration_ms: int | None
    input_tokens: int | None
    output_tokens: int | None
    cost_micros: int | None


@dataclass(slots=True)
class Entry:
    """An event that is yet to be appended. All but `data` is stored in clear.

    Never change one. It is not frozen only because that makes it several times as slow to build.
    """

    type: Type
    data: events.Data
    step: int | None = None
    tool: str = ""
    actor: str = ""
    approval: str = ""
    args_hash: str = ""
    duration_ms: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_micros: int | None = None

    if TYPE_CHECKING:

        @overload
        def __init__(self, type: Literal[Type.CREATED], data: events.Created, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.CLAIMED], data: events.Claimed, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.INHERITED], data: events.Inherited, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(
            self, type: Literal[Type.WORKSPACE_SET], data: events.WorkspaceSet, **kw: Unpack[Columns]
        ) -> None: ...
        @overload
        def __init__(
            self, type: Literal[Type.UNDO_REQUESTED], data: events.UndoRequested, **kw: Unpack[Columns]
        ) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.UNDO_NOTED], data: events.UndoNoted, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.PARKED], data: events.Parked, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.RELEASED], data: events.Released, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.PAUSED], data: events.Paused, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.RESUMED], data: events.Resumed, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.COMPLETED], data: events.Completed, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.FAILED], data: events.Failed, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.CANCELLED], data: events.Cancelled, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.REPLIED], data: events.Replied, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(
            self, type: Literal[Type.MODEL_FAILED], data: events.ModelFailed, **kw: Unpack[Columns]
        ) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.PROPOSED], data: events.Proposed, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.BATCHED], data: events.Batched, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.ALLOWED], data: events.Allowed, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.INTENDED], data: events.Intended, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.PROGRESS], data: events.Progress, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.RETRYING], data: events.Retrying, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.UNKNOWN], data: events.Unknown, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(
            self, type: Literal[Type.NOT_HAPPENED], data: events.NotHappened, **kw: Unpack[Columns]
        ) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.LATE], data: events.Late, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.MASKED], data: events.Masked, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.FELL_BACK], data: events.FellBack, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.SUCCEEDED], data: events.Succeeded, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.CALL_FAILED], data: events.CallFailed, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.REFUSED], data: events.Refused, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.REPLACED], data: events.Replaced, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(
            self, type: Literal[Type.CHILD_STARTED], data: events.ChildStarted, **kw: Unpack[Columns]
        ) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.CHILD_ENDED], data: events.ChildEnded, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.SAID], data: events.Said, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.SLEPT], data: events.Slept, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.LISTENING], data: events.Listening, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.WOKE], data: events.Woke, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.DELAYED], data: events.Delayed, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.OPENED], data: events.Opened, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.DECIDED], data: events.Decided, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.COMMENTED], data: events.Commented, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.ESCALATED], data: events.Escalated, **kw: Unpack[Columns]) -> None: ...
        @overload
        def __init__(
            self, type: Literal[Type.GRANT_REVOKED], data: events.GrantRevoked, **kw: Unpack[Columns]
        ) -> None: ...
        @overload
        def __init__(self, type: Literal[Type.CLOSED], data: events.Closed, **kw: Unpack[Columns]) -> None: ...
        def __init__(self, type: Type, data: events.Data, **kw: Unpack[Columns]) -> None: ...


@dataclass(slots=True)
class RecordOf(Entry, Generic[_Type, _Data]):
    """An event as the journal holds it. Annotate with `Record`, or with one kind of it such as `OpenedRecord`."""

    type: _Type
    data: _Data
    _: KW_ONLY
    seq: int
    at: datetime
    copied: bool = False
    """A fork's copy of an event of its original. Nothing happened in this run."""
    size: int = field(default=0, compare=False)
    """About how many bytes of memory its data takes."""


CreatedRecord = RecordOf[Literal[Type.CREATED], events.Created]
ParkedRecord = RecordOf[Literal[Type.PARKED], events.Parked]
ResumedRecord = RecordOf[Literal[Type.RESUMED], events.Resumed]
SaidRecord = RecordOf[Literal[Type.SAID], events.Said]
ListeningRecord = RecordOf[Literal[Type.LISTENING], events.Listening]
DelayedRecord = RecordOf[Literal[Type.DELAYED], events.Delayed]
IntendedRecord = RecordOf[Literal[Type.INTENDED], events.Intended]
OpenedRecord = RecordOf[Literal[Type.OPENED], events.Opened]
DecidedRecord = RecordOf[Literal[Type.DECIDED], events.Decided]
ClosedRecord = RecordOf[Literal[Type.CLOSED], events.Closed]
RefusedRecord = RecordOf[Literal[Type.REFUSED], events.Refused]
ModelCallRecord = (
    RecordOf[Literal[Type.REPLIED], events.Replied] | RecordOf[Literal[Type.MODEL_FAILED], events.ModelFailed]
)
FailureRecord = (
    RecordOf[Literal[Type.RETRYING], events.Retrying]
    | RecordOf[Literal[Type.UNKNOWN], events.Unknown]
    | RecordOf[Literal[Type.MODEL_FAILED], events.ModelFailed]
)
"""An attempt at a step that failed without settling it."""
EndingRecord = (
    RecordOf[Literal[Type.SUCCEEDED], events.Succeeded]
    | RecordOf[Literal[Type.CALL_FAILED], events.CallFailed]
    | RefusedRecord
    | RecordOf[Literal[Type.REPLIED], events.Replied]
    | RecordOf[Literal[Type.CHILD_ENDED], events.ChildEnded]
    | RecordOf[Literal[Type.WOKE], events.Woke]
    | RecordOf[Literal[Type.FAILED], events.Failed]
)
"""An event that settles a step."""
Record = (
    CreatedRecord
    | ParkedRecord
    | ResumedRecord
    | SaidRecord
    | ListeningRecord
    | IntendedRecord
    | OpenedRecord
    | DecidedRecord
    | ClosedRecord
    | FailureRecord
    | EndingRecord
    | RecordOf[Literal[Type.CLAIMED], events.Claimed]
    | RecordOf[Literal[Type.INHERITED], events.Inherited]
    | RecordOf[Literal[Type.WORKSPACE_SET], events.WorkspaceSet]
    | RecordOf[Literal[Type.UNDO_REQUESTED], events.UndoRequested]
    | RecordOf[Literal[Type.UNDO_NOTED], events.UndoNoted]
    | RecordOf[Literal[Type.RELEASED], events.Released]
    | RecordOf[Literal[Type.PAUSED], events.Paused]
    | RecordOf[Literal[Type.COMPLETED], events.Completed]
    | RecordOf[Literal[Type.CANCELLED], events.Cancelled]
    | RecordOf[Literal[Type.PROPOSED], events.Proposed]
    | RecordOf[Literal[Type.BATCHED], events.Batched]
    | RecordOf[Literal[Type.ALLOWED], events.Allowed]
    | DelayedRecord
    | RecordOf[Literal[Type.PROGRESS], events.Progress]
    | RecordOf[Literal[Type.NOT_HAPPENED], events.NotHappened]
    | RecordOf[Literal[Type.LATE], events.Late]
    | RecordOf[Literal[Type.REPLACED], events.Replaced]
    | RecordOf[Literal[Type.MASKED], events.Masked]
    | RecordOf[Literal[Type.FELL_BACK], events.FellBack]
    | RecordOf[Literal[Type.CHILD_STARTED], events.ChildStarted]
    | RecordOf[Literal[Type.SLEPT], events.Slept]
    | RecordOf[Literal[Type.GRANT_REVOKED], events.GrantRevoked]
    | RecordOf[Literal[Type.COMMENTED], events.Commented]
    | RecordOf[Literal[Type.ESCALATED], events.Escalated]
)
"""Any event of the journal. Testing `record.type` tells mypy which fields `record.data` has."""

DATA_TYPES: dict[Type, type] = {get_args(tag)[0]: data for tag, data in map(get_args, get_args(Record))}


@dataclass(slots=True)
class Change:
    """Events, and the rows that must commit with them. Each of `writes` is given the events once they are appended."""

    entries: tuple[Entry, ...] = ()
    writes: tuple[Callable[[list[Record]], object], ...] = ()

    def __add__(self, other: "Change | Entry") -> "Change":
        other = Change.of(other)
        return Change(self.entries + other.entries, self.writes + other.writes)

    def write(self, records: list[Record]) -> None:
        for write in self.writes:
            write(records)

    @staticmethod
    def of(change: "Change | Entry") -> "Change":
        return change if isinstance(change, Change) else Change((change,))

    @staticmethod
    def writing(write: Callable[[list[Record]], object]) -> "Change":
        return Change(writes=(write,))
