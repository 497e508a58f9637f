"""The page of a conversation, and the form that adds a turn to it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods

from people.roles import Actor
from people.signin import actor_of
from runs import starting, teams
from runs.control.typed_values import typed_input
from runs.conversations import earlier_runs
from runs.engine.cancelling import can_cancel
from runs.files import intake
from runs.gate import Backends
from runs.journal import Type
from runs.models import Event, Run
from runs.models.journal import NOT_ROUTINE
from runs.redaction.masking import mask_of
from runs.selectors.access import find_run, visible_runs
from runs.selectors.status import statuses
from runs.views import base
from runs.views.base import header_context, number_in
from runs.views.live import live_words
from sayso.exceptions import Conflict, Invalid
from sayso.files import FileReference


@dataclass(frozen=True)
class Turn:
    """One run of a conversation, as what was asked and what was answered."""

    run: Run
    input: Any
    files: list[FileReference]
    output: Any
    requester: str
    detail: str | None
    cause_seq: int
    """The event that holds its output or its detail."""
    style: str
    """How `{% cut %}` shows its output: only a model's words are Markdown."""


def turns(runs: list[Run]) -> list[Turn]:
    replies = Event.objects.filter(NOT_ROUTINE, run__in=runs, type=Type.REPLIED)
    by_model = set(replies.values_list("run", flat=True).distinct()) if runs else set()
    return [
        Turn(
            run=each.run,
            input=each.created.data["input"],
            files=each.created.data.get("files", []),
            output=each.output,
            requester=each.created.actor,
            detail=each.detail,
            cause_seq=each.cause_seq,
            style="markdown" if each.run.id in by_model else "fields",
        )
        for each in statuses(runs)
    ]


TURNS_SHOWN = 50
ASKS_SHOWN = 20


@require_http_methods(["GET", "HEAD", "POST"])
def conversation(request: HttpRequest, run_id: str, backends: Backends) -> HttpResponse:
    """Show a conversation, or add a turn to it."""
    actor = actor_of(request)
    run = find_run(actor, run_id)
    if not run.is_turn:
        whose = (
            "A child answers its parent" if run.parent_id else "An outside agent's thread goes on where the agent runs"
        )
        whose = "An undo only reverses another run's writes" if run.undoes_id else whose
        raise Conflict(f"{whose}, so it is no conversation to read or continue here.")
    if request.method != "POST":
        is_current = request.GET.get("seen") == conversation_token(run)
        return HttpResponse(status=204) if is_current else _render_page(request, run)
    # The turn that the sender had last read.
    last = find_run(actor, request.POST.get("continues") or run.id)
    try:
        wanted = starting.RunRequest(
            last.agent,
            typed_input(last.agent, request.POST.get("input", "")),
            continues=last.id,
            files=intake.uploaded(request),
            if_waiting=request.POST.get("if_waiting") or "queue",
        )
        started = starting.start(actor, wanted, backends=backends)
    except (Invalid, Conflict) as refusal:
        return _render_page(request, run, {"problem": str(refusal), "posted": request.POST}, refusal.status)
    return redirect(reverse("run_conversation", args=[started.id], fragment="input"))


def conversation_token(run: Run) -> str:
    """Return a token that changes with every event of the run's conversation."""
    return str(Run.objects.filter(conversation=run.conversation).aggregate(events=Sum("head_seq"))["events"])


def _render_page(
    request: HttpRequest, run: Run, typed_in: dict[str, Any] | None = None, status: int = 200
) -> HttpResponse:
    seen, (path, branches) = conversation_token(run), _path_through(actor_of(request), run)
    stop = min(number_in(request, "until") or len(path), len(path))
    shown = path[max(0, stop - TURNS_SHOWN) : stop]
    pending = defaultdict(list)
    places = base.pending_in(Run.objects.filter(teams.in_sight(actor_of(request)), conversation=run.conversation))
    for ask in base.asks(places[:ASKS_SHOWN], mask_of(run)):
        pending[ask.run.root_id].append(ask)
    open_turns = [each for each in path if not each.ended]
    context = header_context(request, run, "conversation") | {
        "thread": [(turn, pending[turn.run.id], branches[turn.run.id]) for turn in turns(shown)],
        "earlier": stop - len(shown),
        "later": len(path) - stop,
        "last": path[-1],
        "may_interrupt": bool(open_turns) and all(can_cancel(actor_of(request), each) for each in open_turns),
        "seen": seen,
        "live": next(filter(None, map(live_words, shown)), None) if stop == len(path) else None,
    }
    return render(request, "runs/thread.html", context | (typed_in or {}), status=status)


def _path_through(actor: Actor, run: Run) -> tuple[list[Run], dict[str, list[Run]]]:
    """Return the turns of the conversation through this run, and the other branches at each turn.

    After the run, the path follows the newest continuation each time.
    """
    onward: dict[str, list[Run]] = defaultdict(list)
    for each in visible_runs(actor).filter(conversation=run.conversation).exclude(continues=None).order_by("id"):
        onward[each.continues_id or ""].append(each)
    closed = actor.closed_agents  # Its agents may have been given to different teams since.
    path = [*(each for each in earlier_runs(run) if each.agent not in closed), run]
    while onward[path[-1].id]:
        path.append(onward[path[-1].id][-1])
    taken = set(path)
    return path, {turn.id: [each for each in onward[turn.id] if each not in taken] for turn in path}
