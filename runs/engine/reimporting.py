"""Imports a worker's agent files again, with those of the user's modules that may hold an application's tools."""

import inspect
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from runs.engine.catalog import Catalog
from runs.engine.loading import library_folders, load
from sayso.exceptions import Invalid


class AgentModules:
    """Loads the same agents as often as it is asked to, and only ever from the code that it first loaded.

    A module that had been imported to its end before `app_tools` was first called cannot depend on it, and is kept.
    """

    def __init__(self, sources: Sequence[str]) -> None:
        self._sources = sources
        self._earlier = set(sys.modules)
        self._kept: set[str] | None = None
        self._packages = {source.partition(".")[0] for source in sources if not source.endswith(".py")}
        """The user's own packages, which may be installed among the libraries."""
        self._code: dict[Path, bytes | None] = {}
        self._targets = self._resolved_sources()

    def note_dependants(self) -> None:
        """Take note that the modules which are being imported right now, and any later ones, depend on a listing."""
        importing, frame = set(), inspect.currentframe()
        while frame := frame and frame.f_back:
            if frame.f_code.co_name == "<module>":
                importing.add(str(frame.f_globals.get("__name__")))
        importing -= self._earlier
        self._packages |= {name.partition(".")[0] for name in importing}
        if self._kept is None:
            self._kept = set(sys.modules) - importing

    def load(self) -> Catalog:
        """Return a new catalog of the agents. If that raises `Invalid`, the modules stay as they were."""
        self._refuse_edits()
        before = self._dependants()
        _unload(before)
        try:
            catalog = load(self._sources)
        except Invalid:
            _unload(self._dependants())
            _restore(before)
            raise
        if self._kept is not None and not self._code:
            files = [Path(str(each.__file__)) for each in self._own_modules(self._earlier).values()]
            self._code = {file: _content(file) for file in files}
        return catalog

    def _refuse_edits(self) -> None:
        """Raise if the code on disk is no longer what runs. A change in an application must not deploy it."""
        edited = [file for file, content in self._code.items() if _content(file) != content]
        edited += [now for now, then in zip(self._resolved_sources(), self._targets, strict=True) if now != then]
        if edited:
            raise Invalid(f"{edited[0]} has changed since the worker started. Restart the worker.")

    def _resolved_sources(self) -> list[Path]:
        return [Path(source).expanduser().resolve() for source in self._sources]

    def _dependants(self) -> dict[str, ModuleType]:
        return {} if self._kept is None else self._own_modules(self._kept)

    def _own_modules(self, without: set[str]) -> dict[str, ModuleType]:
        found = {}
        for name, module in sys.modules.copy().items():
            if name not in without and issubclass(type(module), ModuleType):
                # A lazy module would answer `getattr` by importing more.
                file = str(object.__getattribute__(module, "__dict__").get("__file__"))
                is_own = name.partition(".")[0] in self._packages or not file.startswith(library_folders())
                if is_own and file.endswith(".py"):
                    found[name] = module
        return found


def _content(file: Path) -> bytes | None:
    with suppress(OSError):
        return file.read_bytes()
    return None


def _unload(names: Iterable[str]) -> None:
    """Make Python import these modules anew. `from package import module` looks at the package first."""
    modules = {name: sys.modules.pop(name) for name in names}
    for name, module in modules.items():
        package, _, own = name.rpartition(".")
        if getattr(sys.modules.get(package), own, None) is module:
            delattr(sys.modules[package], own)


def _restore(modules: dict[str, ModuleType]) -> None:
    sys.modules.update(modules)
    for name, module in modules.items():
        package, _, own = name.rpartition(".")
        if package in sys.modules:
            vars(sys.modules[package]).setdefault(own, module)
