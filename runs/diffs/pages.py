"""Lays out a diff in pages of bounded size. Every character of every changed line is on one of them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from runs.diffs.files import FileDiff, Mark, Span, Stretch, files_in
from runs.journal.values import StoredPreview
from sayso.text import HIDDEN

PAGE_ROOM = 250_000
"""About the bytes of HTML for one page's lines, which is some 1,500 ordinary ones. Folded lines get as much again."""
CONTEXT_LINES = 3
_ROW, _HEADING, _GLYPH = 120, 600, 35
_LONGEST_ROW = 2000
"""Characters. A longer line goes on in further rows, so that it can go on on the next page."""
_MOST_READ = 8 * 2**20
"""Characters. A page takes no further file once it has compared this many."""

UNSEEN = re.compile(f"{HIDDEN.pattern}|[\xa0\u1680\u2000-\u200a\u202f\u205f\u2800\u3000\ufe0f]")
"""What a diff spells out. In code, a space that is not the usual one matters too."""


class Place(NamedTuple):
    """Where a page starts: a file, one of all the lines of its two sides, and a character of that, each from 0."""

    file: int = 0
    line: int = 0
    column: int = 0


class Row(NamedTuple):
    """A line, or one part of a long line."""

    place: Place
    stretch: Stretch
    offset: int
    """Which line of the stretch it is."""
    text: str
    """With its line ending, if it is the last part."""
    is_last: bool

    @property
    def mark(self) -> Mark:
        return self.stretch.mark

    @property
    def numbers(self) -> tuple[int | None, int | None]:
        """Its line's number before and after."""
        old, new = self.stretch.old.start + self.offset + 1, self.stretch.new.start + self.offset + 1
        return None if self.mark == "+" else old, None if self.mark == "-" else new

    @property
    def size(self) -> int:
        return _ROW + len(self.text) + _GLYPH * len(UNSEEN.findall(self.text))

    def changed_words(self, file: FileDiff) -> list[Span]:
        start, length = self.place.column, len(self.text)
        spans = file.changed_words(self.stretch, self.offset)
        return [(max(a - start, 0), min(b - start, length)) for a, b in spans if a < start + length and b > start]


class Fold(NamedTuple):
    """Unchanged lines, far from any change."""

    place: Place
    stretch: Stretch

    def rows(self, file: FileDiff) -> Iterator[Row]:
        return _rows(file, self.stretch, self.place, self.place)

    def plain_lines(self, file: FileDiff) -> tuple[list[str], int] | None:
        """Return its lines and the size of their rows, if each is one row with nothing to spell out."""
        lines = file.new[self.stretch.new.start : self.stretch.new.stop]
        text = "".join(lines)
        is_simple = is_plain(text) and max(map(len, lines)) <= _LONGEST_ROW
        return (lines, _ROW * len(lines) + len(text)) if is_simple else None


def is_plain(text: str) -> bool:
    """Check whether some lines all end in LF alone, and have nothing to spell out."""
    return text.endswith("\n") and "\r" not in text and not UNSEEN.search(text)


@dataclass
class FilePart:
    """As much of one file as is on a page."""

    file: FileDiff
    start: Place
    items: list[Row | Fold] = field(default_factory=list)


@dataclass
class DiffPage:
    files: Sequence[FileDiff]
    """All of the diff's, including those on other pages."""
    start: Place
    parts: list[FilePart] = field(default_factory=list)
    next: Place | None = None

    @property
    def is_whole(self) -> bool:
        return self.start == Place() and self.next is None


def page_of(files: Sequence[FileDiff], start: Place | None = None, *, unfolded: bool = False) -> DiffPage:
    """Return the page that begins at `start`. If it is `unfolded`, it has the lines of that one file only."""
    start = start or Place()
    page, room, read = DiffPage(files, start), PAGE_ROOM, 0
    for number in range(start.file, min(start.file + 1, len(files)) if unfolded else len(files)):
        file, first = files[number], max(start, Place(number))
        if room <= _HEADING or read > _MOST_READ:
            page.next = first
            break
        room -= _HEADING + len(file.path) + len(file.sides.note_before + file.sides.note_after)
        read += len(file.sides.before or "") + len(file.sides.after or "")
        page.parts.append(part := FilePart(file, first))
        for item in items_of(file, first, unfolded=unfolded):
            if room <= 0 and part.items and isinstance(item, Row):
                page.next = item.place
                return page
            room -= item.size if isinstance(item, Row) else 2 * _ROW
            part.items.append(item)
    return page


def is_too_long(preview: StoredPreview | None) -> bool:
    """Return whether a preview has a diff that one page cannot show."""
    if preview and preview.get("diff_left_out"):
        return True
    files = files_in(preview)
    return not _would_fit_unfolded(files) and not page_of(files).is_whole


def _would_fit_unfolded(files: Sequence[FileDiff]) -> bool:
    """Check whether a page has room for every line of both sides, in which case nothing need be compared to tell."""
    room = PAGE_ROOM - _HEADING
    for file in files:
        room -= _HEADING + len(file.path) + len(file.sides.note_before + file.sides.note_after)
        for text in (file.sides.before or "", file.sides.after or ""):
            room -= len(text) + _ROW * (1 + text.count("\n") + len(text) // _LONGEST_ROW)
            if room <= 0 or (room := room - _GLYPH * len(UNSEEN.findall(text))) <= 0:
                return False
    return True


def items_of(file: FileDiff, start: Place, *, unfolded: bool = False) -> Iterator[Row | Fold]:
    """Yield a file's rows and folds from `start` on."""
    line = 0
    for stretch, is_folded in _cut_at_folds(file):
        place, line = Place(start.file, line), line + len(stretch.lines)
        if line <= start.line:
            continue
        if is_folded and not unfolded:
            yield Fold(place, stretch)
        else:
            yield from _rows(file, stretch, place, start)


def _cut_at_folds(file: FileDiff) -> Iterator[tuple[Stretch, bool]]:
    for stretch in file.stretches():
        mark, old, new = stretch
        head = CONTEXT_LINES if old.start or new.start else 0
        end = len(old) - (CONTEXT_LINES if old.stop < len(file.old) or new.stop < len(file.new) else 0)
        if mark != " " or end - head < 2:
            yield stretch, False
        else:
            for part, is_folded in ((slice(head), False), (slice(head, end), True), (slice(end, None), False)):
                yield Stretch(mark, old[part], new[part]), is_folded


def _rows(file: FileDiff, stretch: Stretch, first: Place, start: Place) -> Iterator[Row]:
    """Yield the rows of a stretch that begins at `first`, without those before `start`."""
    lines = file.old if stretch.mark == "-" else file.new
    for index in range(max(0, start.line - first.line), len(stretch.lines)):
        text, line = lines[stretch.lines[index]], first.line + index
        column = start.column if line == start.line else 0
        while column < len(text):
            end = len(text) if len(text) - column <= _LONGEST_ROW + len("\r\n") else column + _LONGEST_ROW
            yield Row(Place(first.file, line, column), stretch, index, text[column:end], end == len(text))
            column = end
