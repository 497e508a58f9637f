"""Reads only the part of a journal that a page shows, however long the run is."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

from django.db.models import Q
from django.db.models.functions import Length

from runs.history import History
from runs.journal import Journal, Record, Type
from runs.journal.events import COPIED
from runs.models import Event, Run
from runs.models.journal import NOT_ROUTINE
from runs.redaction.masking import Mask
from runs.states import INTERRUPTED, Flag, State, StepKind, StepState
from runs.steps import Step
from sayso import builtin_tools, codec

TROUBLE = (
    Type.MODEL_FAILED, Type.RETRYING, Type.UNKNOWN, Type.LATE, Type.FELL_BACK, Type.CALL_FAILED, Type.REFUSED,
    Type.PAUSED, Type.FAILED,
)  # fmt: skip
_RELEASING = (Type.PARKED, Type.RELEASED, Type.COMPLETED, Type.FAILED)
_NOTED = {
    *TROUBLE, *_RELEASING, Type.CLAIMED, Type.RESUMED, Type.CANCELLED, Type.REPLIED, Type.OPENED, Type.CLOSED,
    Type.LISTENING,
}  # fmt: skip
_COPIED_MODEL_CALL = Q(type=COPIED, tool="", duration_ms__isnull=False)
_BAD_FLAGS = (Flag.WRITE_FAILED, Flag.WRITE_REJECTED, Flag.UNVERIFIED)


class Outline:
    """Where the notable events of a journal are, found from its unencrypted columns in one pass.

    It skips a call's ordinary start and end, and lets a page decrypt only what it shows. Every list is in the journal's
    order.
    """

    def __init__(self, run: Run) -> None:
        self.run = run
        self.events = Event.objects.filter(run=run, seq__lte=run.head_seq).order_by("seq")
        self.places: dict[str, list[int]] = defaultdict(list)
        """The numbers of the noted events, by type."""
        self.replies: list[int] = []
        """The steps at which a model replied."""
        self.recoveries: list[int] = []
        self.asks: dict[str, int] = {}
        """The event that opened each pending approval."""
        is_held, listening = False, set()
        noted = self.events.filter(NOT_ROUTINE, Q(type__in=_NOTED) | _COPIED_MODEL_CALL)
        for seq, type, step, approval in noted.values_list("seq", "type", "step", "approval"):
            if type == Type.CALL_FAILED and step in listening:  # A signal's timeout is an ordinary outcome.
                continue
            self.places[type].append(seq)
            if type in (Type.REPLIED, COPIED) and step:
                self.replies.append(step)
            elif type == Type.LISTENING:
                listening.add(step)
            elif type == Type.OPENED:
                self.asks[approval] = seq
            elif type == Type.CLOSED:
                self.asks.pop(approval, None)
            elif type == Type.CLAIMED:  # A worker takes a run that nobody let go of only if its holder was lost.
                self.recoveries += [seq] * is_held
                is_held = True
            elif type in _RELEASING:
                is_held = False

    def of_types(self, types: Iterable[Type]) -> list[int]:
        return sorted(seq for type in types for seq in self.places[type])

    @cached_property
    def trouble(self) -> list[int]:
        """Failures, retries, refusals, pauses, lost workers, and the ends of children that failed or are flagged."""
        flagged = Q(*(Q(flags__contains=flag.value) for flag in _BAD_FLAGS), _connector=Q.OR)
        stopped = Q(state__in=(State.FAILED, State.CANCELLED)) & ~Q(reason=INTERRUPTED)
        troubled = self.run.children.filter(flagged | stopped)
        steps = [child.parent_step for child in troubled.only("lineage", "parent")]
        endings = self.events.filter(type=Type.CHILD_ENDED, step__in=steps).values_list("seq", flat=True)
        # A reply that was given up once the run had been cancelled is no fault of the model's.
        cancelled = min(self.of_types([Type.CANCELLED]), default=self.run.head_seq)
        given_up = {seq for seq in self.of_types([Type.MODEL_FAILED]) if seq > cancelled}
        return sorted([*set(self.of_types(TROUBLE)) - given_up, *self.recoveries, *endings])


# Clipping: a page shows only the start of each large value, and never holds them all whole.

KEPT_CHARACTERS = 20_000
"""More than a page shows of one value, so that it still links to the rest."""
ITEM_CHARACTERS = 20
"""What each item of a list or an object counts for, besides its own text."""
_BATCH_BYTES = 2**20
_VALUES = ("args", "asked", "content", "edit", "error", "input", "output", "result", "text", "traceback")
_LISTS = ("messages", "parts", "writes")


class Shortened(str):
    """The start of a longer text."""


def read_clipped(
    run: Run, mask: Mask, whole_step: int | None = None, known: Iterable[Record] = (), **where: Any
) -> list[Record]:
    """Return the matching events, masked. In all but one step's, a large value is replaced by its start.

    Those that are `known` in that form are not read again.
    """
    journal, found = Journal(run), {record.seq: record for record in known}
    sizes_by_seq = list(run.events_where(**where).values_list("seq", Length("payload")))
    for batch in _batches([each for each in sizes_by_seq if each[0] not in found]):
        for record in map(mask.record, journal.select(seq__in=list(batch))):
            is_small = batch[record.seq] <= KEPT_CHARACTERS and "edits" not in record.data  # Those are read larger.
            is_kept = is_small or (whole_step and record.step == whole_step)
            found[record.seq] = record if is_kept else clipped(record)
    return [found[seq] for seq, _ in sizes_by_seq]


def clipped(record: Record) -> Record:
    """Return an event with each large value replaced by its start."""
    # A plan, a note, a request and a question are read for their shape, so they stay whole.
    if record.tool in (builtin_tools.PLAN, builtin_tools.NOTE, builtin_tools.ASK_PERSON) or record.type is Type.CREATED:
        return record
    return replace(record, data=_clipped(record.data))


def shorten(value: Any, room: int) -> tuple[Any, int]:
    """Return about the first `room` characters of a value, in its own shape, and the room left: negative if cut."""
    if type(value) is str and len(value) <= room and value.isascii():  # As most of what a page shows is.
        return value, room - len(value)
    if isinstance(value, dict | list | tuple):
        kept: dict[Any, Any] = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if room <= 0:
                room = -1
                break
            if isinstance(value, dict):
                name = key if isinstance(key, str) and key.isascii() else codec.as_text(key)
                key, room = key if len(name) <= room else f"{name[:room]}…", room - len(name)
            kept[key], room = shorten(item, room - ITEM_CHARACTERS)
        return kept if isinstance(value, dict) else list(kept.values()), room
    words = codec.as_text(value)
    return value if len(words) <= max(room, 8) else Shortened(f"{words[: max(room, 0)]}…"), room - len(words)


def _batches(sizes_by_seq: list[tuple[int, int]]) -> Iterator[dict[int, int]]:
    batch, total = dict[int, int](), 0
    for seq, size in sizes_by_seq:
        batch[seq], total = size, total + size
        if total >= _BATCH_BYTES:
            yield batch
            batch, total = {}, 0
    if batch:
        yield batch


def _clipped(data: Any) -> Any:
    """Return the data of any event, or a dict within it, with the same keys and its large values cut."""
    shortened = {key: shorten(data[key], KEPT_CHARACTERS) for key in _VALUES if key in data}
    starts = {key: start for key, (start, room) in shortened.items() if room < 0}
    lists = {key: [_clipped(item) for item in data[key]] for key in _LISTS if isinstance(data.get(key), list)}
    return data | starts | lists


# Histories of a few steps.

BLANK = Step(0, StepKind.SLEEP, 0, StepState.DONE)


class SparseHistory(History):
    """A history built from the events of only some steps. `BLANK` keeps the places of the other steps."""

    def apply(self, record: Record) -> None:
        self.steps += [BLANK] * ((record.step or 0) - 1 - len(self.steps))
        super().apply(record)


class Excerpt(SparseHistory):
    """A masked history of the chosen steps and the budget, which is all of the journal that it reads."""

    def __init__(
        self,
        outline: Outline,
        mask: Mask,
        numbers: Iterable[int | None],
        read: Callable[..., list[Record]] | None = None,
    ) -> None:
        """Read the steps with these numbers.

        `read` gives the masked events that match its keywords, for a caller that does not need them whole.
        """
        chosen, journal = {number for number in numbers if number}, Journal(outline.run)
        read = read or (lambda **where: list(map(mask.record, journal.select(**where))))
        # What a model asked of a tool is in its reply, not in the call's own events.
        replies = {outline.replies[at - 1] for number in chosen if (at := bisect_right(outline.replies, number))}
        self.records = read(step__in=chosen | replies, seq__lte=outline.run.head_seq) if chosen else []
        # Without their step, since a resumption may name one that is not chosen.
        framing = journal.select(seq__in=[1, *outline.of_types([Type.RESUMED, Type.CANCELLED])])
        by_seq = {record.seq: replace(mask.record(record), step=None) for record in framing}
        by_seq |= {record.seq: record for record in self.records}
        super().__init__(by_seq[seq] for seq in sorted(by_seq))

    def chosen(self, numbers: Iterable[int | None]) -> list[Step]:
        return [self.steps[number - 1] for number in sorted({number for number in numbers if number})]


def read_steps(outline: Outline, mask: Mask, after: int, count: int) -> list[Step]:
    """Return up to `count` steps that follow step `after`, masked."""
    numbers = range(after + 1, min(after + count, outline.run.steps) + 1)
    return Excerpt(outline, mask, numbers).chosen(numbers) if numbers else []
