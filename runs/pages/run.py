"""One run: where it stands, its timeline as it grows, and the operator's controls."""

from dataclasses import asdict, fields
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from people.refusals import Conflict, Invalid
from people.roles import Role
from people.signin import actor_of
from runs import operating
from runs.access import find_run
from runs.history import History, earlier_runs
from runs.listing import one_of
from runs.masking import shown_records
from runs.models import PublishedAgent, Run
from runs.pages import timeline
from runs.pages.conversation import turns
from runs.standing import standings
from runs.states import LIVE, State, StepKind, StepState
from runs.sweeper import attended_agents
from runs.typed import typed_value
from sayso import Budget

EVENTS_A_PAGE = 500


@require_http_methods(["GET", "HEAD", "POST"])
def run(request: HttpRequest, run_id: str) -> HttpResponse:
    if request.method == "POST":
        return _operate(request, run_id)
    found = find_run(actor_of(request), run_id)
    return HttpResponse(status=204) if request.GET.get("after") == str(found.head_seq) else _page(request, found)


def _operate(request: HttpRequest, run_id: str) -> HttpResponse:
    actor = actor_of(request)
    try:
        action = one_of("action", request.POST.get("action", ""), ["pause", "resume", "cancel"])
        if action == "resume":
            run = operating.resume(actor, run_id, _resumption(request.POST))
        else:
            run = (operating.pause if action == "pause" else operating.cancel)(actor, run_id)
    except (Invalid, Conflict) as refusal:
        typed_in = {"problem": str(refusal), "posted": request.POST}
        return _page(request, find_run(actor, run_id), typed_in, refusal.status)
    messages.success(request, f"You {'cancelled' if action == 'cancel' else f'{action}d'} the run.")
    return redirect(run)


def _page(request: HttpRequest, run: Run, typed_in: dict[str, Any] | None = None, status: int = 200) -> HttpResponse:
    actor, records = actor_of(request), shown_records(run)
    history, [standing] = History(records), standings([run])
    at = _number(request, "at")
    last = min(_number(request, "until") or (at and at + EVENTS_A_PAGE // 2) or run.head_seq, run.head_seq)
    first = _number(request, "after") or max(0, last - EVENTS_A_PAGE)
    agent = PublishedAgent.objects.filter(name=run.agent).first()
    budget = (agent.budget if agent else asdict(Budget())) | history.budget
    writes = [step for step in history.steps if step.kind is StepKind.TOOL and step.effect != "read"]
    phase = "live" if run.state in LIVE else run.state
    context = {
        "run": run,
        "standing": standing,
        "lines": timeline.lines(records[first:last], history),
        "first": first,
        "at": at,
        "is_latest": last == run.head_seq,
        "waiting_for": timeline.waiting_for(standing.cause) if run.state == State.WAITING else None,
        "asking": [step for step in history.steps if step.approval],
        "is_model": bool(history.steps) and history.steps[0].kind is StepKind.MODEL,
        "writes": [step for step in writes if step.state is not StepState.PENDING],
        "unattended": run.state == State.QUEUED and run.agent not in attended_agents(),
        "budget": budget,
        "limits": [
            (name, request.POST.get(f"budget-{name}", limit)) for name, limit in budget.items() if limit is not None
        ],
        "suppliable": operating.suppliable(history),
        "turns": turns(earlier_runs(run)),
        "continuations": run.continuations.order_by("id"),
        "phase": phase,
        "phase_changed": request.GET.get("phase") != phase,
        "may_operate": actor.has(Role.OPERATOR),
        "may_continue": actor.has(Role.REQUESTER),
    }
    template = "runs/run_update.html" if "after" in request.GET else "runs/run.html"
    return render(request, template, context | (typed_in or {}), status=status)


def _resumption(posted: QueryDict) -> operating.Resumption:
    typed = {each.name: posted[key] for each in fields(Budget) if (key := f"budget-{each.name}") in posted}
    budget = {name: typed_value("The budget", str(text)) if str(text).strip() else None for name, text in typed.items()}
    supplied = None
    if result := posted.get("result", "").strip():
        step = posted.get("step", "")
        supplied = operating.Supplied(typed_value("The result", result), int(step[:9]) if step.isdecimal() else None)
    return operating.Resumption(budget, posted.get("note", "").replace("\r\n", "\n"), supplied)


def _number(request: HttpRequest, name: str) -> int:
    text = request.GET.get(name, "")
    return int(text[:9]) if text.isdecimal() else 0
