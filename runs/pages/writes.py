"""What a run really did, to set beside what its model says: the latest writes, and the latest that went wrong."""

from dataclasses import dataclass

from runs.pages.excerpts import Excerpt
from runs.pages.outline import TROUBLE, Outline, about_writes
from runs.states import StepKind, StepState
from runs.steps import Step

SHOWN = 10
_EVENTS = 60


@dataclass(frozen=True)
class Writes:
    numbers: set[int | None]
    """The steps to fold."""
    earliest: int
    """The first of their events that was come across."""
    is_partial: bool

    @classmethod
    def find(cls, outline: Outline) -> "Writes":
        events = outline.events.filter(about_writes()).reverse().values_list("step", "seq")
        latest = list(events[: _EVENTS + 1])
        is_partial = len(latest) > _EVENTS or len(dict(latest)) > SHOWN
        troubled = events.filter(seq__in=outline.of_types(TROUBLE)[-500:])[:_EVENTS] if is_partial else []
        found = [*list(dict(latest).items())[:SHOWN], *list(dict(troubled).items())[:SHOWN]]
        earliest = min((seq for _, seq in found), default=outline.run.head_seq)
        return cls({step for step, _ in found}, earliest, is_partial)

    def steps(self, excerpt: Excerpt) -> list[Step]:
        calls = [step for step in excerpt.chosen(self.numbers) if step.kind is StepKind.TOOL]
        return [step for step in calls if step.effect != "read" and step.state is not StepState.PENDING]
