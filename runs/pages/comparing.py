"""Two runs side by side, from where they part."""

import re
from functools import cached_property
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.refusals import Invalid, NotFound
from people.roles import Actor
from people.signin import actor_of
from runs import ids
from runs.hiding.masking import mask_of
from runs.history import History
from runs.journal import Erased, Journal, Type
from runs.journal.events import COPIED
from runs.models import Run
from runs.pages.address import number_in
from runs.pages.differences import aligned, shared_steps
from runs.pages.frame import frame
from runs.reading.access import find_run, visible_runs
from runs.reading.excerpts import read_steps
from runs.reading.outline import Outline
from runs.reading.standing import Standing, standings
from runs.steps import Step

PAGE = 30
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


class Side:
    """One of the two runs, whose steps are read as they are needed."""

    def __init__(self, name: str, standing: Standing) -> None:
        self.name, self.standing, self.run, self.history = name, standing, standing.run, History([standing.created])
        self._outline, self._mask = Outline(self.run), mask_of(self.run)
        self.is_model = bool(self._outline.turns)
        self._read: dict[int, Step] = {}

    def steps(self, after: int) -> list[Step]:
        """A page of them."""
        numbers = range(after + 1, min(after + PAGE, self.run.steps) + 1)
        if any(number not in self._read for number in numbers):
            self._read = {step.number: step for step in read_steps(self._outline, self._mask, after, PAGE)}
        return [self._read[number] for number in numbers]

    @cached_property
    def models(self) -> str:
        """Those of its first and its latest replies."""
        replies = sorted(self._outline.places[Type.REPLIED] + self._outline.places[COPIED])
        records = Journal(self.run).select(seq__in=replies[:PAGE] + replies[-PAGE:])
        return ", ".join(dict.fromkeys(each.data["model"] for each in records if each.type is Type.REPLIED))


def _comparison(run: Run, other: Run, skip: int) -> dict[str, Any]:
    runs = sorted([run, other], key=lambda each: (each.created_at, each.id))
    is_fork = runs[1].forked_from_id == runs[0].id
    names = ("The original", "The fork") if is_fork else ("The earlier run", "The later run")
    left, right = sides = list(map(Side, names, standings(runs)))
    # A fork's earlier steps are copies. The last few are read even so, since the original may have retried one since.
    shared = max(0, right.history.fork["step"] - PAGE // 2) if is_fork else 0
    while (same := shared_steps(left.steps(shared), right.steps(shared))) == PAGE:
        shared += PAGE
    start = shared + same + skip
    return {
        "sides": sides,
        "same_input": (left.history.input, left.history.context) == (right.history.input, right.history.context),
        "shared": shared + same,
        "pairs": aligned(left.steps(start), right.steps(start)),
        "skip": skip,
        "previous_skip": max(0, skip - PAGE),
        "next_skip": skip + PAGE if start + PAGE < max(run.steps, other.steps) else None,
    }
