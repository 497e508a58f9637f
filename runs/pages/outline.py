"""Where things stand in a journal, found from its clear columns, so that a page decrypts only what it shows."""

from collections import defaultdict
from collections.abc import Iterable

from django.db.models import Q

from runs.journal import Type
from runs.models import Event, PublishedTool, Run
from runs.states import State

TROUBLE = (
    Type.MODEL_FAILED, Type.RETRYING, Type.UNKNOWN, Type.LATE, Type.FELL_BACK, Type.CALL_FAILED, Type.REFUSED,
    Type.PAUSED, Type.FAILED,
)  # fmt: skip
_LETTING_GO = (Type.PARKED, Type.RELEASED, Type.COMPLETED, Type.FAILED)
_NOTED = {*TROUBLE, *_LETTING_GO, Type.CLAIMED, Type.RESUMED, Type.CANCELLED, Type.REPLIED, Type.OPENED, Type.CLOSED}


class Outline:
    """One pass over the events that are not a call's ordinary start or end. Every list is in the journal's order."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.events = Event.objects.filter(run=run, seq__lte=run.head_seq).order_by("seq")
        self.places: dict[str, list[int]] = defaultdict(list)
        """The numbers of the noted events, by type."""
        self.turns: list[int] = []
        """The steps at which a model replied."""
        self.recoveries: list[int] = []
        self.asks: dict[str, int] = {}
        """The event that opened each pending approval."""
        is_held = False
        noted = self.events.filter(Q(type__in=_NOTED) | Q(type="step.copied", tool=""))
        for seq, type, step, approval in noted.values_list("seq", "type", "step", "approval"):
            self.places[type].append(seq)
            if type in (Type.REPLIED, "step.copied") and step:
                self.turns.append(step)
            elif type == Type.OPENED:
                self.asks[approval] = seq
            elif type == Type.CLOSED:
                self.asks.pop(approval, None)
            elif type == Type.CLAIMED:  # A worker takes a run that nobody let go of only if its holder was lost.
                self.recoveries += [seq] * is_held
                is_held = True
            elif type in _LETTING_GO:
                is_held = False

    def of_types(self, types: Iterable[Type]) -> list[int]:
        return sorted(seq for type in types for seq in self.places[type])

    @property
    def trouble(self) -> list[int]:
        """Failures, retries, refusals, pauses, lost workers, and the ends of children that did not complete."""
        stopped = self.run.children.filter(state__in=(State.FAILED, State.CANCELLED))
        steps = [step_in_parent(lineage) for lineage in stopped.values_list("lineage", flat=True)]
        endings = self.events.filter(type="child.ended", step__in=steps).values_list("seq", flat=True)
        return sorted([*self.of_types(TROUBLE), *self.recoveries, *endings])


def about_writes() -> Q:
    """The events of every call that may be a write. Its effect is encrypted, so known reads are told by their name."""
    reads = PublishedTool.objects.filter(effect="read").values("name")
    return Q(type=Type.INTENDED) | (Q(tool__gt="") & ~Q(tool__in=reads))


def step_in_parent(lineage: str) -> int:
    return int(lineage.rpartition("-")[2])
