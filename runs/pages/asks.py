"""The approvals that runs are waiting for, as their journals have them."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Count, Min, Q, QuerySet

from runs.hiding.masking import Mask, leaves
from runs.journal import Record, Type, read_records
from runs.models import Event, Run
from runs.models.journal import NOT_ROUTINE
from runs.states import State

Place = tuple[str, int]


@dataclass(frozen=True)
class Ask:
    run: Run
    opened: Record

    @property
    def summary(self) -> str:
        data = self.opened.data
        if data["kind"] == "question":
            return str(data["args"]["question"])
        return (data["preview"] or {}).get("summary") or f"{self.opened.tool} ({', '.join(leaves(data['args']))})"


def pending_in(runs: QuerySet[Run]) -> list[Place]:
    """The run and the event that opened each, the oldest run first. Nothing is decrypted."""
    unfinished = runs.exclude(state=State.COMPLETED)
    events = Event.objects.filter(NOT_ROUTINE, run__in=unfinished, type__in=(Type.OPENED, Type.CLOSED))
    each = events.values("run", "approval").annotate(opened=Min("seq"), closed=Count("seq", filter=Q(type=Type.CLOSED)))
    return sorted(each.filter(closed=0).values_list("run", "opened"))


def asks(places: Sequence[Place], mask: Mask) -> list[Ask]:
    """Of runs in one conversation, whose mask it is."""
    runs = Run.objects.in_bulk({run_id for run_id, _ in places})
    records = read_records((runs[run_id], seq) for run_id, seq in places)
    return [Ask(runs[place[0]], mask.record(records[place])) for place in places]
