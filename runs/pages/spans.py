"""What each step was doing, from when until when. All of it follows from the events' clear columns."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from runs.journal import Type

KINDS = {
    "model": "Model", "tool": "Tool", "failed": "Failed attempt", "child": "Child run",
    "person": "Waiting for a person", "timer": "Sleep or backoff", "doubt": "Outcome unknown",
}  # fmt: skip
WORK = ("model", "tool", "failed")
# What a step does from such an event until its next one.
_BEGINS: dict[str, str] = {
    Type.INTENDED: "tool", Type.OPENED: "person", Type.SLEPT: "timer", Type.RETRYING: "timer",
    Type.MODEL_FAILED: "timer", Type.UNKNOWN: "doubt", Type.CHILD_STARTED: "child",
}  # fmt: skip
_INTERRUPT_NOTHING = (Type.PROGRESS, Type.DECIDED, Type.COMMENTED, Type.ESCALATED, Type.MASKED)
# What the time that an event has measured was spent on.
_MEASURES: dict[str, str] = {Type.REPLIED: "model", Type.SUCCEEDED: "tool"}
_SHORTEST_WAIT = 0.05


class Mark(NamedTuple):
    """The clear columns of one event."""

    seq: int
    step: int
    type: str
    tool: str
    at: datetime
    duration_ms: int | None


@dataclass(frozen=True)
class Span:
    kind: str
    began: float
    ended: float

    @property
    def milliseconds(self) -> int:
        return round((self.ended - self.began) * 1000)


def spans(marks: Iterable[Mark], now: datetime) -> list[Span]:
    """Of one step. What it has not finished lasts until `now`."""
    found, doing, since = [], None, 0.0
    for mark in marks:
        if mark.type in _INTERRUPT_NOTHING:
            continue
        at = mark.at.timestamp()
        began = at - (mark.duration_ms or 0) / 1000
        if doing and not (doing == "tool" and mark.duration_ms is not None):
            # An intent that no measured attempt follows lost its worker, or its answer came late.
            is_lost = doing == "tool" and mark.type not in (Type.SUCCEEDED, Type.LATE)
            found.append(Span("failed" if is_lost else doing, since, max(since, began)))
        if mark.duration_ms is not None:
            found.append(Span(_MEASURES.get(mark.type, "failed"), began, at))
        doing, since = _BEGINS.get(mark.type), at
    return [*found, Span(doing, since, max(since, now.timestamp()))] if doing else found


def merged(found: Iterable[Span]) -> list[tuple[float, float]]:
    """The stretches of time that they cover."""
    stretches: list[tuple[float, float]] = []
    for span in sorted(found, key=lambda span: span.began):
        if stretches and span.began <= stretches[-1][1]:
            stretches[-1] = (stretches[-1][0], max(stretches[-1][1], span.ended))
        else:
            stretches.append((span.began, span.ended))
    return stretches


class Axis:
    """Turns a moment into a share of the chart's width. With `shorten`, no pause in the work takes much of it."""

    def __init__(self, found: list[Span], *, shorten: bool) -> None:
        self.began, self.ended = min(span.began for span in found), max(span.ended for span in found)
        work = merged(span for span in found if span.kind in WORK)
        longest = max(_SHORTEST_WAIT, sum(end - start for start, end in work) / 5) if shorten else float("inf")
        self._moments = [self.began, *(moment for stretch in work for moment in stretch), self.ended]
        self._places = [0.0]
        for index, (start, end) in enumerate(pairwise(self._moments)):
            self._places.append(self._places[-1] + (end - start if index % 2 else min(end - start, longest)))

    def share(self, moment: float) -> float:
        index = min(bisect_right(self._moments, moment), len(self._moments) - 1)
        (start, end), (left, right) = self._moments[index - 1 : index + 1], self._places[index - 1 : index + 1]
        place = left + (right - left) * (moment - start) / (end - start) if end > start else right
        return place / self._places[-1] if self._places[-1] else 0
