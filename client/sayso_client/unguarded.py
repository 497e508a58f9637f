"""What the adapters do about a way to act that does not pass through Sayso: they stop the run, unless it is named."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

PROXY_MARK = "sayso/guarded"
"""In the `_meta` of each tool that `sayso-client mcp` lists."""
CONNECT_LOCALLY = "The model's provider would call it. Connect to it from your program, where its calls can be guarded"


class Bypass(NamedTuple):
    """Something that an agent could do without Sayso's grant."""

    kind: str
    name: str
    remedy: str


class Unguarded:
    """The names that the user has allowed to act without Sayso."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = {names} if isinstance(names, str) else set(names)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def refuse_others(self, found: Iterable[Bypass]) -> None:
        """Raise `ValueError` for the first that the user has not allowed."""
        for kind, name, remedy in found:
            if name not in self:
                raise ValueError(
                    f"The {kind} {name!r} could act without Sayso's approval. {remedy}, "
                    f"or accept that with unguarded=[{name!r}]."
                )
