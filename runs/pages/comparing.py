"""Two runs side by side, from where they part."""

import re
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.refusals import Invalid, NotFound
from people.roles import Actor
from people.signin import actor_of
from runs import ids
from runs.access import find_run, visible_runs
from runs.history import History
from runs.journal import Erased
from runs.masking import shown_records
from runs.models import Run
from runs.pages.address import number_in
from runs.pages.differences import aligned, shared_steps
from runs.pages.frame import frame
from runs.standing import Standing, standings
from runs.states import StepKind

PAGE = 50
OFFERED = 20


@require_safe
def compare(request: HttpRequest, run_id: str) -> HttpResponse:
    actor, typed = actor_of(request), request.GET.get("with", "").strip()
    run = find_run(actor, run_id)
    context = frame(request, run, "compare") | {"typed": typed}
    try:
        other = _other(actor, run, typed) if typed else None
    except (Invalid, NotFound, Erased) as refusal:
        context |= {"problem": str(refusal), "offered": _offered(actor, run)}
        return render(request, "runs/choose.html", context, status=refusal.status)
    if other is None:
        return render(request, "runs/choose.html", context | {"offered": _offered(actor, run)})
    return render(request, "runs/compare.html", context | _comparison(run, other, number_in(request, "skip")))


def _other(actor: Actor, run: Run, typed: str) -> Run:
    """By its id, or by the address of any of its pages."""
    address = re.search(rf"/runs/({ids.PATTERN})\b", typed.lower())
    other = find_run(actor, address[1] if address else typed.lower())
    if other == run:
        raise Invalid("That is this run. Choose another one to compare it with.")
    return other


def _offered(actor: Actor, run: Run) -> dict[str, Any]:
    runs = visible_runs(actor).exclude(id=run.id).order_by("-id")
    groups = {
        "Its original": runs.filter(id=run.forked_from_id or ""),
        "Its forks": runs.filter(forked_from=run),
        f"The latest runs of {run.agent}": runs.filter(agent=run.agent),
    }
    return {name: found for name, group in groups.items() if (found := standings(list(group[:OFFERED])))}


def _comparison(run: Run, other: Run, skip: int) -> dict[str, Any]:
    runs = sorted([run, other], key=lambda each: (each.created_at, each.id))
    left, right = histories = [History(shown_records(each)) for each in runs]
    shared = shared_steps(left.steps, right.steps)
    start, is_fork = shared + skip, runs[1].forked_from_id == runs[0].id
    names = ("The original", "The fork") if is_fork else ("The earlier run", "The later run")
    return {
        "sides": [_side(*each) for each in zip(names, standings(runs), histories, strict=True)],
        "same_input": (left.input, left.context) == (right.input, right.context),
        "shared": shared,
        "pairs": aligned(left.steps[start : start + PAGE], right.steps[start : start + PAGE]),
        "skip": skip,
        "previous_skip": max(0, skip - PAGE),
        "next_skip": skip + PAGE if start + PAGE < max(len(left.steps), len(right.steps)) else None,
    }


def _side(name: str, standing: Standing, history: History) -> dict[str, Any]:
    replies = [step.ending for step in history.steps if step.kind is StepKind.MODEL and step.ending]
    return {
        "name": name,
        "standing": standing,
        "run": standing.run,
        "history": history,
        "is_model": bool(replies),
        "models": ", ".join(dict.fromkeys(reply.data["model"] for reply in replies if "model" in reply.data)),
    }
