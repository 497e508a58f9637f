"""Runs an agent in a unit test: the real engine, a scripted model, scripted decisions, and no server.

Under pytest, ask for the fixture `sayso`. Importing this loads no Django; opening a sandbox does.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sayso.exceptions import Misconfigured
from sayso.name_clashes import blocking_clashes
from sayso.testing.script import answer, approve, call, edit, happened, not_happened, reject, revise, score

if TYPE_CHECKING:
    from evaluation.unit import Sandbox

__all__ = ["answer", "approve", "call", "edit", "happened", "not_happened", "reject", "revise", "sandbox", "score"]


@contextmanager
def sandbox() -> Iterator["Sandbox"]:
    """Open an empty installation that lasts as long as the `with` block."""
    if clashes := list(blocking_clashes()):
        raise Misconfigured(" ".join(map(str, clashes)))
    from evaluation.sandbox import bootstrap

    bootstrap.set_up()
    from evaluation.sandbox.database import throwaway
    from evaluation.unit import Sandbox

    with throwaway():
        yield Sandbox()
