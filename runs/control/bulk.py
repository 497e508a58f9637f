"""Cancelling or resuming several runs: exactly the ones named, each on its own, with a result for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from people.refusals import Invalid, Refusal
from people.roles import Actor, Role
from runs.control import operating
from runs.models import Run
from runs.states import LIVE, State

MAX_RUNS = 200
ACTIONS: dict[str, Callable[[Actor, str], Run]] = {
    "cancel": operating.cancel,
    "resume": lambda actor, run_id: operating.resume(actor, run_id, operating.Resumption()),
}
STATES = {"cancel": (*LIVE, State.PAUSED, State.FAILED), "resume": (State.PAUSED, State.FAILED)}
"""Those in which each action does something."""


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


def operate_many(actor: Actor, action: str, ids: Sequence[str]) -> list[Result]:
    results = []
    for run_id in checked_ids(actor, action, ids):
        try:
            results.append(Result(run_id, ACTIONS[action](actor, run_id)))
        except Refusal as refusal:
            results.append(Result(run_id, refusal=refusal))
    return results
