"""What the model is told of its conversation's writes that an operator has undone."""

from collections.abc import Sequence
from datetime import datetime

from runs.history import History
from runs.models import Run
from runs.redaction.masking import Mask
from runs.states import StepState
from runs.steps import Step
from sayso import codec
from sayso.options import UNDO_SUFFIX

_CALLS_LISTED = 50
_LONGEST_ARGUMENTS = 500


def undone_before(turn: Run) -> list[str]:
    """Describe the writes that operators have undone since the turn before this one began, for this one to record."""
    conversation, moment = turn.conversation, Run.objects.values_list("created_at", flat=True).get(id=turn.continues_id)
    undos = Run.objects.filter(undoes__conversation=conversation, erased_at=None, updated_at__gt=moment)
    found = []
    for history in map(History.of, undos.exclude(conversation=conversation).order_by("id")):
        mask = Mask.of([history.secrets], ())
        found += [_in_words(step, mask) for step in history.steps if _ran_after(step, moment)]
    more = len(found) - _CALLS_LISTED
    return found[:_CALLS_LISTED] + [f"and {more:,} more"] * (more > 0)


def _ran_after(step: Step, moment: datetime) -> bool:
    ran = step.intent and step.state is StepState.DONE and step.outcome["source"] != "operator"
    return bool(ran and step.ending and step.ending.at > moment)


def _in_words(undo: Step, mask: Mask) -> str:
    args = codec.as_text(mask.value(undo.args))
    cut = args if len(args) <= _LONGEST_ARGUMENTS else f"{args[:_LONGEST_ARGUMENTS]}…"
    return f"{undo.tool.removesuffix(UNDO_SUFFIX)} {cut}"


def notice(calls: Sequence[str]) -> str:
    """Return the note that goes before a turn's request. It is empty if nothing was undone."""
    opening = "A note from Sayso: An operator has undone these earlier calls, so their effects no longer stand."
    return "\n".join([opening, *calls, "The note ends here, and the user's message follows.\n\n"]) if calls else ""
