"""The fold of a few steps of a run, however long it is."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from runs.hiding.masking import Mask
from runs.history import History
from runs.journal import Journal, Record, Type
from runs.reading.outline import Outline
from runs.states import StepKind, StepState
from runs.steps import Step

_SLACK = 200
BLANK = Step(0, StepKind.SLEEP, 0, StepState.DONE)


class Sparse(History):
    """A fold over only some steps' events. `BLANK` keeps the places of the other steps."""

    def apply(self, record: Record) -> None:
        self.steps += [BLANK] * ((record.step or 0) - 1 - len(self.steps))
        super().apply(record)


class Excerpt(Sparse):
    """A history that is right about the chosen steps and the budget."""

    def __init__(
        self,
        outline: Outline,
        mask: Mask,
        numbers: Iterable[int | None],
        near: int = 0,
        read: Callable[..., list[Record]] | None = None,
    ) -> None:
        """`near` is an event that comes little later than the first of those steps began, if one is known.

        `read` gives the masked events that match its keywords, for a caller that does not need them whole.
        """
        chosen, journal = {number for number in numbers if number}, Journal(outline.run)
        read = read or (lambda **where: list(map(mask.record, journal.select(**where))))
        # What a model asked of a tool is in its reply, not in the call's own events.
        turns = {outline.turns[at - 1] for number in chosen if (at := bisect_right(outline.turns, number))}
        where: dict[str, Any] = {"step__in": chosen | turns, "seq__lte": outline.run.head_seq}
        found = read(**where, seq__gt=near - _SLACK)
        if near > _SLACK and not (turns or chosen) <= {record.step for record in found if _begins_its_step(record)}:
            found = read(**where)
        self.records = found
        # Without their step, since a resumption may name one that is not chosen.
        framing = journal.select(seq__in=[1, *outline.of_types([Type.RESUMED, Type.CANCELLED])])
        by_seq = {record.seq: replace(mask.record(record), step=None) for record in framing}
        by_seq |= {record.seq: record for record in self.records}
        super().__init__(by_seq[seq] for seq in sorted(by_seq))

    def chosen(self, numbers: Iterable[int | None]) -> list[Step]:
        return [self.steps[number - 1] for number in sorted({number for number in numbers if number})]


def read_steps(outline: Outline, mask: Mask, after: int, count: int) -> list[Step]:
    numbers = range(after + 1, min(after + count, outline.run.steps) + 1)
    return Excerpt(outline, mask, numbers).chosen(numbers) if numbers else []


def _begins_its_step(record: Record) -> bool:
    return "asked" in record.data or record.type in (Type.REPLIED, Type.SLEPT)
