"""Lines up a text or a list with its edited form, to show what changed and to keep what did not."""

import re
from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Sequence
from difflib import Match, SequenceMatcher
from itertools import pairwise

from django.utils.text import normalize_newlines

_MOST_COMPARED = 250_000
"""Pairs of items. `difflib` is quadratic at worst, so past this the items that occur once are lined up first."""
_EFFORT_EACH, _MOST_EFFORT = 100, 1_000_000
"""Comparisons for each item, and for all of them besides a few passes."""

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
    """Line up two sequences, in time that grows about as they do, and return the stretches that differ.

    Whatever there was no time to line up is returned as differing, so the answer may be coarse but is never wrong.
    """
    effort = min(_EFFORT_EACH * (len(old) + len(new)), _MOST_EFFORT + 3 * (len(old) + len(new)))
    blocks, unsettled = [], deque([(range(len(old)), range(len(new)))])
    while unsettled:
        gone, come = _trimmed(old, new, *unsettled.popleft())
        same: list[Match] = []
        if gone and come and effort > 0:
            same, spent = _matches(old[gone.start : gone.stop], new[come.start : come.stop], effort)
            effort -= spent
        if not same and (gone or come):
            blocks.append((gone, come))
        a = b = 0
        for next_a, next_b, size in [*same, Match(len(gone), len(come), 0)] if same else []:
            if a < next_a or b < next_b:
                unsettled.append((gone[a:next_a], come[b:next_b]))
            a, b = next_a + size, next_b + size
    return sorted(blocks, key=lambda block: (block[0].start, block[1].start))


def _trimmed(old: Sequence[str], new: Sequence[str], gone: range, come: range) -> Block:
    """Return two stretches without what they both begin and end with."""
    head, tail, most = 0, 0, min(len(gone), len(come))
    while head < most and old[gone.start + head] == new[come.start + head]:
        head += 1
    while head + tail < most and old[gone.stop - 1 - tail] == new[come.stop - 1 - tail]:
        tail += 1
    return range(gone.start + head, gone.stop - tail), range(come.start + head, come.stop - tail)


def _matches(old: Sequence[str], new: Sequence[str], effort: int) -> tuple[list[Match], int]:
    """Return some stretches that both sides have, in order, and the effort that finding them took."""
    in_new, spent = Counter(new), len(old) + len(new)
    pairs = sum(in_new[item] for item in old)  # What one search by `difflib` costs.
    shared = [item for item in old if item in in_new] if pairs <= len(new) else []
    if shared and len(set(shared)) == pairs:  # Each is there once. If they are also in order, all of them match.
        places = {item: n for n, item in enumerate(new)}
        same = [Match(n, places[item], 1) for n, item in enumerate(old) if item in places]
        if all(first.b < second.b for first, second in pairwise(same)):
            return same, spent
    is_affordable = pairs <= effort // 2
    if pairs and (len(old) * len(new) > _MOST_COMPARED or not is_affordable) and (anchors := _anchors(old, new)):
        return [Match(a, b, 1) for a, b in anchors], spent
    if pairs and is_affordable:
        return [SequenceMatcher(None, old, new, autojunk=False).find_longest_match()], spent + pairs
    return [], spent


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
