"""Which files are the user's own code, and whether they have changed."""

import sys
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from runs.engine.loading import library_folders


def imported_files() -> set[str]:
    """Reads each module's own namespace, since a lazy one would answer `getattr` by importing more."""
    modules = [each for each in sys.modules.copy().values() if issubclass(type(each), ModuleType)]
    return _own(object.__getattribute__(module, "__dict__").get("__file__") for module in modules)


def files_behind(error: BaseException | None) -> set[str]:
    """A module that fails to import is forgotten, and only the exception still names it."""
    names: list[object] = []
    while error is not None:
        names += [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        names += [error.filename] if isinstance(error, SyntaxError) else []
        names += [error.path] if isinstance(error, ImportError) else []
        error = error.__context__
    return _own(names)


def _own(names: Iterable[object]) -> set[str]:
    others = library_folders()
    return {name for name in names if isinstance(name, str) and name.endswith(".py") and not name.startswith(others)}


class Watch:
    """Polls: the files are few, and that also works on a container's mount or a network drive."""

    def __init__(self) -> None:
        self._stamps: dict[Path, tuple[int, ...]] = {}
        self._looked = time.time_ns()

    def add(self, files: Iterable[Path]) -> None:
        """A file written since the last reload began may have been read too early, so it counts as edited."""
        for file in files:
            if file not in self._stamps:
                stamp = _stamp(file)
                self._stamps[file] = () if stamp and self._looked <= stamp[0] <= time.time_ns() else stamp

    def edited(self) -> list[Path]:
        now, stamps = time.time_ns(), {file: _stamp(file) for file in self._stamps}
        edited = [file for file, stamp in stamps.items() if stamp != self._stamps[file]]
        if edited:
            self._stamps, self._looked = stamps, now
        for file in edited:
            with suppress(
                OSError
            ):  # Python would trust its bytecode after an edit of the same size in the same second.
                Path(cache_from_source(str(file))).unlink()
        return edited


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        found = file.stat()
    except OSError:
        return ()
    return found.st_ctime_ns, found.st_mtime_ns, found.st_size, found.st_ino
