"""What a run really did, for its page to set beside what its model says."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Q

from runs.journal import Type
from runs.models import Event, PublishedTool, Run
from runs.selectors.excerpts import TROUBLE, Excerpt, Outline
from runs.states import StepKind, StepState
from runs.steps import Step
from sayso.builtin_tools import ASK_PERSON, NOTE, PLAN, READ_RESULT, WAIT_FOR_SIGNAL
from sayso.tools import NOT_WRITES

SHOWN = 10
_EVENTS = 60


def about_writes() -> Q:
    """Return a filter for the events of every call that may be a write.

    Its effect is encrypted, so known reads are told by their name.
    """
    reads = dict(PublishedTool.objects.filter(effect__in=NOT_WRITES).values_list("name", "read_since"))
    always = [name for name, since in reads.items() if since is None]
    harmless = Q(tool__in=["", PLAN, NOTE, READ_RESULT, ASK_PERSON, WAIT_FOR_SIGNAL, *always])
    for since in set(filter(None, reads.values())):
        harmless |= Q(tool__in=[name for name in reads if reads[name] == since], at__gt=since)
    return Q(type=Type.INTENDED) | ~(harmless | Q(type__in=(Type.CHILD_STARTED, Type.CHILD_ENDED)))


@dataclass(frozen=True)
class Writes:
    """A run's latest writes, and the latest that went wrong."""

    numbers: set[int | None]
    """The steps to fold."""
    is_partial: bool

    @classmethod
    def find(cls, outline: Outline, most: int = SHOWN) -> "Writes":
        events = outline.events.filter(about_writes()).reverse().values_list("step", flat=True)
        latest = list(events[: _EVENTS + 1])
        is_partial = len(latest) > _EVENTS or len(set(latest)) > most
        troubled = events.filter(seq__in=outline.of_types(TROUBLE)[-500:])[:_EVENTS] if is_partial else []
        return cls({*list(dict.fromkeys(latest))[:most], *list(dict.fromkeys(troubled))[:most]}, is_partial)

    def steps(self, excerpt: Excerpt) -> list[Step]:
        calls = [step for step in excerpt.chosen(self.numbers) if step.kind is StepKind.TOOL and not step.child]
        return [step for step in calls if step.effect not in NOT_WRITES and step.state is not StepState.PENDING]


def descendant_writes(run: Run, reached: Q) -> list[dict[str, Any]]:
    """Count, for each tool, how the writes of the runs below this one that are `reached` have ended."""
    ends = {
        "done": Q(type=Type.SUCCEEDED, actor=""),
        "by_hand": Q(type=Type.SUCCEEDED, actor__gt=""),
        "failed": Q(type=Type.CALL_FAILED),
        "refused": Q(type=Type.REFUSED),
    }
    endings = Event.objects.filter(
        type__in=(Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED), run__in=run.descendants.filter(reached)
    )
    counts = {name: Count("seq", filter=end) for name, end in ends.items()}
    return [dict(row) for row in endings.filter(about_writes()).values("tool").annotate(**counts).order_by("tool")]
