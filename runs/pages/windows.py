"""Which of a run's events its timeline shows: one window on those that a filter lets through."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

from django.http import HttpRequest

from people.prepared import Prepared
from runs.hiding.masking import Mask
from runs.journal import Journal, Record, Type
from runs.models import Event, Run
from runs.pages.address import existing_step, number_in
from runs.reading.clipping import clipped, read_clipped
from runs.reading.listing import one_of
from runs.reading.outline import Outline, about_writes
from runs.states import Flag

SIZE = 60
# How many events an open page takes in before it only counts the new ones.
ROOM = 1000
FILTERS = {"story": "Story", "wrong": "Went wrong", "writes": "Writes", "people": "People", "raw": "Raw events"}
_UNFILTERED = ("story", "raw")
_WRITES = Prepared(
    lambda id, last: Event.objects.filter(about_writes(), run_id=id, seq__lte=last).order_by("seq").values_list("seq")
)


@dataclass(frozen=True)
class Window:
    show: str
    among: Sequence[int]
    """The numbers of all the events that the filter lets through."""
    start: int
    stop: int
    room: int = 0
    """How many more events the page may add below these. With none, it stands still."""
    at: int = 0
    """The event that a link pointed to."""

    @property
    def is_filtered(self) -> bool:
        return self.show not in _UNFILTERED

    @property
    def later(self) -> int:
        return len(self.among) - self.stop

    @property
    def previous(self) -> int:
        return self.among[self.start - 1] if self.start else 0

    @property
    def last(self) -> int:
        return self.among[self.stop - 1] if self.stop else 0

    def read(self, run: Run, mask: Mask) -> list[Record]:
        """Return its events, masked and clipped. A window that reaches the head is also checked against the chain."""
        if self.is_filtered or self.start == self.stop or self.last < run.head_seq:
            return read_clipped(run, mask, seq__in=list(self.among[self.start : self.stop]))
        anchor = run.events.filter(seq=self.previous).values_list("hash", flat=True).first() if self.previous else b""
        checked = Journal(run).stream(since=Run(head_seq=self.previous, head_hash=anchor or b""))
        return [clipped(mask.record(record)) for record in checked]


def window(request: HttpRequest, outline: Outline) -> Window:
    """Around the event `at`, or else as `after` or `until` say, or else the latest."""
    show, head = one_of("filter", request.GET.get("show") or "story", list(FILTERS)), outline.run.head_seq
    if "seen" in request.GET:
        return _update(show, head, min(number_in(request, "after"), head), number_in(request, "room"))
    among, at = _let_through(outline, show), number_in(request, "at")
    if at or "after" in request.GET:
        around = max(0, min(bisect_left(among, at) - SIZE // 4, len(among) - SIZE))
        start = around if at else bisect_right(among, number_in(request, "after"))
        stop = min(start + SIZE, len(among))
    else:
        stop = bisect_right(among, number_in(request, "until") or head)
        start = max(0, stop - SIZE)
    return Window(show, among, start, stop, ROOM if show in _UNFILTERED and stop == head else 0, at)


def _update(show: str, head: int, after: int, room: int) -> Window:
    """What is new to an open page: all of it, or none if that is more than anyone could follow."""
    fits = head - after <= min(room, SIZE)
    return Window(show, range(1, head + 1), after, head if fits else after, room - (head - after) if fits else 0)


def first_event(run: Run, step: int) -> int:
    """A call that a model asked for has no event until its turn comes, and is found at the end."""
    events = run.events.filter(step=existing_step(run, step)).order_by("seq")
    return events.values_list("seq", flat=True).first() or run.head_seq


def _let_through(outline: Outline, show: str) -> Sequence[int]:
    match show:
        case "wrong":
            return sorted([*outline.trouble, *_unverified(outline.run)])
        case "writes":
            return [seq for (seq,) in _WRITES.all(outline.run.id, outline.run.head_seq)]
        case "people":
            return list(outline.events.exclude(actor="", approval="").values_list("seq", flat=True))
    return range(1, outline.run.head_seq + 1)


def _unverified(run: Run) -> list[int]:
    """No clear column tells these from other results, so they are looked for only where the run's flag promises one."""
    results = Journal(run).select(type=Type.SUCCEEDED, seq__lte=run.head_seq) if Flag.UNVERIFIED in run.flags else []
    return [record.seq for record in results if "unverified" in record.data]
