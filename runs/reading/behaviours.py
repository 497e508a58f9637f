"""What a run can be found by having done."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q

from runs.journal import Type
from runs.models import Event
from runs.states import Flag, State
from sayso import memory, questions

STUCK_AFTER = timedelta(minutes=5)
_STARTED = Event.objects.filter(run=OuterRef("run"), step=OuterRef("step"), type=Type.INTENDED)
# A result that an operator or an earlier call supplied has neither a duration nor an intent.
_EXECUTED = Q(duration_ms__isnull=False) | Q(tool__in=(memory.PLAN, memory.NOTE, questions.NAME)) | Q(Exists(_STARTED))
_RAN = Q(Exists(Event.objects.filter(_EXECUTED, run=OuterRef("run"), tool=OuterRef("tool"), type=Type.SUCCEEDED)))


@dataclass(frozen=True)
class Behaviour:
    words: str
    run: Q | None = None
    """What holds of its row."""
    activity: Q | None = None
    """What holds of some row of its `Activity`."""
    is_of_tool: bool = False
    """Whether a filter by tool says which tool it was."""


def due(now: datetime) -> Q:
    """It waits for nothing but a worker."""
    return Q(due_at__lte=now, outside=False)


def stuck(now: datetime) -> Q:
    """No worker has taken it although it is due, or the one that has it has recorded nothing, for too long."""
    since = now - STUCK_AFTER
    return due(since) | Q(state=State.RUNNING, updated_at__lt=since, outside=False)


def behaviours(now: datetime) -> dict[str, Behaviour]:
    return {
        "write_failed_but_completed": Behaviour(
            "A write failed but the run completed", run=Q(state=State.COMPLETED, flags__contains=Flag.WRITE_FAILED)
        ),
        "repeated_tool": Behaviour(
            "Called one tool more than 3 times", activity=Q(calls_so_far__gt=3), is_of_tool=True
        ),
        "tool_ran": Behaviour("A tool ran", activity=_RAN, is_of_tool=True),
        "tool_error": Behaviour("A tool gave an error", activity=Q(errors__gt=0), is_of_tool=True),
        "retried": Behaviour("A tool was retried", activity=Q(retries__gt=0), is_of_tool=True),
        "refused": Behaviour("A call was refused", activity=Q(refused__gt=0), is_of_tool=True),
        "model_call": Behaviour("Called a model", activity=Q(model_calls__gt=0)),
        "model_error": Behaviour("A model call failed", activity=Q(model_errors__gt=0)),
        "served": Behaviour("Went on from a checkpoint", activity=Q(served__gt=0)),
        "recovered": Behaviour("Lost a worker and was taken up again", activity=Q(recoveries__gt=0)),
        "due": Behaviour("Is waiting for a worker", run=due(now)),
        "stuck": Behaviour("Is stuck", run=stuck(now)),
    }
