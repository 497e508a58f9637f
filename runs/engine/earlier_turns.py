"""What the earlier turns of a conversation mean for a turn that a worker has just claimed."""

from django.db.models import Q

from runs.conversations import latest_earlier, line_to
from runs.engine import cancelling, pacing
from runs.engine.lease import Lease
from runs.engine.writer import Waiting
from runs.journal import Entry, Type
from runs.llm import undone_writes
from runs.models import Run
from runs.states import ENDED, Flag, Pause, Wait


def await_end(lease: Lease) -> None:
    """Park a turn that has not begun while an earlier one is still at work."""
    if not lease.history.steps and (awaited := _unfinished_before(lease.run)):
        if spent := pacing.exceeded(lease, None):
            lease.pause(Pause.BUDGET, spent)
        lease.park(Waiting(Wait.TURN, awaits=awaited))


def inherit(lease: Lease) -> None:
    """Pass on to a turn the taint of those before it, and tell it of their writes that have been undone."""
    run = lease.run
    if Flag.TAINTED not in run.flag_list and (source := latest_earlier(run, Q(flags__contains=Flag.TAINTED))):
        lease.commit(Entry(Type.INHERITED, {"run": source.id, "flags": [Flag.TAINTED]}))
    if not (lease.history.steps or lease.history.undone_before) and (undone := undone_writes.undone_before(run)):
        lease.commit(Entry(Type.UNDO_NOTED, {"calls": undone}))


def _unfinished_before(run: Run) -> str | None:
    """Return the id of an earlier turn that has not ended, or of a cancelled run with a call still under way."""
    if run.continues_id is None:
        return None
    at_work = Run.objects.filter(~Q(state__in=ENDED) | cancelling.is_winding_up(), conversation=run.conversation)
    if not (others := list(at_work.exclude(id=run.id).order_by("id"))):
        return None
    turns = set(line_to(run.continues_id).exclude(state__in=ENDED).values_list("id", flat=True))
    return next((each.id for each in others if each.id in turns or each.ended), None)
