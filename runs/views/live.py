"""The words of a reply that is still being written, for a run's pages and for `sayso run`."""

from dataclasses import dataclass, replace

from django.contrib.auth.decorators import login_not_required
from django.db.models import Max, Q
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.urls import reverse
from django.utils.crypto import constant_time_compare
from django.views.decorators.http import require_GET

from people.signin import actor_of
from runs.journal import Type
from runs.models import Run
from runs.models.journal import NOT_ROUTINE
from runs.selectors.access import find_run
from runs.states import State
from runs.streaming import relay
from runs.streaming.events import Position, StreamEvent, Text
from runs.streaming.following import BOUNDARIES
from runs.streaming.responses import event_stream, run_stream
from sayso.exceptions import NotFound
from sayso.text import for_terminal


@dataclass(frozen=True)
class LiveWords:
    """What `words.js` needs to show the reply that follows those in the journal."""

    run_id: str
    url: str
    replied: int
    """The last step whose reply is in the journal, or 0."""


def live_words(run: Run) -> LiveWords | None:
    """Return where a page finds a model agent's next words, or None if no reply can be under way."""
    if run.outside or run.state not in (State.QUEUED, State.RUNNING):
        return None
    boundaries = run.events.filter(NOT_ROUTINE, type__in=BOUNDARIES, seq__lte=run.head_seq)
    last = boundaries.aggregate(boundary=Max("seq"), replied=Max("step", filter=Q(type=Type.REPLIED)))
    after = str(Position(run.id, last["boundary"] or 0))
    return LiveWords(run.id, reverse("run_stream", args=[run.id], query={"after": after}), last["replied"] or 0)


@require_GET
def stream(request: HttpRequest, run_id: str) -> HttpResponseBase:
    """Stream a run to one of its pages."""
    return run_stream(request, find_run(actor_of(request), run_id), shown=_spelled_out)


async def _spelled_out(event: StreamEvent) -> StreamEvent:
    """Show the characters that hide or reorder text as their code points, as the rest of the page does."""
    return replace(event, delta=for_terminal(event.delta)) if isinstance(event, Text) else event


@login_not_required
@require_GET
def drafts(request: HttpRequest, run_id: str) -> HttpResponseBase:
    """Relay a run's encrypted drafts to a command of this installation."""
    if not constant_time_compare(request.headers.get(relay.PROOF_HEADER, ""), relay.proof_for(run_id)):
        raise NotFound("There is no such page.")
    return event_stream(request, relay.pieces_of(run_id))
