"""What a run really did, to set beside what its model says: the latest writes, and the latest that went wrong."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Q

from runs.journal import Type
from runs.models import Event, Run
from runs.reading.excerpts import Excerpt
from runs.reading.outline import TROUBLE, Outline, about_writes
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
    def find(cls, outline: Outline, most: int = SHOWN) -> "Writes":
        events = outline.events.filter(about_writes()).reverse().values_list("step", "seq")
        latest = list(events[: _EVENTS + 1])
        is_partial = len(latest) > _EVENTS or len(dict(latest)) > most
        troubled = events.filter(seq__in=outline.of_types(TROUBLE)[-500:])[:_EVENTS] if is_partial else []
        found = [*list(dict(latest).items())[:most], *list(dict(troubled).items())[:most]]
        earliest = min((seq for _, seq in found), default=outline.run.head_seq)
        return cls({step for step, _ in found}, earliest, is_partial)

    def steps(self, excerpt: Excerpt) -> list[Step]:
        calls = [step for step in excerpt.chosen(self.numbers) if step.kind is StepKind.TOOL and not step.child]
        return [step for step in calls if step.effect != "read" and step.state is not StepState.PENDING]


def of_descendants(run: Run) -> list[dict[str, Any]]:
    """For each tool, how the writes of all the runs below this one have ended."""
    ends = {
        "done": Q(type=Type.SUCCEEDED, actor=""),
        "by_hand": Q(type=Type.SUCCEEDED, actor__gt=""),
        "failed": Q(type=Type.CALL_FAILED),
        "refused": Q(type=Type.REFUSED),
    }
    endings = Event.objects.filter(type__in=(Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED), run__in=run.descendants)
    counts = {name: Count("seq", filter=end) for name, end in ends.items()}
    return [dict(row) for row in endings.filter(about_writes()).values("tool").annotate(**counts).order_by("tool")]
