"""Stores what can be said of a conversation's older turns as blocks, so that a search reads only those that may matter.

A stored block can only rule its turns out. Whatever a search finds, it finds in their journals.
"""

from collections.abc import Callable, Set
from datetime import datetime
from functools import cached_property

from typing_extensions import TypedDict

from approvals.policies.origins.comparing import StoredSieve, Wanted
from approvals.policies.origins.index import Role, Source
from runs.conversations import histories_of
from runs.history import History
from runs.journal import Journal
from runs.models import Run
from runs.recaps import Recap

TURNS_A_BLOCK = 6

SourcesOf = Callable[[Run, History], list[Source]]


class _Stored(TypedDict):
    turns: dict[str, int]
    """Its turns in their order, each with the number of events that it had."""
    count: int
    has_workspace: bool
    latest: float
    sieves: dict[str, list[str]]
    """By role."""


class StoredBlock:
    """The sources of a few consecutive turns, which are read only when they are asked for."""

    def __init__(self, stored: _Stored, sources_of: SourcesOf) -> None:
        self._stored, self._sources_of = stored, sources_of
        self.count, self.has_workspace = stored["count"], stored["has_workspace"]
        self._sieves = {Role(role): StoredSieve(*sieve) for role, sieve in stored["sieves"].items()}
        self.roles = set(self._sieves)

    def has_any_after(self, moment: datetime) -> bool:
        return self._stored["latest"] > moment.timestamp()

    def may_hold(self, wanted: Wanted, roles: Set[Role]) -> bool:
        return any(self._sieves[role].may_hold(wanted) for role in self.roles & roles)

    def may_resemble(self, wanted: Wanted, roles: Set[Role]) -> bool:
        return any(self._sieves[role].may_resemble(wanted) for role in self.roles & roles)

    def may_have_given(self, wanted: Wanted) -> bool:
        return Role.HANDED in self.roles and self._sieves[Role.HANDED].may_have_given(wanted)

    @cached_property
    def sources(self) -> list[Source]:
        heads, found = self._stored["turns"], []
        turns = [*map(Run.objects.in_bulk(heads).__getitem__, heads)]
        for turn, history in zip(turns, histories_of(turns), strict=True):
            if turn.head_seq != heads[turn.id]:  # It has gained an event since the recap was checked.
                history = History(Journal(turn).read()[: heads[turn.id]])
            found += self._sources_of(turn, history)
        return found


def earlier_sources(run: Run, sources_of: SourcesOf) -> tuple[list[StoredBlock], list[Source]]:
    """Return the sources in the turns before a run: blocks for the older ones, and then those of the latest few."""
    recap = Recap(run, "origins")
    stored: list[_Stored] = recap.data or []
    read = [(turn, sources_of(turn, its)) for turn, its in zip(recap.later, histories_of(recap.later), strict=True)]
    if full := len(read) // TURNS_A_BLOCK * TURNS_A_BLOCK:
        new = [_block_of(read[at : at + TURNS_A_BLOCK]) for at in range(0, full, TURNS_A_BLOCK)]
        recap.advance(full, [*stored, *new])
    return [StoredBlock(each, sources_of) for each in stored], [source for _, own in read for source in own]


def _block_of(turns: list[tuple[Run, list[Source]]]) -> _Stored:
    sources = [source for _, own in turns for source in own]
    passages = {role: [each.passage for each in sources if each.role is role] for role in Role}
    return {
        "turns": {turn.id: turn.head_seq for turn, _ in turns},
        "count": len(sources),
        "has_workspace": any(each.has_workspace for each in sources),
        "latest": max(each.record.at for each in sources).timestamp(),
        "sieves": {
            role.value: StoredSieve.of_handed(own) if role is Role.HANDED else StoredSieve.of_read(own)
            for role, own in passages.items()
            if own
        },
    }
