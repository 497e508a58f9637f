"""The rows of the table: what each times, who takes part, and what Sayso must reach."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from benchmarks.peers import decisions, parallel_reads, takeovers, trials
from benchmarks.peers.programs.work import TEXT_BYTES

PAYLOAD_MB = trials.STORED_STEPS * TEXT_BYTES / 1e6
STEPPING = ("sayso", "dbos", "langgraph", "bare")


@dataclass(frozen=True)
class Row:
    systems: tuple[str, ...]
    turn: Callable
    warm_up: Callable | None = None
    """Only what is timed has one, and only that is repeated."""
    tenth: dict = field(default_factory=dict)
    """The arguments that make its turn a tenth of the size."""


def _timed(systems, turn, tenth, **smaller):
    return Row(systems, turn, partial(turn, **smaller), tenth)


# In the order in which they run: bytes need the databases new, and kills leave the processes cold.
ROWS = {
    "bytes": Row(STEPPING, trials.storage, tenth={"steps": trials.STORED_STEPS // 10}),
    "read": _timed(STEPPING, partial(trials.in_a_row, effect="read"), {"steps": trials.IN_A_ROW // 10}, steps=100),
    "write": _timed(STEPPING, partial(trials.in_a_row, effect="write"), {"steps": trials.IN_A_ROW // 10}, steps=100),
    "runs": _timed(STEPPING, trials.many_runs, {"runs": trials.RUNS // 10}, runs=50),
    "decision": _timed(("sayso", "dbos"), decisions.decisions, {"runs": decisions.DECISIONS // 10}, runs=10),
    "warned": _timed(("sayso", "dbos"), decisions.warned_decisions, {"runs": decisions.DECISIONS // 10}, runs=10),
    "batch": _timed(("sayso",), decisions.batch, {"items": decisions.BATCH // 10}, items=10),
    "takeover": Row(("sayso", "temporal"), takeovers.takeovers, tenth={"kills": takeovers.KILLS // 10}),
    "kills": Row(("sayso", "dbos", "langgraph", "temporal"), trials.kills, tenth={"count": trials.KILLS // 10}),
    # Last, because it gives Sayso's worker another agent.
    "reads": _timed(
        ("sayso", "langgraph", "pydantic-ai"),
        parallel_reads.turn,
        {"milliseconds": parallel_reads.READ_MS // 10},
        milliseconds=10,
    ),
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
    size: int = 0
    """The number that stands for `{}` in the title, at full size."""

    def at_a_tenth(self):
        """A limit in megabytes shrinks with the work."""
        limits = tuple(each and each / 10 for each in self.limits) if self.unit == "MB" else self.limits
        return replace(self, size=self.size // 10, limits=limits)

    @property
    def name(self):
        return self.title.format(f"{self.size:,}")


FIGURES = [
    Figure("read", "a read step, {} in a row", "ms", must=1.5, aim=2, size=trials.IN_A_ROW),
    Figure("write", "an allowed write step, with its intent", "ms", must=1, aim=2),
    Figure(
        "rate",
        "{} runs of 10 steps",
        "steps a second",
        must=1.2,
        aim=2,
        more_is_better=True,
        digits=0,
        size=trials.RUNS,
    ),
    Figure("processor", "processor time a step in those runs", "ms"),
    Figure("turn", parallel_reads.TITLE, "s", must=0.95, digits=3, size=parallel_reads.READ_MS),
    Figure("turn_overhead", "the same, less the time of one read", "ms", limits=(200, None), digits=0),
    Figure("committed", "decision committed to next step, p50", "ms", must=1, aim=1.5, digits=1),
    Figure("committed", "decision committed to next step, p95", "ms", 0.95, must=1, aim=1.5, digits=1),
    Figure("called", "the same from the call that decides, p50", "ms", must=1, aim=1.5, digits=1),
    Figure("warned", "the same when all the calls are identical, p50", "ms", must=1, aim=1.5, digits=1),
    Figure("batch", "deciding an item of a batch of {}", "ms", digits=1, size=decisions.BATCH),
    Figure("bytes", "stored for {} steps", "MB", must=1, limits=(None, 1.5 * PAYLOAD_MB), size=trials.STORED_STEPS),
    Figure("packed", "the same after `VACUUM FULL`", "MB"),
    Figure("takeover", "a killed worker's run moves again, p50 of {}", "s", limits=(2, None), size=takeovers.KILLS),
    Figure("takeover", "the slowest of those", "s", 1, limits=(2, None)),
    Figure("restart", "the same when embedded, with the restart of `sayso serve`", "s"),
    Figure("ready", "of that, after it says that it is ready", "s", limits=(0.25, None)),
    Figure("repeats", "writes repeated in {} kills", "", limits=(0, 0), digits=0, size=trials.KILLS),
]
