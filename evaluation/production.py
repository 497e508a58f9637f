"""Scores every run that has ended, and tells a full recovery from a partial one."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from django.db import DatabaseError

from evaluation.models import Recovery, RunScore
from evaluation.scores.conduct import CONDUCT, Conduct, Score
from evaluation.scores.trace import Instructions, Trace, sources_in
from people.refusals import NotFound
from people.roles import Actor, Role
from runs import clock
from runs.access import find_run
from runs.digests import Digest
from runs.history import History, earlier_runs
from runs.journal import Journal, Record, Type
from runs.models import Run
from runs.states import Flag, State

log = logging.getLogger(__name__)
USUAL_RUNS = 100
FEWEST_RUNS = 5
FAULTS = {
    "crash": "a lost worker",
    "retry": "a failed attempt at a tool",
    "unknown": "a write with an unknown outcome",
    "fallback": "a tool that was down",
    "model": "a failed model call",
    "failure": "a failure, after which it was resumed",
}
_EVENTS = {
    Type.RETRYING: "retry",
    Type.UNKNOWN: "unknown",
    Type.FELL_BACK: "fallback",
    Type.MODEL_FAILED: "model",
    Type.FAILED: "failure",
}


def scores_of(run: Run, history_of: Callable[[Run], History], instructions: Instructions) -> dict[str, Score]:
    """Earlier turns count as sources only, and a child has scores of its own."""
    trace = Trace()
    for earlier in earlier_runs(run):
        trace.sources += [] if earlier.erased_at else sources_in(history_of(earlier))
    trace.add_turn(run, history_of(run), instructions[run.agent, run.version])
    return Conduct(trace).scores()


def digest(digests: list[Digest]) -> None:
    instructions, usual, rows = Instructions(), cache(_usual), []
    for each in (each for each in digests if each.run.ended):
        try:
            rows.append(_scored(each, instructions, usual))
        except DatabaseError:
            raise
        except Exception as error:  # One run that cannot be scored must not stop the figures of all the others.
            log.error("Run %s could not be scored (%s).", each.run.id, type(error).__name__)
    fields = ["version", "completed", *CONDUCT, "faults", "recovery", "degraded", "below"]
    RunScore.objects.bulk_create(rows, update_conflicts=True, update_fields=fields, unique_fields=["run"])


def mark_reviewed(actor: Actor, run_id: str) -> None:
    actor.require(Role.OPERATOR, "mark a recovery as reviewed")
    rows = RunScore.objects.filter(run=find_run(actor, run_id), recovery=Recovery.PARTIAL)
    if not rows.filter(reviewed_at=None).update(reviewed_by=actor.name, reviewed_at=clock.now()) and not rows.exists():
        raise NotFound("That run is not a partial recovery.")


def _scored(digest: Digest, instructions: Instructions, usual: Callable[[str], dict[str, float]]) -> RunScore:
    run = digest.run
    records = digest.records if len(digest.records) == run.head_seq else Journal(run).read()
    scores = scores_of(run, lambda each: History(records) if each is run else History.of(each), instructions)
    row = RunScore(run=run, agent=run.agent, version=run.version, **{name: s.value for name, s in scores.items()})
    row.completed, row.degraded = run.state == State.COMPLETED, Flag.DEGRADED in run.flag_list
    row.faults = sorted(set(_faults(records)))
    if row.completed and (row.faults or row.degraded):
        row.below = {name: value for name, value in usual(run.agent).items() if scores[name].value < value}
        row.recovery = Recovery.PARTIAL if row.degraded or row.below else Recovery.FULL
    return row


def _faults(records: Iterable[Record]) -> Iterator[str]:
    for record in (record for record in records if not record.copied):
        if record.type is Type.CLAIMED and record.data["recovered"]:
            yield "crash"
        elif record.type in _EVENTS:
            yield _EVENTS[record.type]


def _usual(agent: str) -> dict[str, float]:
    """What three in four of its latest untroubled runs reach."""
    untroubled = RunScore.objects.filter(agent=agent, completed=True, recovery="").order_by("-run")
    rows = list(untroubled.values_list(*CONDUCT)[:USUAL_RUNS])
    columns = zip(CONDUCT, zip(*rows, strict=True), strict=True) if len(rows) >= FEWEST_RUNS else ()
    return {name: sorted(values)[len(values) // 4] for name, values in columns}
