"""The rest of a value that an approval's page has cut short.

An approver may not be able to open the run, so this serves what that page shows and nothing else.
"""

from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_safe

from approvals.models import Approval
from approvals.pages.evidence import Evidence
from approvals.queue.access import find_approval
from people.refusals import NotFound
from people.roles import Actor
from people.signin import actor_of
from runs.hiding.masking import mask_of
from runs.history import earlier_runs
from runs.ids import is_id
from runs.journal import Journal
from runs.models import Run
from runs.pages import timeline
from runs.pages.conversation import turns
from runs.pages.values import whole_value
from runs.reading.excerpts import Excerpt
from runs.reading.outline import Outline

Values = dict[str, tuple[Any, str]]
"""Each value and its style, by the name that its address gives it."""
_DATA = ("args", "cause", "input", "messages", "reconcile", "result")


def addresses_for(approval: Approval) -> Callable[[str, int, str], str]:
    """Return a page's `value_address`, with which `{% cut %}` links here and not to the run."""
    return lambda run_id, seq, field: reverse("approval_value", args=[approval.id, run_id, seq, field])


@require_safe
def value(request: HttpRequest, approval_id: str, run_id: str, seq: int, field: str) -> HttpResponse:
    actor = actor_of(request)
    approval = find_approval(actor, approval_id)
    values = _of_event(approval, seq, actor) if run_id == approval.run_id else _of_turn(approval, run_id)
    if field not in values:
        raise NotFound("This approval shows no such value.")
    return whole_value(request, None, "The whole text", *values[field])


def _of_event(approval: Approval, seq: int, viewer: Actor) -> Values:
    run, mask = approval.run, mask_of(approval.run)
    found = Journal(run).select(seq=seq) if seq <= run.head_seq else []
    if not found or not Evidence(approval, mask, viewer).may_show(found[0]):
        return {}
    record = mask.record(found[0])
    values: Values = {name: (record.data[name], "fields") for name in _DATA if name in record.data}
    if line := timeline.line(record, Excerpt(Outline(run), mask, [record.step], seq)):
        values |= {name: (each, "fields") for name, each in (line.values or {}).items()}
        values["words"] = (line.text, "markdown" if line.voice == "claim" else "text")
        values["traceback"] = (line.traceback, "code")
    return values


def _of_turn(approval: Approval, run_id: str) -> Values:
    """Both sides of an earlier turn, or the message of one that came while the approval was open."""
    others = Run.objects.filter(conversation=approval.run.conversation, parent=None)
    if not (run := others.filter(id=run_id).first() if is_id(run_id) else None):
        return {}
    [turn] = turns([run])
    if run in earlier_runs(approval.run):
        return {"input": (turn.input, "text"), "output": (turn.output, turn.style)}
    is_later = run.id > approval.run.root_id and (approval.closed_at is None or run.created_at <= approval.closed_at)
    return {"input": (turn.input, "text")} if is_later else {}
