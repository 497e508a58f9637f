"""Hides secrets in the two sides of a file's change, so that the diff of what is left still tells the truth."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from runs.redaction.patterns import MASK, TIMED_OUT, Regex


def masked_sides(before: str | None, after: str | None, patterns: Sequence[Regex]) -> list[str | None]:
    """Return both texts with every match hidden. Each is searched whole, since a match may span lines.

    A match keeps its line breaks, so lines keep their numbers. If the hidden values differ between the sides, each is
    numbered, or a line on which one secret replaces another would look unchanged.
    """
    sides = [_split(text or "", patterns) for text in (before, after)]
    old, new = (pieces[1::2] for pieces in sides)
    numbers = {value: number for number, value in enumerate(dict.fromkeys(old + new), 1)}
    is_numbered = bool(old and new) and old != new and len(numbers) > 1
    for pieces in sides:
        pieces[1::2] = [_stand_in(each, f"{MASK}({numbers[each]})" if is_numbered else MASK) for each in pieces[1::2]]
    return [None if text is None else "".join(pieces) for text, pieces in zip((before, after), sides, strict=True)]


def _split(text: str, patterns: Sequence[Regex]) -> list[str]:
    """Cut a text into pieces that are in turn shown and hidden. Matches that overlap are hidden as one."""
    spans, notice = list[tuple[int, int]](), ""
    for pattern in patterns:
        searched = 0
        try:
            for start, searched in pattern.spans(text):
                spans.append((start, searched))
        except TimeoutError:  # What has not been searched may hold a match.
            spans.append((searched, len(text)))
            notice = TIMED_OUT
    cuts = [0, *_edges(spans), len(text)]
    pieces = [text[start:end] for start, end in pairwise(cuts)]
    return [*pieces[:-1], pieces[-1] + notice]


def _edges(spans: list[tuple[int, int]]) -> Iterator[int]:
    first = last = 0
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if start >= last:
            yield from (first, last) if last else ()
            first = start
        last = max(last, end)
    yield from (first, last) if last else ()


def _stand_in(hidden: str, mask: str) -> str:
    *lines, last = hidden.split("\n")
    return "".join(mask + ("\r\n" if line.endswith("\r") else "\n") for line in lines) + (mask if last else "")
