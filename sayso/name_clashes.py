"""Explains a clash between one of Sayso's top-level packages and another that has its name.

Names such as `people` and `runs` are common. Another package can hide Sayso's, by coming earlier on `sys.path`, or
replace it, by being installed into the same folder. This module imports none of them, so it works when they do not.
"""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

HOME = Path(__file__).resolve().parents[1]
OWN_PACKAGES = ("approvals", "console", "evaluation", "people", "runs", "sayso")
_MARK = b"# This line tells sayso.name_clashes that the package is Sayso's."
_CHECKED = tuple(name for name in OWN_PACKAGES if name != "sayso")


@dataclass(frozen=True)
class NameClash:
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"


def blocking_clashes() -> Iterator[NameClash]:
    """Yield the clashes that keep this process from importing Sayso."""
    for name in _CHECKED:
        own, found = HOME / name / "__init__.py", _origin(name)
        if not _is_saysos(own):
            cause = f"Sayso's own package {name!r}, in {own.parent}, has been overwritten or partly removed"
            others = _other_distributions(name)
            yield NameClash(f"{cause} by {_named(others)}.", _separate(others))
        elif found and found != own.resolve():
            yield _hidden_by(found, name)


def possible_clashes(folder: Path) -> Iterator[NameClash]:
    """Yield the clashes that leave Sayso's commands working, but break another package or the tests in `folder`."""
    for name in _CHECKED:
        if others := _other_distributions(name):
            cause = f"Sayso's own package {name!r} has taken the place of {_named(others)}, which no longer works."
            yield NameClash(cause, _separate(others))
        if (theirs := module_in(folder, name)) and not _is_saysos(theirs) and not is_django_project(folder):
            cause = f"{_shown(theirs)} has the name of Sayso's own package {name!r}."
            yield NameClash(f"{cause} Agents cannot import it, and it can stop `sayso.testing`.", "Rename it.")


def is_django_project(folder: Path) -> bool:
    """Check whether a folder holds the user's Django apps. Agents never import those, so their names do not matter."""
    return (folder / "manage.py").is_file()


def module_in(folder: Path, name: str) -> Path | None:
    """Return the file of the module or package of this name in a folder, if there is one."""
    return next((each for each in (folder / f"{name}.py", folder / name / "__init__.py") if each.exists()), None)


def _hidden_by(found: Path, name: str) -> NameClash:
    cause = f"{_shown(found)} has the name of Sayso's own package {name!r}, and hides it."
    if "site-packages" in found.parts and (others := _other_distributions(name)):
        return NameClash(f"{cause} It belongs to {_named(others)}.", _separate(others))
    return NameClash(cause, "Rename it, or keep the folder that holds it off Python's import path.")


def _origin(name: str) -> Path | None:
    """Return what `import name` gives or would give, without running it."""
    if module := sys.modules.get(name):
        origin = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    else:
        origin = spec.origin if (spec := find_spec(name)) else None
    return Path(origin).resolve() if origin else None


def _is_saysos(file: Path) -> bool:
    return file.is_file() and _MARK in file.read_bytes()


def _shown(file: Path) -> Path:
    return file.parent if file.name == "__init__.py" else file


def _other_distributions(name: str) -> list[str]:
    return sorted(set(_distributions().get(name, ())) - {"sayso"})


@cache
def _distributions() -> Mapping[str, list[str]]:
    from importlib.metadata import packages_distributions  # It reads the list of files of everything installed.

    return packages_distributions()


def _named(distributions: list[str]) -> str:
    return f"the installed package {' and '.join(map(repr, distributions))}" if distributions else "another package"


def _separate(distributions: list[str]) -> str:
    removal = f"run `pip uninstall {' '.join(distributions)}`" if distributions else "uninstall the other"
    return (
        f"Install Sayso in a virtual environment of its own. Or, if nothing here needs that package, {removal} "
        "and then install Sayso again with --force-reinstall."
    )
