"""The rows of the table: what each times, who takes part, and what Sayso must reach."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.peers import trials
from benchmarks.peers.programs.work import TEXT_BYTES

PAYLOAD_MB = trials.STORED_STEPS * TEXT_BYTES / 1e6
STEPPING = ("sayso", "dbos", "langgraph", "bare")


@dataclass(frozen=True)
class Row:
    systems: tuple[str, ...]
    turn: Callable
    warm_up: Callable | None = None
    """Only what is timed has one, and only that is repeated."""


def _timed(systems, turn, **smaller):
    return Row(systems, turn, partial(turn, **smaller))


# In the order in which they run: bytes need the databases new, and kills leave the processes cold.
ROWS = {
    "bytes": Row(STEPPING, trials.storage),
    "read": _timed(STEPPING, partial(trials.in_a_row, effect="read"), steps=100),
    "write": _timed(STEPPING, partial(trials.in_a_row, effect="write"), steps=100),
    "runs": _timed(STEPPING, trials.many_runs, runs=50),
    "decision": _timed(("sayso", "dbos"), trials.decisions, runs=10),
    "kills": Row(("sayso", "dbos", "langgraph", "temporal"), trials.kills),
}


@dataclass(frozen=True)
class Figure:
    samples: str
    title: str
    unit: str
    share: float = 0.5
    """Which percentile of the samples it is."""
    must: float | None = None
    aim: float | None = None
    """Both are how many times better than the best peer, unless `limits`."""
    limits: tuple[float | None, float | None] = (None, None)
    """The most that Sayso's own figure must be, and aims to be."""
    more_is_better: bool = False
    digits: int = 2


FIGURES = [
    Figure("read", f"a read step, {trials.IN_A_ROW} in a row", "ms", must=2, aim=3),
    Figure("write", "an allowed write step, with its intent", "ms", must=1.2, aim=1.5),
    Figure("rate", f"{trials.RUNS} runs of 10 steps", "steps a second", must=2, aim=3, more_is_better=True, digits=0),
    Figure("processor", "processor time a step in those runs", "ms"),
    Figure("committed", "decision committed to next step, p50", "ms", must=1, aim=1.5, digits=1),
    Figure("committed", "decision committed to next step, p95", "ms", 0.95, must=1, aim=1.5, digits=1),
    Figure("called", "the same from the call that decides, p50", "ms", digits=1),
    Figure("bytes", f"stored for {trials.STORED_STEPS:,} steps", "MB", must=1, limits=(None, 1.5 * PAYLOAD_MB)),
    Figure("packed", "the same after `VACUUM FULL`", "MB"),
    Figure("repeats", f"writes repeated in {trials.KILLS} kills", "", limits=(0, 0), digits=0),
]
