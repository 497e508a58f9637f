"""The three-way merge behind every form that edits stored state.

A form sends all its fields, including those that its user never touched. Comparing them with what the form was opened
with tells the user's changes from values that have merely gone stale.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Merged:
    values: dict[str, Any]
    """Both people's changes. Where they conflict, it has the user's own value."""
    conflicts: list[str]
    """The fields that both changed, to different values."""


def merge(opened: Mapping[str, Any], mine: Mapping[str, Any], theirs: Mapping[str, Any]) -> Merged:
    """Apply the changes from `opened` to `mine` on top of `theirs`, which is what is stored now.

    A field that is a set is merged member by member, and so never conflicts. Any other is taken whole.
    """
    values, conflicts = {}, []
    for name, own in mine.items():
        before, now = opened[name], theirs[name]
        if isinstance(own, set):
            values[name] = (now | (own - before)) - (before - own)
        else:
            values[name] = now if own == before else own
            if own != before and now not in (before, own):
                conflicts.append(name)
    return Merged(values, conflicts)
