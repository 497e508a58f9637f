"""Scores every run that has ended, and tells a full recovery from a partial one."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial

from django.db import DatabaseError

from evaluation.models import Recovery, RunScore
from evaluation.scores import earlier_figures
from evaluation.scores.conduct import CONDUCT, Conduct, Score
from evaluation.scores.trace import TraceReader
from people.roles import Actor, Role
from runs import clock
from runs.conversations import earlier_runs
from runs.digests import Digest
from runs.history import History
from runs.journal import Journal, Record, Type
from runs.journal.events import STOPPED
from runs.models import Run
from runs.selectors.access import find_to_act
from runs.states import Flag, State
from sayso.exceptions import NotFound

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


def scores_of(run: Run, reader: TraceReader, explained: bool = True) -> dict[str, Score]:
    """Return the scores of one run. Its earlier turns and its children have scores of their own.

    Unless they are to be `explained`, findings do not name an earlier turn's source, so those are not all read.
    """
    if not explained:
        return Conduct(replace(reader.trace([run]), recall=partial(earlier_figures.sources, run))).scores()
    earlier = [each for each in earlier_runs(run) if not each.erased_at]
    return Conduct(reader.trace([run], earlier)).scores()


def score_ended_runs(digests: list[Digest]) -> None:
    """Score the runs in a batch that have ended, and store their scores. An undo is not its agent's conduct."""
    ended = {each.run.id: each for each in digests if each.run.ended and not each.run.undoes_id}
    reader = TraceReader(lambda run: ended[run.id].history if run.id in ended else History.of(run), with_children=False)
    usual, rows = cache(_usual), []
    for each in ended.values():
        try:
            rows.append(_scored(each, reader, usual))
        except DatabaseError:
            raise
        except Exception as error:  # One run that cannot be scored must not stop the figures of all the others.
            log.error("Run %s could not be scored (%s).", each.run.id, type(error).__name__)
    fields = ["version", "completed", *CONDUCT, "faults", "recovery", "degraded", "below"]
    RunScore.objects.bulk_create(rows, update_conflicts=True, update_fields=fields, unique_fields=["run"])


def mark_reviewed(actor: Actor, run_id: str) -> None:
    actor.require(Role.OPERATOR, "mark a recovery as reviewed")
    rows = RunScore.objects.filter(run=find_to_act(actor, run_id, "review this run"), recovery=Recovery.PARTIAL)
    if not rows.filter(reviewed_at=None).update(reviewed_by=actor.name, reviewed_at=clock.now()) and not rows.exists():
        raise NotFound("That run is not a partial recovery.")


def _scored(digest: Digest, reader: TraceReader, usual: Callable[[str], dict[str, float]]) -> RunScore:
    run = digest.run
    scores = scores_of(run, reader, False)
    before = (
        Journal(run).select(seq__lte=run.digested_seq, type__in=[*_EVENTS, Type.CLAIMED]) if run.digested_seq else []
    )
    row = RunScore(run=run, agent=run.agent, version=run.version, **{name: s.value for name, s in scores.items()})
    row.completed, row.degraded = run.state == State.COMPLETED, Flag.DEGRADED in run.flag_list
    row.faults = sorted(set(_faults([*before, *digest.records])))
    if row.completed and (row.faults or row.degraded):
        row.below = {name: value for name, value in usual(run.agent).items() if scores[name].value < value}
        row.recovery = Recovery.PARTIAL if row.degraded or row.below else Recovery.FULL
    return row


def _faults(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        if record.type is Type.CLAIMED and record.data["recovered"]:
            yield "crash"
        elif record.type in _EVENTS and record.data.get("fault") != STOPPED:
            yield _EVENTS[record.type]


def _usual(agent: str) -> dict[str, float]:
    """Return the scores that three in four of the agent's latest runs without a fault reach."""
    untroubled = RunScore.objects.filter(agent=agent, completed=True, recovery="").order_by("-run")
    rows = list(untroubled.values_list(*CONDUCT)[:USUAL_RUNS])
    columns = zip(CONDUCT, zip(*rows, strict=True), strict=True) if len(rows) >= FEWEST_RUNS else ()
    return {name: sorted(values)[len(values) // 4] for name, values in columns}
