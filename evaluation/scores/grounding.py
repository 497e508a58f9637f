"""Grounding: whether the figures and identifiers that an agent uses come from anywhere, and are still fresh."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from approvals.policies.durations import in_words
from evaluation.scores.trace import Call, Source, Trace
from runs.hiding.masking import leaves
from sayso import codec
from sayso.words import composed

_TOKEN = re.compile(r"\w+(?:(?:://|[-./:@+]|(?<=\d),(?=\d{3}(?!\d)))\w+)*")
_IS_FIGURE = re.compile(r"\d|@|://")
_NUMBER = re.compile(r"(\d[\d,]*)(?:\.(\d+))?(?:st|nd|rd|th)?")
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d)?t?((\d\d?:\d\d)(?::\d\d)?)?(?:[.+z-].*)?")
_LIST_NUMBER = re.compile(r"^[ *#]{0,8}\d{1,2}[.)](?=\s)", re.MULTILINE)


@dataclass(frozen=True)
class Claim:
    """One figure or identifier in an answer, or in the arguments of a write."""

    text: str
    call: Call | None
    fresh: tuple[Source, ...]
    stale: tuple[Source, ...]

    @property
    def problem(self) -> str:
        where = f"in the arguments of {self.call.tool} (step {self.call.step})" if self.call else "in the answer"
        if not self.stale:
            return f"{self.text}, {where}, is in no source."
        source = self.stale[-1]
        return f"{self.text}, {where}, is from {source.name}, which was over {_age(source)} old by then."


def claims_in(trace: Trace) -> list[Claim]:
    stated: list[tuple[Any, Call | None, datetime, datetime]] = [
        (call.given, call, call.proposed_at, call.used_at) for call in trace.writes if not call.invalid
    ]
    stated += [(answer, None, at, at) for answer, at in trace.answers]
    found = [(figures(value), call, stated_at, used_at) for value, call, stated_at, used_at in stated]
    held = _sources_by_figure(trace) if any(each[0] for each in found) else {}
    claims = []
    for spellings, call, stated_at, used_at in found:
        for figure, text in spellings.items():
            known = [source for source in held.get(figure, []) if source.known_at <= stated_at]
            stale = tuple(source for source in known if source.is_stale(used_at))
            claims.append(Claim(text, call, tuple(s for s in known if not s.is_stale(used_at)), stale))
    return claims


def figures(value: Any) -> dict[str, str]:
    """Each number, address and word with a digit in it: its one spelling, and how it was written."""
    tokens = (token for text in leaves(value) for token in _tokens(_LIST_NUMBER.sub("", text)))
    return {_spelled(token): token for token in tokens if _IS_FIGURE.search(token)}


def mentions(value: Any, wanted: Any) -> bool:
    """Whether `wanted` stands in the value as whole words, whatever the letter case and the spelling of numbers."""
    words = " ".join(map(_spelled, _tokens(codec.as_text(wanted))))
    return bool(words) and any(f" {words} " in f" {' '.join(map(_spelled, _tokens(t)))} " for t in _texts(value))


def _sources_by_figure(trace: Trace) -> dict[str, list[Source]]:
    held: dict[str, list[Source]] = {}
    for source in trace.sources:
        tokens = {token for text in _texts(source.value) for token in _tokens(text)}
        for figure in {part for token in tokens if _IS_FIGURE.search(token) for part in _with_parts(_spelled(token))}:
            held.setdefault(figure, []).append(source)
    return held


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(composed(text))


def _texts(value: Any) -> Iterator[str]:
    """Keys too: a result is often a mapping from ids to things."""
    if isinstance(value, dict):
        yield from _texts([*value, *value.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item)
    else:
        yield from leaves(value)


def _with_parts(figure: str) -> Iterator[str]:
    """2024-05-20 supports "May 20, 2024", 09:30:00 supports 9:30, and credit_card_7815 supports "ending in 7815"."""
    yield figure
    if not _NUMBER.fullmatch(figure):
        yield from (_spelled(part) for part in re.split(r"[-/:_]|(?<=\d)t(?=\d)", figure) if part)
        if moment := _MOMENT.fullmatch(figure):
            yield from (_spelled(part) for part in moment.groups() if part)


def _spelled(token: str) -> str:
    """1480, 1480.0 and 1,480.00 are one figure."""
    if number := _NUMBER.fullmatch(token := token.casefold()):
        return f"{number[1].replace(',', '').lstrip('0') or '0'}.{number[2] or ''}".rstrip("0").rstrip(".")
    return token[1:] if token[0] == "0" and token[2:3] == ":" else token


def _age(source: Source) -> str:
    return in_words(max(1, round(source.max_age or 0)))
