"""What a tool tells an approver about a call before it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any
from urllib.parse import urlsplit

MAX_ATTACHMENTS = 10
MAX_ATTACHED_BYTES = 20 * 2**20


@dataclass(frozen=True)
class File:
    """A document for the approver. A PDF or an image is shown in place, and anything else is a download."""

    name: str
    data: bytes = field(repr=False)
    media_type: str = "application/octet-stream"

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and isinstance(self.data, bytes) and isinstance(self.media_type, str)):
            raise TypeError(
                'A File takes a name, bytes and a media type, as in File("a.pdf", data, "application/pdf").'
            )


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
