"""What `app_tools` and `mcp_tools` share: the list that they return, and what they ask of whoever imports them."""

from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from sayso.exceptions import DefinitionError, suggest
from sayso.tools import Tool

if TYPE_CHECKING:
    from sayso.remote.application import Application
    from sayso.remote.mcp_connections import Server


class Loader:
    """Whoever is importing an agent file. A worker puts its own in `loader`, since it may import the file again."""

    def listing_of(self, application: "Application") -> bytes:
        """Return an application's listing, or raise `DefinitionError`."""
        return application.fetch()

    def server_for(self, settings: str, make: "Callable[[], Server]") -> "tuple[Server, bool]":
        """Return the connection to the MCP server that has these settings, and whether it is new."""
        return make(), True


loader: ContextVar[Loader] = ContextVar("loader", default=Loader())  # noqa: B039 - It has no state.


class ListedTools(list[Tool]):
    """A list of tools, in which one can also be looked up by the other program's name for it."""

    def __init__(self, named: dict[str, Tool]) -> None:
        super().__init__(named.values())
        self._named = named

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        check_names("The lookup", [key], self._named)
        return self._named[key]


def check_names(what: str, names: Iterable[str], known: Mapping[str, object]) -> None:
    for name in names:
        if name not in known:
            raise DefinitionError(f"{what} names {name!r}, which is not one of the tools. {suggest(name, known)}")
