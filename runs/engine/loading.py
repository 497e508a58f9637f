"""Imports agent files and modules, without letting them shadow Sayso, and says plainly what is wrong with one."""

import importlib
import importlib.util
import logging
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

from runs.engine.catalog import Catalog
from runs.engine.user_code import WAY_OUT, with_way_out
from sayso.agents import Runnable
from sayso.context import call_users_code
from sayso.exceptions import DefinitionError, Invalid
from sayso.name_clashes import HOME, OWN_PACKAGES, is_django_project, module_in

log = logging.getLogger(__name__)


def load(sources: Sequence[str], make: Callable[[list[Runnable]], Catalog] = Catalog) -> Catalog:
    """Import each file or module, and return a catalog of their agents. Raise `Invalid` if one has a mistake."""
    agents: list[Runnable] = []
    for source in sources:
        found = list(_agents_in(import_source(source)))
        if not found:
            raise Invalid(f"{source} defines no agent. Assign an Agent(...) to a name, or put @workflow on a function.")
        agents += found
    try:
        return make(agents)
    except DefinitionError as error:
        raise Invalid(f"{', '.join(sources)}: {error}") from None


def _agents_in(module: ModuleType) -> Iterator[Runnable]:
    for value in list(vars(module).values()):
        members = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
        yield from (member for member in members if isinstance(member, Runnable))


def import_source(source: str) -> ModuleType:
    """Import a file by its path or a module by its name. Raise `Invalid`, naming the line, if that fails."""
    path = Path(source).expanduser().resolve()
    is_file = source.endswith(".py") or source.startswith(".") or "/" in source or path.is_file()
    if is_file and not path.is_file():
        raise Invalid(f"There is no file {source} (looked for {path}).")
    folder = path.parent if is_file else Path.cwd()
    clashes = _clashes(folder, path if is_file else folder / f"{source.replace('.', '/')}.py", by_name=not is_file)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # Last, so that its neighbours can be imported but hide nothing.
    try:
        with _prefer_users_agents(folder):
            module = (
                call_users_code(_import_file, path) if is_file else call_users_code(importlib.import_module, source)
            )
    except (Exception, SystemExit) as error:  # It is the user's code.
        if isinstance(error, ModuleNotFoundError) and not is_file and f"{source}.".startswith(f"{error.name}."):
            raise Invalid(f"There is no file or module {source!r}. Name a Python file, like agents.py.") from None
        blamed = (clash for name, clash in clashes.items() if f"'{name}" in str(error))
        clash = next(blamed, _hidden(error, folder)) if isinstance(error, ImportError | AttributeError) else None
        raise Invalid(f"{_file_and_line(error, folder) or source}: {clash or _explain(error)}") from None
    for clash in () if is_django_project(folder) else clashes.values():
        log.warning("%s", clash)
    return module


@contextmanager
def _prefer_users_agents(folder: Path) -> Iterator[None]:
    """Let the user's `agents.py` win over the `agents` that OpenAI's SDK installs, which Sayso does not need."""

    class Finder(MetaPathFinder):
        def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
            spec = PathFinder.find_spec(name, [str(folder)]) if name == "agents" else None
            return spec if spec and spec.origin else None

    sys.meta_path.insert(0, finder := Finder())
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def _import_file(path: Path) -> ModuleType:
    for module in list(sys.modules.values()):
        if vars(module).get("__file__") == str(path) if isinstance(module, ModuleType) else False:
            return module
    name = re.sub(r"\W", "_", path.stem)
    while name in sys.modules or ((taken := importlib.util.find_spec(name)) and taken.origin != str(path)):
        name = f"{name}_"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _clashes(folder: Path, file: Path, *, by_name: bool) -> dict[str, str]:
    """Return a warning for each module in `folder` that is named like one of Sayso's. Raise if `file` needs one."""
    found, fix = {}, WAY_OUT if is_django_project(folder) else "Rename it."
    text = file.read_text(errors="replace") if file.is_file() else ""
    for name in OWN_PACKAGES if folder != HOME else ():
        theirs = module_in(folder, name)
        if theirs is None or (theirs == file and not by_name):
            continue
        clash = f"{theirs} has the name of Sayso's own package {name!r}, so `import {name}` cannot reach it. {fix}"
        is_named = by_name and file.relative_to(folder).parts[0] in (name, f"{name}.py")
        if is_named or (name != "sayso" and re.search(rf"^\s*(import|from)\s+{name}\b", text, re.MULTILINE)):
            raise Invalid(clash)
        found[name] = clash
    return found


def _hidden(error: ImportError | AttributeError, folder: Path) -> str | None:
    """Return the explanation if the error came from an installed module that hides one of the user's in `folder`."""
    sought = error.name if isinstance(error, ImportError) else isinstance(error.obj, ModuleType) and error.obj.__name__
    name = (sought or "").partition(".")[0]
    theirs = module_in(folder, name)
    if theirs is None and name in OWN_PACKAGES and folder != HOME and any((folder / name).glob("*.py")):
        theirs = folder / name  # A package needs no `__init__.py`.
    if theirs is None or name not in sys.modules or getattr(sys.modules[name], "__file__", None) == str(theirs):
        return None
    return f"{theirs} has the name of the installed module {name!r}, so `import {name}` cannot reach it. Rename it."


@cache
def library_folders() -> tuple[str, ...]:
    """Return the folders of Python, installed packages and Sayso. No file there is the user's, wherever they are."""
    folders = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    return tuple(f"{folder}/" for folder in (*folders, *(HOME / name for name in OWN_PACKAGES)))


def _file_and_line(error: BaseException, folder: Path) -> str | None:
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        name = frame.filename
        if name.startswith(str(folder)) and not name.startswith(library_folders()) and "site-packages" not in name:
            return f"{name}, line {frame.lineno}"
    return None


def _explain(error: BaseException) -> str:
    if isinstance(error, DefinitionError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return f"{error}. Install it into Sayso's environment, {sys.prefix}."
    message = error.msg if isinstance(error, SyntaxError) else error
    return with_way_out(f"{type(error).__name__}: {str(message).removesuffix('.')}.")
