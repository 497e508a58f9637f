"""Pausing, resuming or cancelling several runs: exactly the ones named, each on its own, with a result for each."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from people.refusals import Invalid, Refusal
from people.roles import Actor, Role
from runs.control import operating
from runs.ids import is_id
from runs.models import Run
from runs.reading.access import find_run, visible_runs
from runs.states import LIVE, State

MAX_RUNS = 200
ACTIONS: dict[str, Callable[[Actor, str], Run]] = {
    "cancel": operating.cancel,
    "pause": operating.pause,
    "resume": lambda actor, run_id: operating.resume(actor, run_id, operating.Resumption()),
}
TICKABLE = (*LIVE, State.PAUSED, State.FAILED)
"""The states in which at least one of the actions does something."""


@dataclass(frozen=True)
class Result:
    id: str
    run: Run | None = None
    refusal: Refusal | None = None


def checked_ids(actor: Actor, action: str, ids: Sequence[str]) -> list[str]:
    actor.require(Role.OPERATOR, f"{action} runs")
    if not 0 < len(ids) <= MAX_RUNS:
        raise Invalid(f"Choose from 1 to {MAX_RUNS} runs.", {"ids": "none, or too many"})
    return list(dict.fromkeys(each.strip() for each in ids))


def why_left_out(action: str, run: Run, chosen: Container[str]) -> str | None:
    """Return why the action would do nothing to a run, given the ids of all the runs that were chosen."""
    if action == "resume":
        return None if _resumes_with(run, chosen) else operating.why_not_resumable(run)
    is_possible = operating.can_pause(run) if action == "pause" else run.state in TICKABLE
    return None if is_possible else f"It is already {run.state}."


def operate_many(actor: Actor, action: str, ids: Sequence[str]) -> list[Result]:
    """Act on each run, ancestors first since they take their descendants along. The results are in the given order."""
    ids = checked_ids(actor, action, ids)
    before = visible_runs(actor).in_bulk(filter(is_id, ids))
    results: dict[str, Result] = {}
    done: set[str] = set()
    for run_id in sorted(ids, key=lambda each: before[each].depth if each in before else 0):
        try:
            run = find_run(actor, run_id)
            if not (action == "resume" and run.state in LIVE and _resumes_with(before.get(run_id, run), done)):
                run = ACTIONS[action](actor, run_id)
            results[run_id] = Result(run_id, run)
            done.add(run_id)
        except Refusal as refusal:
            results[run_id] = Result(run_id, refusal=refusal)
    return [results[run_id] for run_id in ids]


def _resumes_with(run: Run, others: Container[str]) -> bool:
    return run.state == State.PAUSED and run.awaits in others
