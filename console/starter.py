"""Copies the first agent's files to a newcomer's folder."""

import os
from pathlib import Path

from people.refusals import Invalid

FILES = ("agents.py", "policies.yaml", "cases/refund.yaml", "test_agents.py")
_PACKAGE = Path(__file__).resolve().parent
_IGNORED = b"# Sayso's database and its keys.\n.sayso/\n__pycache__/\n"


def write_to(folder: Path) -> list[str]:
    """Returns the names that it wrote. The files need each other, so a different one in the way stops them all."""
    in_wheel = _PACKAGE / "first_agent"
    source = in_wheel if in_wheel.is_dir() else _PACKAGE.parent / "examples" / "first_agent"
    wanted = {name: (source / name).read_bytes() for name in FILES} | {".gitignore": _IGNORED}
    missing = [name for name in wanted if not os.path.lexists(folder / name)]
    if taken := [name for name in FILES if name not in missing and _content(folder / name) != wanted[name]]:
        raise Invalid(
            f"{folder.absolute()} already has {', '.join(taken)}, so nothing was written. "
            "Name another folder: sayso init FOLDER"
        )
    try:
        for name in missing:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name in missing:
            with (folder / name).open("xb") as file:
                file.write(wanted[name])
    except OSError as error:
        raise Invalid(f"Cannot write to {error.filename or folder}: {error.strerror}. Name another folder.") from None
    return missing


def ignores_data(folder: Path) -> bool:
    return any(line.strip(b" /") == b".sayso" for line in _content(folder / ".gitignore").splitlines())


def _content(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:
        return b""
