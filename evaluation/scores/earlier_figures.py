"""Finds figures among the sources of a conversation's earlier turns, without reading each of those for every score.

The recap of the older turns is a text with a line for each figure and way in which it was known. A text is searched
as it is, where a mapping would have to be parsed whole.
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
    text = recap.data or "\n"
    held = sources_by_figure(source for history in histories_of(recap.later) for source in sources_of(history))
    found = {figure: [*_in_recap(text, figure), *held.get(figure, [])] for figure in figures}
    if len(recap.later) >= _TURNS_AT_ONCE:
        recap.advance(len(recap.later), _with(text, held))
    return found


def _with(text: str, held: dict[str, list[Source]]) -> str:
    """Return a recap with more figures. Of the sources that are alike in age and trust, only the first counts."""
    lines = dict(line.rsplit("\t", 1) for line in text.split("\n") if line)
    known: dict[int, tuple[str, str]] = {}
    for figure, holders in held.items():
        for each in holders:
            if id(each) not in known:
                age = [each.true_at.isoformat(), each.max_age] if each.true_at else []
                known[id(each)] = json.dumps([int(each.untrusted), *age]), each.known_at.isoformat()
            traits, since = known[id(each)]
            lines[key] = min(lines.get(key := f"{figure}\t{traits}", since), since)
    return "".join(f"\n{key}\t{since}" for key, since in lines.items()) + "\n"


def _in_recap(text: str, figure: str) -> Iterator[Source]:
    end = 0
    while (start := text.find(f"\n{figure}\t", end)) >= 0:
        _, traits, since = text[start : (end := text.index("\n", start + 1))].split("\t")
        untrusted, *age = json.loads(traits)
        true_at, max_age = (datetime.fromisoformat(age[0]), age[1]) if age else (None, None)
        yield Source("an earlier turn", figure, datetime.fromisoformat(since), true_at, max_age, bool(untrusted))
