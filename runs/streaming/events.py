"""The events of a run's stream, and the position that each one's id names."""

import re
from dataclasses import dataclass, fields
from typing import Any

from sayso.exceptions import Invalid

_ID = re.compile(r"(\w{1,20})-(\d{1,9})-(\d{1,9})(?:-(\d{1,9})-(\d{1,9})-([0-9a-f]{12}))?", re.ASCII)


@dataclass(frozen=True)
class Position:
    """How much of a run a reader has. It names nothing in Redis, so any web process can go on from it."""

    run: str = ""
    seq: int = 0
    """The last event that began or ended an attempt at a reply. The reader has every reply up to it."""
    told: int = 0
    """The event behind the last `waiting` or `ended` that the reader was sent."""
    step: int = 0
    """The step of the attempt that follows `seq`, if the reader has some of its text."""
    length: int = 0
    digest: str = ""
    """A keyed hash of those `length` characters, which tells whether the journal's reply begins with them."""

    @classmethod
    def parse(cls, id: str) -> "Position":
        """Return the position that an event's id names. An empty id is the beginning."""
        if not (id := id.strip()):
            return cls()
        if not (match := _ID.fullmatch(id)):
            raise not_an_id()
        run, seq, told, step, length, digest = match.groups()
        return cls(run, int(seq), int(told), int(step or 0), int(length or 0), digest or "")

    def __str__(self) -> str:
        within = f"-{self.step}-{self.length}-{self.digest}" if self.length else ""
        return f"{self.run}-{self.seq}-{self.told}{within}"


def not_an_id() -> Invalid:
    return Invalid(
        "That is not the id of an event in this run's stream. Pass the last `id` as it came, or none to start again.",
        {"after": "invalid"},
    )


@dataclass(frozen=True)
class _Event:
    id: str
    """Resumes the stream just after this event."""

    @property
    def name(self) -> str:
        return type(self).__name__.lower()

    @property
    def data(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.name != "id"}


@dataclass(frozen=True)
class Text(_Event):
    """More words of the reply at a step."""

    step: int
    delta: str


@dataclass(frozen=True)
class Reset(_Event):
    """Everything that was sent for this step is taken back."""

    step: int


@dataclass(frozen=True)
class Waiting(_Event):
    """The run waits. `kind` is a `Wait`, or else `paused`."""

    kind: str


@dataclass(frozen=True)
class Ended(_Event):
    """The run has completed, failed or been cancelled. This is the last event."""

    state: str
    output: Any


StreamEvent = Text | Reset | Waiting | Ended
