"""Describes a sequence as pieces of an earlier one, so that an outside agent's messages are stored only once.

A `thread.said` holds its conversation as pieces of an earlier conversation, and a long message that has changed as
pieces of an earlier text. The journal puts such a message together again as it reads it. So whatever shows, masks or
exports one has it whole, which a secret that spans lines needs.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

from runs.journal import events
from runs.journal.records import SaidRecord
from runs.journal.values import Message, Piece

T = TypeVar("T", bound=Hashable)
_LONG_LINE = 400
_SHORTEST_COPY = 12
# No address or number is cut in two, since those are looked for in the changed parts alone.
_CLAUSE = re.compile(r'.*?(?:[.,;] |",)|.+', re.DOTALL)


def pieces_of(new: list[T], base: list[T], *, may_start: Callable[[T], bool] | None = None) -> list[Piece]:
    """Return `new` as pieces of `base` and of its own, in one pass.

    Pieces of `base` come in their order there. With `may_start`, they come in any order and begin with such an item.
    """
    places = defaultdict[T, list[int]](list)
    for at, item in enumerate(base):
        places[item].append(at)
    pieces: list[Piece] = []
    end = 0
    for at, item in enumerate(new):
        last = pieces[-1] if pieces else None
        if isinstance(last, list) and end < len(base) and base[end] == item:
            last[1] = end = end + 1
            continue
        found = places.get(item, []) if may_start is None or may_start(item) else []
        start = _first_from(found, end)
        if may_start and found and start is None:
            start = found[0]
        # An item that merely recurs further on must not pass over what comes next.
        if not may_start and start is not None and at + 1 < len(new) and base[start + 1 : start + 2] != [new[at + 1]]:
            following = _first_from(places.get(new[at + 1], []), end)
            start = None if following is not None and following < start else start
        if start is not None:
            pieces.append([start, end := start + 1])
        elif isinstance(last, int):
            pieces[-1] = last + 1
        else:
            pieces.append(1)
    return pieces


def _first_from(places: list[int], least: int) -> int | None:
    return places[index] if (index := bisect_left(places, least)) < len(places) else None


def spliced(pieces: Sequence[Piece], base: Sequence[T], own: Sequence[T]) -> Iterator[Sequence[T]]:
    """Yield what each piece stands for."""
    used = 0
    for piece in pieces:
        yield own[used : (used := used + piece)] if isinstance(piece, int) else base[piece[0] : piece[1]]


def own_parts(pieces: Sequence[Piece], whole: Sequence[T]) -> Iterator[Sequence[T]]:
    """Yield the parts of a whole sequence that its pieces do not take from their base."""
    at = 0
    for piece in pieces:
        if isinstance(piece, int):
            yield whole[at : at + piece]
        at += piece if isinstance(piece, int) else piece[1] - piece[0]


def text_pieces(new: str, base: str) -> list[Piece]:
    """Return a text as pieces of another, counted in characters. They are whole lines, or clauses of a long line."""
    parts, base_parts = _parts(new), _parts(base)
    starts, base_starts = ([0, *accumulate(map(len, each))] for each in (parts, base_parts))
    pieces, at = list[Piece](), 0
    for piece in pieces_of(parts, base_parts, may_start=lambda part: len(part) >= _SHORTEST_COPY):
        count = piece if isinstance(piece, int) else piece[1] - piece[0]
        pieces.append(starts[at + count] - starts[at] if isinstance(piece, int) else [base_starts[n] for n in piece])
        at += count
    return pieces


def _parts(text: str) -> list[str]:
    lines = text.splitlines(keepends=True)
    return [part for line in lines for part in (_CLAUSE.findall(line) if len(line) > _LONG_LINE else [line])]


def joined(pieces: Sequence[Piece], base: str, own: str) -> str:
    """Return the text that `text_pieces` described."""
    return "".join(map(str, spliced(pieces, base, own)))


def changed_text(pieces: Sequence[Piece], text: str) -> str:
    """Return the new parts of a changed message, or all of a text that the pieces do not fit, such as a masked one."""
    length = sum(piece if isinstance(piece, int) else piece[1] - piece[0] for piece in pieces)
    return "".join(map(str, own_parts(pieces, text))) if len(text) == length else text


def make_whole(said: events.Said, stored_in: Callable[[int], list[Message]]) -> None:
    """Put an event's changed messages together, in place. `stored_in` gives the messages of an earlier event."""
    for edit in said["edits"]:
        message, (seq, index) = said["messages"][edit["at"]], edit["of"]
        message["content"] = joined(edit["pieces"], stored_in(seq)[index]["content"], message["content"])


def as_stored(record: SaidRecord) -> SaidRecord:
    """Return an event with only the new parts of its changed messages. A run has read the rest before."""
    if "edits" not in record.data:
        return record
    messages = [each.copy() for each in record.data["messages"]]
    for edit in record.data["edits"]:
        messages[edit["at"]]["content"] = changed_text(edit["pieces"], messages[edit["at"]]["content"])
    return replace(record, data={**record.data, "messages": messages})
