"""Puts an exception of users' code into words for the journal."""

import traceback
from pathlib import Path

import runs
import sayso
from runs.engine.isolation import with_way_out

_OWN_CODE = tuple(f"{Path(package.__file__ or '').parent}/" for package in (runs, sayso))


def message_of(error: BaseException) -> str:
    try:
        return str(error)[:10_000] or type(error).__name__
    except Exception:  # Printing an exception runs its author's code.
        return type(error).__name__


def describe(error: BaseException) -> str:
    name, message = type(error).__name__, message_of(error)
    return name if message == name else with_way_out(f"{name}: {message}")


def trace(error: BaseException) -> str:
    """The traceback, without the engine's own frames."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(_OWN_CODE)]
    return "".join(traceback.format_list(frames[-30:])) + describe(error)
