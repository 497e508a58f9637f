"""The stream that keeps a browser's open pages up to date, and the topics that they can follow."""

from collections.abc import Collection, Mapping

from django.db.models import Count, Exists, Max, OuterRef, QuerySet, Subquery, Sum
from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.views.decorators.http import require_GET

from approvals import delays
from approvals.models import DelayedCall
from approvals.selectors.listing import count_pending
from approvals.views.versions import page_version, page_versions, queue_pulse
from console.dashboard.selectors import needs
from people.roles import Actor
from runs import clock
from runs.ids import is_id
from runs.models import Listener, Run, Signal
from runs.selectors.access import find_run
from runs.selectors.listing import stuck
from runs.states import State
from runs.streaming.responses import event_stream, reader_of
from runs.streaming.topics import Subject, Topic, versions
from runs.views.base import change_token
from runs.views.conversation import conversation_token
from sayso.exceptions import Invalid

MAX_TOPICS = 20


@require_GET
def stream(request: HttpRequest) -> HttpResponseBase:
    """Stream the versions of the topics that the address names, as in `?topic=approvals&topic=run:ID`."""
    names = set(request.GET.getlist("topic"))
    if not 0 < len(names) <= MAX_TOPICS:
        raise Invalid(f"Name from 1 to {MAX_TOPICS} topics.")
    return event_stream(request, versions({name: _topic(name) for name in names}, reader_of(request)))


def _topic(name: str) -> Topic:
    kind, _, key = name.partition(":")
    if name in LISTS:
        return Topic(LISTS[name], "")
    if kind in PAGES and is_id(key):
        return Topic(PAGES[kind], key)
    raise Invalid(f"There is no topic {name[:80]!r}.")


# The queue, with the delayed calls, and the dashboard's counts.


def _queue_pulses(_: Collection[str]) -> Mapping[str, object]:
    return {"": (queue_pulse(), _tally(delays.waiting_calls()))}


def _queue_version(actor: Actor, _: str) -> object:
    return count_pending(actor), DelayedCall.objects.exists() and _tally(delays.delayed_calls(actor))


def _needs_pulses(_: Collection[str]) -> Mapping[str, object]:
    paused, late = Run.objects.filter(state=State.PAUSED), Run.objects.filter(stuck(clock.now()))
    return {"": (queue_pulse(), _tally(paused), _tally(late))}


def _tally(rows: QuerySet[Run] | QuerySet[DelayedCall]) -> object:
    """Return how many rows there are and the newest's id, or False if there are none."""
    found = rows.aggregate(count=Count("id"), newest=Max("id"))
    return found["count"] > 0 and found


LISTS = {
    "approvals": Subject(_queue_pulses, _queue_version, reader_gap=2, shared_gap=0.3),
    "needs": Subject(_needs_pulses, lambda actor, _: needs(actor), reader_gap=5, shared_gap=1),
}


# The pages of one approval, run or conversation.


def _run_pulses(ids: Collection[str]) -> Mapping[str, object]:
    """Return, for each run, the events of its conversation, and the last signal if it waits for one.

    A signal that a run ignores adds no event, and its page shows it all the same.
    """
    alongside = Run.objects.filter(conversation=OuterRef("conversation")).values("conversation")
    events = Subquery(alongside.annotate(total=Sum("head_seq")).values("total"))
    listens = Exists(Listener.objects.filter(run=OuterRef("id")))
    rows = list(Run.objects.filter(id__in=ids).values_list("id", events, listens))
    signal = any(is_listening for *_, is_listening in rows) and Signal.objects.aggregate(Max("number"))
    return {id: (total, is_listening and signal) for id, total, is_listening in rows}


PAGES = {
    "approval": Subject(page_versions, page_version, reader_gap=1, shared_gap=0.1),
    "run": Subject(_run_pulses, lambda actor, id: change_token(find_run(actor, id)), reader_gap=1, shared_gap=0.15),
    "conversation": Subject(
        _run_pulses, lambda actor, id: conversation_token(find_run(actor, id)), reader_gap=1, shared_gap=0.15
    ),
}
