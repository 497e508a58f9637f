"""Finds figures among the sources of a conversation's earlier turns, without reading each of those for every score.

The recap of the older turns is a text with a line for each source. A text can be searched and added to as it is, where
a mapping would have to be parsed whole.
"""

import json
from collections.abc import Iterator
from datetime import datetime

from evaluation.scores.conduct import sources_by_figure
from evaluation.scores.trace import Source, sources_of
from runs.conversations import histories_of
from runs.models import Run
from runs.recaps import Recap

_TURNS_AT_ONCE = 5
"""The recap is stored again once so many turns are not in it."""


def sources(run: Run, figures: set[str]) -> dict[str, list[Source]]:
    """Return the sources of these figures in the turns before a run, enough to tell if each is fresh and trusted."""
    recap = Recap(run, "figures")
    text = recap.data or ""
    held = sources_by_figure(source for history in histories_of(recap.later) for source in sources_of(history))
    found = {figure: [*_in_recap(text, figure, run.created_at), *held.get(figure, [])] for figure in figures}
    if len(recap.later) >= _TURNS_AT_ONCE:
        recap.advance(len(recap.later), text + _lines(held))
    return found


def _lines(held: dict[str, list[Source]]) -> str:
    """Return a line for each source: how and when it was known, and then its figures, with a tab on either side."""
    by_source: dict[int, tuple[Source, list[str]]] = {}
    for figure, holders in held.items():
        for each in holders:
            by_source.setdefault(id(each), (each, []))[1].append(figure)
    lines = []
    for each, figures in sorted(by_source.values(), key=lambda pair: pair[0].known_at):
        age = [each.true_at.isoformat(), each.max_age] if each.true_at else []
        lines.append("\t".join([json.dumps([each.known_at.isoformat(), each.untrusted, *age]), *figures, "\n"]))
    return "".join(lines)


def _in_recap(text: str, figure: str, began: datetime) -> Iterator[Source]:
    """Yield a figure's sources, up to one that settles it for a turn that began at this time."""
    end = 0
    while (end := text.find(f"\t{figure}\t", end + 1)) >= 0:
        start = text.rfind("\n", 0, end) + 1
        since, untrusted, *age = json.loads(text[start : text.index("\t", start)])
        true_at, max_age = (datetime.fromisoformat(age[0]), age[1]) if age else (None, None)
        yield (found := Source("an earlier turn", figure, datetime.fromisoformat(since), true_at, max_age, untrusted))
        if not (untrusted or age) and found.known_at <= began:
            return
