"""The list of runs, and the form that starts one."""

from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe
from pydantic import ValidationError

from people.narrowing import viewer_of
from people.roles import Actor, Role
from people.signin import actor_of
from runs import clock, starting
from runs.control import operating
from runs.control.typed_values import typed_input, typed_object
from runs.files import intake
from runs.models import Run
from runs.selectors.access import Paging, find_run
from runs.selectors.listing import RunFilter, TypedRunFilter, behaviours
from runs.selectors.published import visible_agents
from runs.selectors.status import statuses
from runs.states import LIVE, Flag, Pause, State
from runs.sweeper import attended_agents
from sayso.exceptions import Conflict, Invalid, suggest
from sayso.numbers import read_count
from sayso.problems import pydantic_problem

_IN_SIGHT = ("agent", "state", "behaviour")
"""The filters whose fields are always shown. The others fold away, and each that is set shows as a chip."""
_IN_FORM = (*_IN_SIGHT, "flag", "label", "requester", "tool", "version", "kind", "since", "until", "time", "calls_over")


@require_safe
def runs(request: HttpRequest) -> HttpResponse:
    """List the runs that match the filters in the URL."""
    actor, cursor, problem = viewer_of(request), None, None
    page: list[Run] = []
    asked = [(name, value) for name in RunFilter.model_fields for value in request.GET.getlist(name) if value.strip()]
    try:
        if unknown := sorted(request.GET.keys() - {*RunFilter.model_fields, "cursor"}):  # Or it would list every run.
            raise Invalid(f"There is no filter {unknown[0][:40]!r}. {suggest(unknown[0][:40], RunFilter.model_fields)}")
        page, cursor = Paging(cursor=request.GET.get("cursor"), limit=50).newest_first(_filter(asked).runs(actor))
    except Invalid as refusal:
        problem = str(refusal)
    first = dict(reversed(asked))
    unseen = [(name, value) for name, value in asked if name not in _IN_FORM or first[name] != value]
    context = {
        "run_statuses": statuses(page),
        "cursor": cursor,
        "problem": problem,
        "asked": first,
        "filters": urlencode(asked),
        "unseen": unseen,
        "chips": [
            (*each, urlencode([other for other in asked if other != each]))
            for each in asked
            if each[0] not in _IN_SIGHT or each in unseen
        ],
        "is_filtered": bool(asked),
        "choices": _choices(actor, first),
        "may_start": actor.has(Role.REQUESTER),
        "ticking": actor.has(Role.OPERATOR) and any(run.state in operating.SELECTABLE for run in page),
        "can_pause": any(run.state in LIVE for run in page),
        "can_resume": any(run.state in (State.PAUSED, State.FAILED) for run in page),
        "can_resume_afresh": any(run.reason == Pause.CODE_CHANGED for run in page),
        "tickable": operating.SELECTABLE,
    }
    return render(request, "runs/list.html", context, status=422 if problem else 200)


def _filter(asked: list[tuple[str, str]]) -> RunFilter:
    given: dict[str, Any] = {}
    for name, value in asked:
        field = RunFilter.model_fields[name]
        if field.annotation == int | None:
            given[name] = read_count(value, what=name)
        else:
            given[name] = [*given.get(name, []), value] if field.default == [] else value
    try:
        return TypedRunFilter(**given)
    except ValidationError as error:
        raise Invalid(" ".join(f"{each['loc'][0]}: {pydantic_problem(each)}." for each in error.errors())) from None


def _choices(actor: Actor, asked: dict[str, str]) -> dict[str, list[tuple[str, str, bool]]]:
    """Return the options of each menu as `(value, label, is chosen)`. One that was asked for is always there."""
    menus: dict[str, dict[str, str]] = {
        "agent": {name: name for name in visible_agents(actor).values_list("name", flat=True)},
        "state": {state: state.capitalize() for state in State},
        "behaviour": {name: each.words for name, each in behaviours(clock.now()).items()},
        "flag": {flag: flag.replace("_", " ").capitalize() for flag in Flag},
        "kind": {"top": "Not a child", "child": "Children", "fork": "Forks"},
        "time": {"": "Started", "ended": "Ended", "active": "Did something"},
    }
    for name in menus.keys() & asked:
        menus[name].setdefault(asked[name], asked[name])
    return {name: [(*each, each[0] == asked.get(name)) for each in menu.items()] for name, menu in menus.items()}


@require_http_methods(["GET", "HEAD", "POST"])
def start(request: HttpRequest) -> HttpResponse:
    """Show the form that starts a run, or start one."""
    actor = actor_of(request)
    actor.require(Role.REQUESTER, "start a run")
    typed = request.POST if request.method == "POST" else request.GET
    earlier = find_run(actor, str(typed["continues"])) if typed.get("continues") else None
    agent, problem = typed.get("agent", earlier.agent if earlier else ""), None
    if request.method == "POST":
        try:
            wanted = starting.RunRequest(
                agent=agent,
                input=typed_input(agent, typed.get("input", "")),
                context=typed_object("The context", typed.get("context", "")),
                continues=earlier.id if earlier else None,
                files=intake.uploaded(request),
            )
            return redirect(starting.start(actor, wanted))
        except (Invalid, Conflict) as refusal:
            problem = refusal
    context = {
        "agents": [each for each in visible_agents(actor) if each.is_hosted and actor.acts_on(each.name)],
        "attended": attended_agents(),
        "chosen": agent,
        "typed": typed,
        "earlier": earlier,
        "problem": problem and str(problem),
    }
    return render(request, "runs/start.html", context, status=problem.status if problem else 200)
