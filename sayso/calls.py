"""What a tool is told about a call, and what its `preview` and `reconcile` hooks return."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sayso import diffs
from sayso.exceptions import DefinitionError
from sayso.files import File

Changes = dict[str, tuple[str | None, str | None]]


@dataclass(frozen=True, kw_only=True)
class ToolCall:
    """What a tool is told about the call that it serves.

    Sayso fills in any parameter of a tool or a hook that is annotated with this class.
    """

    key: str
    """The operation's id, the same on every attempt. Hand it to the other side as an idempotency key or reference."""
    attempt: int = 1
    run_id: str = ""
    requester: str | None = None
    """The name of whoever started the run, or None if it was started from the command line."""
    context: dict[str, Any] = field(default_factory=dict)
    """What the run's caller vouches for. The model neither sees nor sets it."""
    traceparent: str = ""
    """The W3C trace context of this attempt, to send along as a header. Empty where there is no trace."""
    undoes: str = ""
    """In an `undo` hook: the `key` of the call that it reverses."""
    _is_cancelled: Callable[[], bool] = field(default=lambda: False, repr=False)
    _report: Callable[[str], None] = field(default=lambda text: None, repr=False)
    _workspace: Path | None = field(default=None, repr=False)
    _changes: Callable[[], Changes] = field(default=dict, repr=False)

    @property
    def workspace(self) -> Path:
        """The conversation's own folder. It may be at another path for the next call, so keep only relative ones."""
        if self._workspace is None:
            raise DefinitionError("This call has no workspace. Give its agent one with workspace=Workspace().")
        return self._workspace

    def changes(self) -> Changes:
        """Return `(before, after)` for each file of the workspace that differs from when the conversation began."""
        return self._changes() if self.workspace else {}

    def with_workspace(self, folder: Path, changes: Callable[[], Changes] = dict) -> "ToolCall":
        """Return a copy whose workspace is this folder, as for calling a tool in a unit test."""
        return replace(self, _workspace=Path(folder), _changes=changes)

    @property
    def cancelled(self) -> bool:
        """True once the attempt has timed out, the run was cancelled or the worker lost it. Long tools should look."""
        return self._is_cancelled()

    def progress(self, text: str) -> None:
        """Say how far a long call has come. The run's timeline shows it."""
        self._report(str(text))


@dataclass(frozen=True)
class Happened:
    """The write took effect, and this is what it would have returned."""

    result: Any = None


@dataclass(frozen=True)
class NotHappened:
    """The write did not take effect."""


# Previews.

MAX_ATTACHMENTS = 10
MAX_ATTACHED_BYTES = 20 * 2**20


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
    diff: Mapping[Any, Sequence[diffs.Side]] | None = None
    """Each file's text `(before, after)` by its path, or None where it is absent. It is checked again like `basis`."""
    links: Mapping[str, str] | Sequence[str | tuple[str, str]] | None = None
    """Web addresses by label, or a list of addresses or `(label, address)` pairs."""
    attachments: Sequence[File] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.summary, str) or not self.summary.strip():
            raise TypeError("A Preview needs a summary: one line of text that says what the call does.")
        for label, pair in (self.changes or {}).items():
            if not _is_pair(pair):
                raise TypeError(f"Preview changes[{label!r}] must be a (before, after) pair, not {pair!r}.")
        if self.code is not None and not (_is_pair(self.code) and all(isinstance(part, str) for part in self.code)):
            raise TypeError("Preview code must be a (language, text) pair.")
        if self.diff is not None:
            object.__setattr__(self, "diff", diffs.checked(self.diff))
        object.__setattr__(self, "links", _labelled(self.links or ()))
        if not all(isinstance(each, File) for each in self.attachments):
            raise TypeError("Preview attachments must be a list of File(name, data, media_type).")
        if len(self.attachments) > MAX_ATTACHMENTS or sum(len(f.data) for f in self.attachments) > MAX_ATTACHED_BYTES:
            raise ValueError(f"A Preview may attach {MAX_ATTACHMENTS} files, of {MAX_ATTACHED_BYTES >> 20} MB in all.")


def _labelled(links: Any) -> dict[str, str]:
    pairs = links.items() if isinstance(links, Mapping) else [(x, x) if isinstance(x, str) else x for x in links]
    labelled = {str(label): str(address).strip() for label, address in pairs}
    for address in labelled.values():
        parts = urlsplit(address)
        # Browsers read a backslash as a slash, and so would go to another host than the one that the page names.
        if parts.scheme not in ("http", "https") or not parts.hostname or "\\" in address or not address.isprintable():
            raise ValueError(f"A Preview's link must be a web address that starts with https://, not {address!r}.")
    return labelled


def _is_pair(value: object) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2
