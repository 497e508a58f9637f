"""Where things stand in a journal, found from its clear columns, so that a page decrypts only what it shows."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from django.db.models import Exists, OuterRef, Q

from runs.journal import Type
from runs.journal.events import COPIED
from runs.models import Event, PublishedTool, Run
from runs.models.journal import NOT_ROUTINE
from runs.states import Flag, State
from sayso import memory, questions

TROUBLE = (
    Type.MODEL_FAILED, Type.RETRYING, Type.UNKNOWN, Type.LATE, Type.FELL_BACK, Type.CALL_FAILED, Type.REFUSED,
    Type.PAUSED, Type.FAILED,
)  # fmt: skip
_LETTING_GO = (Type.PARKED, Type.RELEASED, Type.COMPLETED, Type.FAILED)
_NOTED = {*TROUBLE, *_LETTING_GO, Type.CLAIMED, Type.RESUMED, Type.CANCELLED, Type.REPLIED, Type.OPENED, Type.CLOSED}
_COPIED_MODEL_CALL = Q(type=COPIED, tool="", duration_ms__isnull=False)
_BAD_FLAGS = (Flag.WRITE_FAILED, Flag.WRITE_REJECTED, Flag.UNVERIFIED)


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
        noted = self.events.filter(NOT_ROUTINE, Q(type__in=_NOTED) | _COPIED_MODEL_CALL)
        for seq, type, step, approval in noted.values_list("seq", "type", "step", "approval"):
            self.places[type].append(seq)
            if type in (Type.REPLIED, COPIED) and step:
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

    @cached_property
    def trouble(self) -> list[int]:
        """Failures, retries, refusals, pauses, lost workers, and the ends of children that failed or are flagged."""
        flagged = Q(*(Q(flags__contains=flag.value) for flag in _BAD_FLAGS), _connector=Q.OR)
        troubled = self.run.children.filter(flagged | Q(state__in=(State.FAILED, State.CANCELLED)))
        steps = [child.parent_step for child in troubled.only("lineage", "parent")]
        endings = self.events.filter(type=Type.CHILD_ENDED, step__in=steps).values_list("seq", flat=True)
        return sorted([*self.of_types(TROUBLE), *self.recoveries, *endings])


def about_writes() -> Q:
    """The events of every call that may be a write. Its effect is encrypted, so known reads are told by their name."""
    reads = PublishedTool.objects.filter(effect="read")
    harmless = Q(tool__in=reads.filter(read_since=None).values("name"))
    harmless |= Q(tool__in=("", memory.PLAN, memory.NOTE, memory.READ_RESULT, questions.NAME))
    harmless |= Q(Exists(reads.filter(name=OuterRef("tool"), read_since__lt=OuterRef("at"))))
    return Q(type=Type.INTENDED) | ~(harmless | Q(type__in=(Type.CHILD_STARTED, Type.CHILD_ENDED)))
