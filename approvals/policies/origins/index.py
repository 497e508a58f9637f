"""The texts that a value can have come from, held in blocks so that a search passes over most of a long run at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from enum import StrEnum
from itertools import takewhile
from operator import is_
from typing import Protocol

from approvals.policies.origins.comparing import Passage, Sieve, Wanted
from runs.journal import Record

BLOCK = 64


class Role(StrEnum):
    """What a text can say about a value that it has."""

    REQUEST = "request"
    CONTEXT = "context"
    PERSON = "person"  # An answer to a question, or what an approver typed in an edit.
    NOTE = "note"  # An operator's, or an approver's reason for refusing a call. It may well quote what it warns of.
    RESULT = "result"
    SIGNAL = "signal"  # From the requester or an operator. Anyone else's is untrusted.
    UNTRUSTED = "untrusted"
    HEARSAY = "hearsay"  # It was read, and vouches for nothing: an error, a child's answer, an outside agent's message.
    HANDED = "handed"  # The agent gave it to a tool, which may have stored it.


@dataclass(frozen=True, slots=True)
class Source:
    role: Role
    run_id: str
    record: Record
    passage: Passage
    prompt: Passage | None = None
    """What the agent put to the tool or the person that gave it."""
    has_workspace: bool = False
    """Its run had a workspace by then."""
    beside: int = 0
    """For the end of a read: the first step of its reply or batch, whose reads may end in any order."""


class Block(Protocol):
    """Consecutive sources, and what can be said of all of them together. Each method is as that of a `Sieve`."""

    count: int
    roles: set[Role]
    has_workspace: bool

    @property
    def sources(self) -> Sequence[Source]: ...
    def may_hold(self, wanted: Wanted, roles: Set[Role]) -> bool: ...
    def may_resemble(self, wanted: Wanted, roles: Set[Role]) -> bool: ...
    def may_have_given(self, wanted: Wanted) -> bool: ...


class _ReadBlock:
    """A block of sources that are in memory."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources, self.count = sources, len(sources)
        self.roles = {each.role for each in sources}
        self.has_workspace = any(each.has_workspace for each in sources)
        self._read = Sieve([each.passage for each in sources if each.role is not Role.HANDED])
        self._handed = Sieve([each.passage for each in sources if each.role is Role.HANDED])

    def may_hold(self, wanted: Wanted, roles: Set[Role]) -> bool:
        return self._read.may_hold(wanted)

    def may_resemble(self, wanted: Wanted, roles: Set[Role]) -> bool:
        return self._read.may_resemble(wanted)

    def may_have_given(self, wanted: Wanted) -> bool:
        return self._handed.may_have_given(wanted)


class SourceList:
    """Sources, oldest first. More may be added to the end of `sources`, and a full block is made once."""

    def __init__(self, sources: Iterable[Source] = ()) -> None:
        self.sources = list(sources)
        self._full: list[Block] = []

    def revise(self, sources: list[Source]) -> None:
        """Take another list in place of this one, and keep the blocks with which both begin."""
        same = sum(takewhile(bool, map(is_, self.sources, sources)))
        self.sources, self._full = sources, self._full[: same // BLOCK]

    def blocks(self, count: int) -> list[Block]:
        """Return the first `count` sources."""
        full, rest = divmod(count, BLOCK)
        for start in range(len(self._full) * BLOCK, full * BLOCK, BLOCK):
            self._full.append(_ReadBlock(self.sources[start : start + BLOCK]))
        return [*self._full[:full], _ReadBlock(self.sources[count - rest : count])]


class Sources:
    """All that can have led to one step, oldest first. Each source is known by its position."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.count = 0
        self._blocks: list[tuple[int, Block]] = []
        for block in blocks:
            self._blocks.append((self.count, block))
            self.count += block.count

    def find(
        self,
        roles: Set[Role],
        may_have: Callable[[Block], bool],
        has: Callable[[Source], bool],
        within: range | None = None,
        *,
        latest_first: bool = False,
    ) -> Iterator[tuple[int, Source]]:
        """Yield the positions and sources with one of these roles that pass `has`, in blocks that pass `may_have`."""
        start, end = (0, self.count) if within is None else (within.start, within.stop)
        for first, block in reversed(self._blocks) if latest_first else self._blocks:
            if first < end and first + block.count > start and not roles.isdisjoint(block.roles) and may_have(block):
                positions = range(max(start, first), min(end, first + block.count))
                for at in reversed(positions) if latest_first else positions:
                    if (source := block.sources[at - first]).role in roles and has(source):
                        yield at, source
