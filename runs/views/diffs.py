"""Lines up a text or a list with its edited form, to show what changed and to keep what did not."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

from django.utils.text import normalize_newlines

_MOST_COMPARED = 250_000
"""Pairs of items. `difflib` is quadratic at worst, so past this only items that occur once are used to line up."""

Block = tuple[range, range]
"""The positions of a stretch in the old sequence, and of what stands in its place in the new."""


def with_line_endings(typed: str, original: str) -> str:
    """Give an edited text the line endings of the original, of which a browser's text box keeps no trace."""
    if "\r" not in original:
        return typed
    old, new, endings = normalize_newlines(original).split("\n"), typed.split("\n"), re.findall(r"\r\n|\r|\n", original)
    usual = Counter(endings).most_common(1)[0][0]
    endings.append(usual)
    for gone, come in reversed(differing_blocks(old, new)):
        endings[gone.start : gone.stop] = (endings[gone.start : gone.stop] + [usual] * len(come))[: len(come)]
    return "".join(line + ending for line, ending in zip(new[:-1], endings, strict=False)) + new[-1]


def differing_blocks(old: Sequence[str], new: Sequence[str]) -> list[Block]:
    """Line up two sequences, in time that grows about as they do, and return the stretches that differ."""
    start = next((n for n, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
    start = min(len(old), len(new)) if start is None else start
    tail = 0
    while tail < min(len(old), len(new)) - start and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    left, right = old[start : len(old) - tail], new[start : len(new) - tail]
    if len(left) * len(right) <= _MOST_COMPARED:
        same = SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
        anchors = [(a + n, b + n) for a, b, size in same for n in range(size)]
    else:
        anchors = _anchors(left, right)
    blocks, a, b = [], 0, 0
    for next_a, next_b in [*anchors, (len(left), len(right))]:
        while a < next_a and b < next_b and left[a] == right[b]:
            a, b = a + 1, b + 1
        if a < next_a or b < next_b:
            blocks.append((range(start + a, start + next_a), range(start + b, start + next_b)))
        a, b = next_a + 1, next_b + 1
    return blocks


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the longest run, in the same order on both sides, of the items that each side has once."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: n for n, item in enumerate(new) if in_old[item] == in_new[item] == 1}
    ends: list[tuple[int, int]] = []  # For each length of run, the pair that ends one soonest.
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for pair in ((n, places[item]) for n, item in enumerate(old) if item in places):
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    run, last = [], ends[-1] if ends else None
    while last:
        run.append(last)
        last = previous[last]
    return run[::-1]
