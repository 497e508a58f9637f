"""One file's change: its lines, the stretches of them that differ, and the words that differ within those."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate
from typing import Literal, NamedTuple

from runs.diffs.alignment import Block, differing_blocks
from runs.journal.values import StoredPreview

_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # Not `splitlines`, which also breaks where no compiler or editor would.
_WORD = re.compile(r"\w+|[ \t]+|.", re.DOTALL)
_SMALL_BLOCK = 4000
"""Characters. In a block up to this size, words are followed from one line to another."""

Mark = Literal[" ", "-", "+"]
Span = tuple[int, int]


class Sides(NamedTuple):
    """A file before and after. The notes say what its text cannot, such as that it is executable."""

    before: str | None
    after: str | None
    note_before: str = ""
    note_after: str = ""


class Stretch(NamedTuple):
    """Consecutive lines with one mark. `old` and `new` are its block's, so each side of a change knows the other."""

    mark: Mark
    old: range
    new: range

    @property
    def lines(self) -> range:
        return self.old if self.mark == "-" else self.new


@dataclass
class FileDiff:
    """Nothing is read or compared until it is asked for, since a page may show few of many files."""

    path: str
    read: Callable[[], Sides]

    @cached_property
    def sides(self) -> Sides:
        return self.read()

    @cached_property
    def old(self) -> list[str]:
        return _LINE.findall(self.sides.before or "")

    @cached_property
    def new(self) -> list[str]:
        return _LINE.findall(self.sides.after or "")

    @cached_property
    def blocks(self) -> list[Block]:
        return differing_blocks(self.old, self.new)

    @property
    def removed(self) -> int:
        return sum(len(gone) for gone, _ in self.blocks)

    @property
    def added(self) -> int:
        return sum(len(come) for _, come in self.blocks)

    @property
    def kind(self) -> str:
        before, after, note_before, note_after = self.sides
        if before == after and note_before == note_after:
            return "unchanged"
        return "added" if before is None else "removed" if after is None else "changed"

    @cached_property
    def is_all_crlf(self) -> bool:
        """Whether every line on both sides ends in CR LF. That is then said once, and otherwise on each such line."""
        text = (self.sides.before or "") + " " + (self.sides.after or "")
        return 0 < text.count("\r\n") == text.count("\n")

    def stretches(self) -> Iterator[Stretch]:
        """Yield every line of both sides, in the order in which they are shown."""
        a = b = 0
        for gone, come in [*self.blocks, (range(len(self.old), len(self.old)), range(len(self.new), len(self.new)))]:
            same = Stretch(" ", range(a, gone.start), range(b, come.start))
            yield from (each for each in (same, Stretch("-", gone, come), Stretch("+", gone, come)) if each.lines)
            a, b = gone.stop, come.stop

    def changed_words(self, stretch: Stretch, index: int) -> list[Span]:
        """Return where a line of a stretch differs from the other side. Nowhere, if too little of it is the same."""
        gone, come = stretch.old, stretch.new
        if stretch.mark == " " or not gone or not come:
            return []
        if not self._is_small(gone, come):
            if len(gone) != len(come):
                return []
            gone, come, index = gone[index : index + 1], come[index : index + 1], 0
        if (gone, come) not in self._words:
            self._words[gone, come] = _changed_words(self.old[gone.start : gone.stop], self.new[come.start : come.stop])
        return self._words[gone, come][stretch.mark == "+"][index]

    def _is_small(self, gone: range, come: range) -> bool:
        if len(gone) + len(come) > 100:
            return False
        return sum(len(self.old[n]) for n in gone) + sum(len(self.new[n]) for n in come) <= _SMALL_BLOCK

    @cached_property
    def _words(self) -> dict[Block, tuple[list[list[Span]], list[list[Span]]]]:
        return {}


def files_in(preview: StoredPreview | None) -> list[FileDiff]:
    """Return the files of a preview's diff, which should already be masked."""
    notes = (preview or {}).get("diff_notes", {})
    return [
        FileDiff(path, partial(Sides, pair[0], pair[1], *notes.get(path, ())))
        for path, pair in (preview or {}).get("diff", {}).items()
    ]


def _changed_words(old: list[str], new: list[str]) -> tuple[list[list[Span]], list[list[Span]]]:
    """Return the spans that differ in each old line, and in each new one."""
    before, after = ([_WORD.findall(line) for line in lines] for lines in (old, new))
    blocks = differing_blocks([word for line in before for word in line], [word for line in after for word in line])
    gone, come = ({n for block in blocks for n in block[side]} for side in (0, 1))
    return _spans(before, gone), _spans(after, come)


def _spans(lines: list[list[str]], changed: set[int]) -> list[list[Span]]:
    found = []
    for words, first in zip(lines, accumulate(map(len, lines), initial=0), strict=False):
        spans, at, kept, lost = list[Span](), 0, 0, 0
        for n, word in enumerate(words, first):
            if n in changed:  # One space between two changed words is marked with them.
                joins = spans and (spans[-1][1] == at or (spans[-1][1] == at - 1 and words[n - first - 1] == " "))
                spans.append((spans.pop()[0] if joins else at, at + len(word)))
                lost += len(word.strip())
            else:
                kept += len(word.strip())
            at += len(word)
        found.append(spans if kept * 3 >= lost else [])
    return found
