"""Groups a page of the queue by what is alike. What all of a group's rows share is said once, in its heading."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import groupby
from typing import TypeVar

from approvals.models import Approval, Kind
from approvals.queue.reading import Dossier
from runs import clock

_T = TypeVar("_T")
_SAME_DEADLINE = 0.05
"""Deadlines count as one if they lie this close together, as a share of the time that is left."""


@dataclass(frozen=True)
class Row:
    dossier: Dossier
    warnings: list[str]
    """Their labels."""
    is_tickable: bool

    @property
    def approval(self) -> Approval:
        return self.dossier.approval

    @property
    def likeness(self) -> tuple[str, str, str]:
        return self.approval.kind, self.approval.tool, self.approval.run.agent

    @property
    def requester(self) -> str:
        return requester.username if (requester := self.approval.run.requester) else "the command line"

    @property
    def undoing(self) -> str:
        """Whether the action can be undone, in words. Empty unless it is an action that waits."""
        if self.approval.kind != Kind.ACTION or not self.approval.pending:
            return ""
        if self.dossier.shown["effect"] == "read":
            return "Changes nothing"
        return "Can be undone" if self.dossier.shown["reversible"] else "Cannot be undone"


@dataclass
class Group:
    """Approvals of one kind, tool and agent. Each property is what they all have, or empty if they differ."""

    kind: str
    tool: str
    agent: str
    rows: list[Row] = field(default_factory=list)

    @cached_property
    def requester(self) -> str | None:
        return self._shared(lambda row: row.requester)

    @cached_property
    def undoing(self) -> str | None:
        return self._shared(lambda row: row.undoing)

    @cached_property
    def warnings(self) -> list[str]:
        first, *others = self.rows
        return [
            label
            for label in first.warnings
            if others and first.approval.pending and all(label in row.warnings for row in others)
        ]

    @cached_property
    def expires_at(self) -> datetime | None:
        """The first deadline, if the others follow it closely."""
        deadlines = [row.approval.expires_at for row in self.rows if row.approval.expires_at and row.approval.pending]
        if len(deadlines) < 2:
            return None
        first, last = min(deadlines), max(deadlines)
        return first if last - first <= abs(first - clock.now()) * _SAME_DEADLINE else None

    @property
    def ticks(self) -> int:
        return sum(row.is_tickable for row in self.rows)

    def _shared(self, trait: Callable[[Row], _T]) -> _T | None:
        first, *others = map(trait, self.rows)
        return first if all(each == first for each in others) else None


def grouped(rows: Iterable[Row]) -> list[Group]:
    """Rows keep their order within a group, and each group stands where its first row did."""
    groups: dict[tuple[str, str, str], Group] = {}
    for row in rows:
        groups.setdefault(row.likeness, Group(*row.likeness)).rows.append(row)
    return list(groups.values())


def grouped_in_order(rows: Iterable[Row]) -> list[Group]:
    """For a history, in which only neighbours may be grouped."""
    return [group for _, alike in groupby(rows, lambda row: row.likeness) for group in grouped(alike)]
