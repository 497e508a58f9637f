"""Masks a text that is still being written, so that a secret stays hidden wherever the text is cut."""

from collections.abc import Sequence

from runs.redaction.patterns import MASK, Regex

_LONG = 1000


class PartialMask:
    """Takes a text piece by piece, and returns as much of it, masked, as no continuation could change.

    What it has returned is always the beginning of what `scrub` will make of the whole text.
    """

    def __init__(self, patterns: Sequence[Regex]) -> None:
        self._stages = [_Stage(pattern) for pattern in patterns]

    def add(self, text: str) -> str:
        for stage in self._stages:  # As in `scrub`, each pattern sees what those before it have left.
            text = stage.add(text) if text else ""
        return text


class _Stage:
    def __init__(self, pattern: Regex) -> None:
        self._pattern = pattern
        self._before = ""
        """The last character that was let through, which tells whether a word or a line begins after it."""
        self._held, self._examined = "", 0

    def add(self, more: str) -> str:
        self._held += more
        # A long text that is held back is searched again only once it has grown by a share, so the time stays linear.
        if self._examined > _LONG and len(self._held) < self._examined * 1.1:
            return ""
        text, position = self._before + self._held, len(self._before)
        cut, shown = self._pattern.undecided_from(text, position), []
        for start, end in self._pattern.spans(text, position) if cut > position else ():
            if end > cut:
                cut = min(cut, start)
                break
            if start < end:
                shown.append(text[position:start])
                position = end
        self._before, self._held = text[:cut][-1:], text[cut:]
        self._examined = len(self._held)
        return MASK.join([*shown, text[position:cut]])
