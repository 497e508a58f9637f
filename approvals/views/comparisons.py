"""Computes what was added, removed, changed or moved between two versions of a call's arguments or preview."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from approvals.selectors.details import ApprovalDetail
from runs.diffs.alignment import differing_blocks
from runs.journal import events
from runs.steps import Step
from sayso import codec

_MOST_PAIRED = 50
_LONGEST_PHRASE = 60


@dataclass(frozen=True)
class Difference:
    kind: Literal["added", "removed", "changed", "moved"]
    path: tuple[str | int, ...]
    """An item of a list is numbered from 1, by where it is now or, if it was removed, by where it was."""
    before: Any = None
    after: Any = None
    moved_from: int = 0

    @property
    def name(self) -> str | int:
        """The innermost key, which says what kind of value this is."""
        return next((part for part in reversed(self.path) if isinstance(part, str)), "")

    @property
    def has_lines(self) -> bool:
        """Whether it is a text of several lines, which is shown as a diff."""
        return self._is_text and "\n" in self.before + self.after

    @cached_property
    def words(self) -> list[tuple[str, str]]:
        """For a long text of one line, all of it in pieces, each marked as in a diff."""
        if not self._is_text or self.has_lines or max(len(self.before), len(self.after)) <= _LONGEST_PHRASE:
            return []
        old, new = (re.findall(r"\S+|\s+", text) for text in (self.before, self.after))
        found, done = list[tuple[str, Sequence[str]]](), 0
        for gone, come in differing_blocks(old, new):
            found += [(" ", old[done : gone.start]), ("-", [old[n] for n in gone]), ("+", [new[n] for n in come])]
            done = gone.stop
        return [(mark, "".join(pieces)) for mark, pieces in [*found, (" ", old[done:])] if pieces]

    @property
    def _is_text(self) -> bool:
        return self.kind == "changed" and isinstance(self.before, str) and isinstance(self.after, str)


class Differences(list[Difference]):
    @cached_property
    def tally(self) -> str:
        """As in "1 added, 2 changed". Empty if values were only changed, which their two columns say well enough."""
        counts = Counter[str](each.kind for each in self)
        kinds = [kind for kind in ("added", "removed", "changed", "moved") if counts[kind]]
        return "" if kinds == ["changed"] else ", ".join(f"{counts[kind]:,} {kind}" for kind in kinds)


def differences(then: Any, now: Any) -> Differences:
    """Return each innermost place that differs."""
    return Differences(_compare(then, now, ()))


def since_superseded(detail: ApprovalDetail, step: Step) -> Differences:
    """Return how an approval's arguments and preview differ from those of the one that it superseded."""
    earlier = next((ask.data for ask in step.asks if ask.approval == detail.shown.get("supersedes")), None)
    return between(earlier, detail.shown) if earlier else Differences()


def between(earlier: events.Opened, now: events.Opened) -> Differences:
    """Return how the arguments and the preview of one approval differ from those of an earlier one."""
    return Differences(
        differences(earlier["args"], now["args"]) + differences(_preview_facts(earlier), _preview_facts(now))
    )


def _compare(then: Any, now: Any, path: tuple[str | int, ...]) -> Iterator[Difference]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in {**then, **now}:
            place = (*path, codec.as_text(key))
            if key in then and key in now:
                yield from _compare(then[key], now[key], place)
            else:
                yield Difference("added" if key in now else "removed", place, then.get(key), now.get(key))
    elif isinstance(then, list) and isinstance(now, list):
        yield from _compare_lists(then, now, path)
    elif then != now or isinstance(then, bool) != isinstance(now, bool):
        yield Difference("changed", path, then, now)


def _compare_lists(then: list[Any], now: list[Any], path: tuple[str | int, ...]) -> Iterator[Difference]:
    old, new = ([_identity(item) for item in items] for items in (then, now))
    blocks, left = differing_blocks(old, new), defaultdict[str, deque[int]](deque)
    for n in (n for gone, _ in blocks for n in gone):
        left[old[n]].append(n)
    moves = {n: left[new[n]].popleft() for _, come in blocks for n in come if left[new[n]]}
    moved = set(moves.values())
    for gone, come in blocks:
        removed, added = [n for n in gone if n not in moved], [n for n in come if n not in moves]
        edited = _pair_edited({n: then[n] for n in removed}, {n: now[n] for n in added})
        for n in sorted(set(removed) - set(edited.values())):
            yield Difference("removed", (*path, n + 1), before=then[n])
        for n in come:
            if n in edited:
                yield from _compare(then[edited[n]], now[n], (*path, n + 1))
            elif n in moves:
                yield Difference("moved", (*path, n + 1), after=now[n], moved_from=moves[n] + 1)
            else:
                yield Difference("added", (*path, n + 1), after=now[n])


def _pair_edited(removed: dict[int, Any], added: dict[int, Any]) -> dict[int, int]:
    """Match the added items of a block to the removed ones that they are edits of, as `{new index: old index}`."""
    if len(removed) == len(added):
        pairs = dict(zip(added, removed, strict=True))
        if all(_similarity(removed[old], added[new]) >= 0.5 for new, old in pairs.items()):
            return pairs
    if max(len(removed), len(added)) > _MOST_PAIRED:
        return {}
    pairs = {}
    for new, item in added.items():
        later = [n for n in removed if n > max(pairs.values(), default=-1) and isinstance(item, dict | list)]
        best = max(later, key=lambda n: _similarity(removed[n], item), default=None)
        if best is not None and _similarity(removed[best], item) >= 0.5:
            pairs[new] = best
    return pairs


def _similarity(old: Any, new: Any) -> float:
    """Return the share of their parts that two items have in common.

    One plain value in another's place is an edit of it.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        names = old.keys() | new.keys()
        return sum(old.get(name) == new.get(name) for name in names) / len(names) if len(names) > 1 else 1
    return float(isinstance(old, dict) == isinstance(new, dict) and isinstance(old, list) == isinstance(new, list))


def _identity(item: Any) -> str:
    """Return a key that is equal for items that differ only in the order of their keys, or as 5 does from 5.0."""
    return json.dumps(json.loads(json.dumps(codec.plain(item)), parse_float=_int_if_whole), sort_keys=True)


def _int_if_whole(digits: str) -> int | float:
    return int(number) if (number := float(digits)).is_integer() else number


def _preview_facts(shown: events.Opened) -> dict[str, Any]:
    preview = shown["preview"] or {}
    basis = preview.get("basis")
    code = (
        {"Text": preview["code"][1]} if preview.get("code") and preview["code"][1] not in shown["args"].values() else {}
    )
    return {"Summary": preview.get("summary"), **code, **(basis if isinstance(basis, dict) else {"Rests on": basis})}
