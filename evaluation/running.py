"""Plays a set of cases, in this process or spread over several."""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from functools import cache, partial

from approvals.policies.rules import Rule
from evaluation.cases.shape import Case
from evaluation.sandbox import bootstrap
from evaluation.scores.conduct import CONDUCT
from evaluation.trials.stage import Stage, open_stage
from evaluation.trials.standins import load_agents
from evaluation.trials.verdict import OwnScores, TrialResult, judge
from runs.engine.catalog import Catalog
from runs.engine.loading import import_source
from sayso.exceptions import Invalid
from sayso.testing.script import OwnScore

# A process takes about as long to start as this many recorded trials take to play.
_TRIALS_A_PROCESS = 60


@dataclass(frozen=True)
class Plan:
    """All that another process needs to set the same stage."""

    agents: tuple[str, ...]
    recorded: bool = False
    model: str | None = None
    policies: tuple[Rule, ...] | None = None
    scores: tuple[str, ...] = ()

    def catalog(self) -> Catalog:
        return load_agents(self.agents, recorded=self.recorded, model=self.model)

    def own_scores(self) -> OwnScores:
        found: dict[str, OwnScore] = {}
        for source in self.scores:
            if not (marked := [each for each in vars(import_source(source)).values() if isinstance(each, OwnScore)]):
                raise Invalid(f"{source} defines no score. Put @score, from sayso.testing, above a function.")
            for each in marked:
                if each.name in ("completion", *CONDUCT) or found.setdefault(each.name, each) is not each:
                    raise Invalid(f"{source}: there is a score named {each.name!r} already. Rename the function.")
        return found


def verdicts(plan: Plan, catalog: Catalog, cases: Sequence[Case], jobs: int | None = None) -> Iterator[TrialResult]:
    """One for each case, in their order."""
    own = plan.own_scores()
    jobs = min(jobs or min(_cores(), len(cases) // _TRIALS_A_PROCESS), len(cases))
    if jobs <= 1:
        with open_stage(catalog, plan.policies) as stage:
            yield from (judge(stage.play(case), own) for case in cases)
        return
    # Not forked: an agent file may have started threads, as MCP clients do.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), initializer=bootstrap.set_up)
    try:
        with _deaf_to_interrupts():
            playing = pool.map(partial(_play, plan), cases)
        yield from playing
    except BrokenProcessPool:
        raise Invalid("A process that was playing cases died. Run with --jobs 1 to see at which case.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _deaf_to_interrupts() -> ExitStack:
    """Processes that start meanwhile inherit this, and leave Ctrl-C to their parent."""
    stack = ExitStack()
    stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
    return stack


def _play(plan: Plan, case: Case) -> TrialResult:
    with redirect_stdout(sys.stderr):  # What an agent prints must not end up in a report.
        stage, own = _stage(plan)
        return judge(stage.play(case), own)


@cache
def _stage(plan: Plan) -> tuple[Stage, OwnScores]:
    gc.set_threshold(50_000)  # As the command's own process has it.
    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(open_stage(plan.catalog(), plan.policies)), plan.own_scores()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
