"""A conversation read as one thread, and the form that adds a turn to it."""

from collections import defaultdict
from typing import Any

from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from people.prepared import Prepared
from people.refusals import Conflict, Invalid
from people.roles import Actor
from people.signin import actor_of
from runs.control import starting
from runs.control.typed import typed_input
from runs.hiding.masking import mask_of
from runs.history import earlier_runs
from runs.models import Run
from runs.pages import asks
from runs.pages.address import number_in
from runs.pages.conversation import turns
from runs.pages.frame import frame
from runs.reading.access import find_run, visible_runs

TURNS_SHOWN = 50
ASKS_SHOWN = 20
_EVENTS = Prepared(lambda id: Run.objects.filter(conversation=id).values_list("conversation").annotate(Sum("head_seq")))


@require_http_methods(["GET", "HEAD", "POST"])
def thread(request: HttpRequest, run_id: str) -> HttpResponse:
    actor = actor_of(request)
    run = find_run(actor, run_id)
    if run.outside or run.parent_id:
        whose = (
            "An outside agent's thread goes on where the agent runs" if run.outside else "A child answers its parent"
        )
        raise Conflict(f"{whose}, so it is no conversation to read or continue here.")
    if request.method != "POST":
        return HttpResponse(status=204) if request.GET.get("seen") == _progress(run) else _page(request, run)
    # The turn that the sender had last read.
    last = find_run(actor, request.POST.get("continues") or run.id)
    try:
        wanted = starting.Request(last.agent, typed_input(last.agent, request.POST.get("input", "")), continues=last.id)
        started = starting.start(actor, wanted)
    except (Invalid, Conflict) as refusal:
        return _page(request, run, {"problem": str(refusal), "posted": request.POST}, refusal.status)
    return redirect(reverse("run_conversation", args=[started.id], fragment="input"))


def _progress(run: Run) -> str:
    return str(_EVENTS.all(run.conversation)[0][1])


def _page(request: HttpRequest, run: Run, typed_in: dict[str, Any] | None = None, status: int = 200) -> HttpResponse:
    seen, (path, branches) = _progress(run), _path_through(actor_of(request), run)
    stop = min(number_in(request, "until") or len(path), len(path))
    shown = path[max(0, stop - TURNS_SHOWN) : stop]
    pending = defaultdict(list)
    places = asks.pending_in(Run.objects.filter(conversation=run.conversation))
    for ask in asks.asks(places[:ASKS_SHOWN], mask_of(run)):
        pending[ask.run.root_id].append(ask)
    context = frame(request, run, "conversation") | {
        "thread": [(turn, pending[turn.run.id], branches[turn.run.id]) for turn in turns(shown)],
        "earlier": stop - len(shown),
        "later": len(path) - stop,
        "last": path[-1],
        "seen": seen,
    }
    return render(request, "runs/thread.html", context | (typed_in or {}), status=status)


def _path_through(actor: Actor, run: Run) -> tuple[list[Run], dict[str, list[Run]]]:
    """The turns before it and, following the newest each time, after it. With each turn, the other ways it went on."""
    onward: dict[str, list[Run]] = defaultdict(list)
    for each in visible_runs(actor).filter(conversation=run.conversation).exclude(continues=None).order_by("id"):
        onward[each.continues_id or ""].append(each)
    path = [*earlier_runs(run), run]
    while onward[path[-1].id]:
        path.append(onward[path[-1].id][-1])
    taken = set(path)
    return path, {turn.id: [each for each in onward[turn.id] if each not in taken] for turn in path}
