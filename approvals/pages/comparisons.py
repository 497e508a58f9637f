"""Comparisons that an approval's page draws: with the request before it, and with outsiders' text."""

import re
from collections.abc import Iterator
from typing import Any

from approvals.reading import Dossier
from runs.history import History
from runs.models import Run
from runs.states import Flag
from runs.steps import Step
from sayso import codec

Differences = list[tuple[str, tuple[Any, Any]]]


def differences(then: dict[str, Any], now: dict[str, Any]) -> Differences:
    return [(name, (then.get(name), now.get(name))) for name in {**then, **now} if then.get(name) != now.get(name)]


def since_superseded(dossier: Dossier, step: Step) -> Differences:
    earlier = next((ask.data for ask in step.asks if ask.approval == dossier.shown.get("supersedes")), None)
    if earlier is None:
        return []
    return differences(earlier["args"], dossier.shown["args"]) + differences(_facts(earlier), _facts(dossier.shown))


def from_outsiders(dossier: Dossier, history: History, earlier: list[Run]) -> list[str]:
    """The arguments with a value that occurs in an untrusted result and in no request. It is a match, not a proof."""
    if Flag.TAINTED not in dossier.approval.run.flag_list:
        return []
    histories = [*map(History.of, earlier), history]
    read = [step.outcome["result"] for each in histories for step in each.steps if step.outcome.get("untrusted")]
    theirs = "\n".join(_leaves(read))
    ours = "\n".join(_leaves([[each.input, each.context] for each in histories]))
    return [
        name
        for name, value in dossier.shown["args"].items()
        if any(_occurs(leaf, theirs) and not _occurs(leaf, ours) for leaf in _leaves(value))
    ]


def _facts(shown: dict[str, Any]) -> dict[str, Any]:
    preview = shown["preview"] or {}
    basis = preview.get("basis")
    return {"Summary": preview.get("summary"), **(basis if isinstance(basis, dict) else {"Rests on": basis})}


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool) and (text := codec.as_text(value).strip().casefold()):
        # 480, 480.0, "480.00" and "$1,480.00" spell their numbers alike after this.
        yield re.sub(r"(?<=\d)(\.0+|(?<=\.\d)0+)(?!\d)|(?<=\d),(?=\d{3}(?!\d))", "", text)


def _occurs(leaf: str, text: str) -> bool:
    return leaf in text and re.search(rf"(?<!\w){re.escape(leaf)}(?!\w)", text) is not None
