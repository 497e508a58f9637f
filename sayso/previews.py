"""What a tool tells an approver about a call before it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any


@dataclass(frozen=True)
class Preview:
    """The effect of one call, in words that someone who is no programmer can judge."""

    summary: str
    _: KW_ONLY
    changes: Mapping[str, Sequence[Any]] | None = None
    """A `(before, after)` pair for each label."""
    basis: Any = None
    """The facts that the summary rests on. If they differ when the call is about to run, a person is asked again."""
    code: tuple[str, str] | None = None
    """`(language, text)`: a command, a query or a message to show in full."""

    def __post_init__(self) -> None:
        if not isinstance(self.summary, str) or not self.summary.strip():
            raise TypeError("A Preview needs a summary: one line of text that says what the call does.")
        for label, pair in (self.changes or {}).items():
            if not _is_pair(pair):
                raise TypeError(f"Preview changes[{label!r}] must be a (before, after) pair, not {pair!r}.")
        if self.code is not None and not (_is_pair(self.code) and all(isinstance(part, str) for part in self.code)):
            raise TypeError("Preview code must be a (language, text) pair.")


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2
