"""The page that sets two runs side by side."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import cached_property
from itertools import zip_longest
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from people.roles import Actor
from people.signin import actor_of
from runs import ids
from runs.history import History
from runs.journal import Erased, Journal, Type
from runs.journal.events import COPIED
from runs.models import Run
from runs.redaction.masking import mask_of
from runs.selectors.access import find_run, visible_runs
from runs.selectors.excerpts import Outline, read_steps
from runs.selectors.status import RunStatus, statuses
from runs.steps import Step
from runs.views.base import header_context, number_in
from sayso import codec
from sayso.exceptions import Invalid, NotFound


@dataclass(frozen=True)
class Pair:
    """One row of the comparison: a step of either run, or of both."""

    left: Step | None
    right: Step | None

    @property
    def sides(self) -> tuple[Step | None, Step | None]:
        return self.left, self.right

    @property
    def is_whole(self) -> bool:
        return bool(self.left and self.right)

    @cached_property
    def differs_in(self) -> list[str]:
        if not (self.left and self.right):
            return []
        ours, theirs = _aspects(self.left), _aspects(self.right)
        return [name for name in ours if ours[name] != theirs[name]]


def shared_steps(left: Sequence[Step], right: Sequence[Step]) -> int:
    """Count the leading steps that are the same in both runs, in what was asked and in what came of it."""
    parted = (index for index, pair in enumerate(zip(left, right, strict=False)) if Pair(*pair).differs_in)
    return next(parted, min(len(left), len(right)))


def aligned(left: Sequence[Step], right: Sequence[Step]) -> list[Pair]:
    """Pair up the steps of two runs.

    A step that only one run took stands alone, so that those after it are still set beside their like.
    """
    ours, theirs = ([(step.kind, step.tool) for step in steps] for steps in (left, right))
    blocks = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return [Pair(*pair) for _, a, b, c, d in blocks for pair in zip_longest(left[a:b], right[c:d])]


def _aspects(step: Step) -> dict[str, object]:
    """Return what is compared of a step.

    Times, keys and a model's call ids differ in any two runs, and are left out.
    """
    outcome = step.outcome
    parts = [part for part in outcome.get("parts", []) if part["kind"] != "thinking"]
    result = [outcome.get(name) for name in ("result", "output", "error", "reason", "unverified")]
    return {
        "call": (step.kind, step.tool),
        "arguments": codec.fingerprint(step.args),
        "state": step.state,
        "reply": codec.fingerprint([[part.get(name) for name in ("text", "tool", "args")] for part in parts]),
        "result": None if parts else codec.fingerprint(result),
    }


PAGE = 30
OFFERED = 20


@require_safe
def compare(request: HttpRequest, run_id: str) -> HttpResponse:
    """Show two runs side by side from where they diverge, or offer runs to compare with."""
    actor, typed = actor_of(request), request.GET.get("with", "").strip()
    run = find_run(actor, run_id)
    context = header_context(request, run, "compare") | {"typed": typed}
    try:
        other = _other(actor, run, typed) if typed else None
    except (Invalid, NotFound, Erased) as refusal:
        context |= {"problem": str(refusal), "offered": _candidates(actor, run)}
        return render(request, "runs/choose.html", context, status=refusal.status)
    if other is None:
        return render(request, "runs/choose.html", context | {"offered": _candidates(actor, run)})
    return render(request, "runs/compare.html", context | _comparison(run, other, number_in(request, "skip")))


def _other(actor: Actor, run: Run, typed: str) -> Run:
    """Find the run to compare with, by its id or by the URL of any of its pages."""
    address = re.search(rf"/runs/({ids.PATTERN})\b", typed.lower())
    other = find_run(actor, address[1] if address else typed.lower())
    if other == run:
        raise Invalid("That is this run. Choose another one to compare it with.")
    return other


def _candidates(actor: Actor, run: Run) -> dict[str, Any]:
    runs = visible_runs(actor).exclude(id=run.id).order_by("-id")
    groups = {
        "Its original": runs.filter(id=run.forked_from_id or ""),
        "Its forks": runs.filter(forked_from=run),
        f"The latest runs of {run.agent}": runs.filter(agent=run.agent),
    }
    return {name: found for name, group in groups.items() if (found := statuses(list(group[:OFFERED])))}


class Side:
    """One of the two runs, whose steps are read as they are needed."""

    def __init__(self, name: str, run_status: RunStatus) -> None:
        self.name, self.run_status, self.run, self.history = (
            name,
            run_status,
            run_status.run,
            History([run_status.created]),
        )
        self._outline, self._mask = Outline(self.run), mask_of(self.run)
        self.is_model = bool(self._outline.replies)
        self._read: dict[int, Step] = {}

    def steps(self, after: int) -> list[Step]:
        """Return a page of the steps that follow step `after`."""
        numbers = range(after + 1, min(after + PAGE, self.run.steps) + 1)
        if any(number not in self._read for number in numbers):
            self._read = {step.number: step for step in read_steps(self._outline, self._mask, after, PAGE)}
        return [self._read[number] for number in numbers]

    @cached_property
    def models(self) -> str:
        """The names of the models that gave its first and its latest replies."""
        replies = sorted(self._outline.places[Type.REPLIED] + self._outline.places[COPIED])
        records = Journal(self.run).select(seq__in=replies[:PAGE] + replies[-PAGE:])
        return ", ".join(dict.fromkeys(each.data["model"] for each in records if each.type is Type.REPLIED))


def _comparison(run: Run, other: Run, skip: int) -> dict[str, Any]:
    runs = sorted([run, other], key=lambda each: (each.created_at, each.id))
    is_fork = runs[1].forked_from_id == runs[0].id
    names = ("The original", "The fork") if is_fork else ("The earlier run", "The later run")
    left, right = sides = list(map(Side, names, statuses(runs)))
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
