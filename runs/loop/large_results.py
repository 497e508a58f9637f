"""Cuts the model's copy of results that would crowd its window, and shows it the further parts that it asks for.

The journal keeps every result whole. A step that reads on stores no text of its own: the part is taken from the result
each time, so it is masked with it and stays as untrusted as it was.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from runs.loop import transcript
from runs.steps import Step
from sayso import codec
from sayso.memory import READ_RESULT

_SMALLEST_PART = 400
_BEFORE_A_MATCH = 200
# What a report says around its result. It must not be lost with the end of the result.
_MARKS = ("status", "message", "untrusted", "fallback")

Result = Step | str
"""A call, or what the model was told of one that a fork has copied."""


@dataclass(frozen=True)
class _Part:
    number: int
    whole: str
    start: int
    size: int
    """How many bytes to show, if there is room."""


class Results:
    """The results of a conversation, numbered from 1. Those of one reply share `room` bytes; None is no limit."""

    def __init__(self, room: int | None) -> None:
        self._room = room
        self._earlier: list[Result] = []

    def keep(self, results: Sequence[Result]) -> None:
        self._earlier += results

    def shown(self, results: Sequence[Result]) -> tuple[list[str], bool]:
        """Return what the model is told of the next reply's calls, and whether it may need to read on."""
        if self._room is None:
            return [*map(_text_of, results)], False
        parts = [self._part(number, each, self._room) for number, each in enumerate(results, len(self._earlier) + 1)]
        limit = _fair_share([part.size for part in parts], self._room)
        texts = [_excerpt(part, min(limit, part.size)) for part in parts]
        is_cut = any(text is not part.whole for text, part in zip(texts, parts, strict=True))
        return texts, is_cut or any(isinstance(each, Step) and each.tool == READ_RESULT for each in results)

    def _part(self, number: int, result: Result, room: int) -> _Part:
        if not (isinstance(result, Step) and result.outcome.get("source") == "excerpt"):
            return _all_of(number, _text_of(result))
        wanted, start, sought = int(result.args["result"]), int(result.args["offset"]), result.args.get("find")
        if wanted > len(self._earlier):
            return _all_of(number, f"There is no result {wanted}. Use the number from a notice of a cut.")
        whole = _text_of(self._earlier[wanted - 1])
        if start >= len(whole):
            return _all_of(number, f"Result {wanted} has only {len(whole)} characters.")
        if sought and (found := whole.find(sought, start)) < 0:
            return _all_of(number, f"Result {wanted} does not hold that text from character {start} on.")
        start = max(start, found - _BEFORE_A_MATCH) if sought else start
        return _Part(wanted, whole, start, max(room // 2, _SMALLEST_PART))


def _text_of(result: Result) -> str:
    return result if isinstance(result, str) else transcript.told(result)


def _all_of(number: int, text: str) -> _Part:
    return _Part(number, text, 0, len(text.encode()))


def _fair_share(sizes: list[int], room: int) -> int:
    """The most that any one may have so that all fit. Those that need less leave the rest to the others."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := room // (len(sizes) - index)):
            return max(share, _SMALLEST_PART)
        room -= size
    return max(sizes, default=0)


def _excerpt(part: _Part, size: int) -> str:
    """The notice comes first, where the result's own text cannot imitate it."""
    text = part.whole[part.start : part.start + size].encode()[:size].decode(errors="ignore")
    if len(text) == len(part.whole):
        return part.whole
    end = part.start + len(text)
    notice = f"Sayso has cut result {part.number} to save room. "
    notice += f"Characters {part.start} to {end} of {len(part.whole)} follow."
    if end < len(part.whole):
        notice += f" To read on, call {READ_RESULT} with result={part.number} and offset={end}."
    return f"{notice}{_marks_of(part.whole)}\n\n{text}"


def _marks_of(told: str) -> str:
    with suppress(ValueError, RecursionError):
        if told.startswith('{"status": '):
            report = json.loads(told)
            marks = {key: report[key] for key in _MARKS if isinstance(report.get(key), str)}
            return f"\nThe whole also says: {codec.as_text({key: text[:1000] for key, text in marks.items()})}"
    return ""
