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
from evaluation.trials.verdict import OwnScores, TrialResult, score_trial
from runs.engine.catalog import Catalog
from runs.engine.loading import import_source
from sayso.exceptions import Invalid
from sayso.testing.script import OwnScore

# A process takes about as long to start as this many recorded trials take to play.
_TRIALS_A_PROCESS = 60


@dataclass(frozen=True)
class EvaluationPlan:
    """All that another process needs in order to set up the same evaluation."""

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


def play_cases(
    plan: EvaluationPlan, catalog: Catalog, cases: Sequence[Case], jobs: int | None = None
) -> Iterator[TrialResult]:
    """Play each case, and yield its result in the cases' order."""
    own = plan.own_scores()
    jobs = min(jobs or min(_cores(), len(cases) // _TRIALS_A_PROCESS), len(cases))
    if jobs <= 1:
        with open_stage(catalog, plan.policies) as stage:
            yield from (score_trial(stage.play(case), own) for case in cases)
        return
    # Not forked: an agent file may have started threads, as MCP clients do.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), initializer=bootstrap.set_up)
    try:
        with _ignoring_sigint():
            playing = pool.map(partial(_play, plan), cases)
        yield from playing
    except BrokenProcessPool:
        raise Invalid("A process that was playing cases died. Run with --jobs 1 to see at which case.") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _ignoring_sigint() -> ExitStack:
    """Ignore SIGINT, so that processes started meanwhile leave Ctrl-C to their parent."""
    stack = ExitStack()
    stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
    return stack


def _play(plan: EvaluationPlan, case: Case) -> TrialResult:
    with redirect_stdout(sys.stderr):  # What an agent prints must not end up in a report.
        stage, own = _stage(plan)
        return score_trial(stage.play(case), own)


@cache
def _stage(plan: EvaluationPlan) -> tuple[Stage, OwnScores]:
    gc.set_threshold(50_000)  # As the command's own process has it.
    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(open_stage(plan.catalog(), plan.policies)), plan.own_scores()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
