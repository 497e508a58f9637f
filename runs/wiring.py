"""The two things that runs need from the layers above them. `console` connects both at start-up."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runs.gate import Gate

gate: "Gate"

wake: Callable[[str, str, bool], None]
"""`wake(run_id, agent, urgent)` says "look at this run". It never raises: the sweeper makes up for a lost message."""
