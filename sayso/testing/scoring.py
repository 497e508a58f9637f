"""Scores of a user's own, for `sayso eval --scores`."""

from collections.abc import Callable
from typing import Any

from sayso.errors import DefinitionError
from sayso.signatures import parameters


class OwnScore:
    def __init__(self, function: Callable[..., object]) -> None:
        self.function, self.name = function, function.__name__.lower()
        self._takes = len(parameters(function))
        if self._takes not in (1, 2):
            raise DefinitionError(f"The score {self.name!r} must take (trace, case), or (trace) alone.")

    def __call__(self, trace: Any, case: Any = None) -> object:
        return self.function(*(trace, case)[: self._takes])


def score(function: Callable[..., object]) -> OwnScore:
    """Make a score of a function that returns a number from 0 to 1, a bool, or None where it does not apply."""
    return OwnScore(function)
