"""What the proxy's user has said of a server's tools. The server's own annotations are only hints."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from sayso_client.calls import Traits


@dataclass(frozen=True)
class Declared:
    read: Sequence[str] = ()
    atomic: Sequence[str] = ()
    untrusted: Sequence[str] = ()
    timeout: float = 60

    def __post_init__(self) -> None:
        if self.timeout <= 0:
            raise ValueError("--timeout must be above 0.")

    def traits(self, name: str) -> Traits:
        is_read = _among(name, self.read)
        return Traits("read" if is_read else "write", timeout=self.timeout, untrusted=_among(name, self.untrusted))

    def fails_cleanly(self, name: str) -> bool:
        """Servers report any exception as a tool's error, also one that came after the effect."""
        return _among(name, [*self.read, *self.atomic])


def _among(name: str, globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
