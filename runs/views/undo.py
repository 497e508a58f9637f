"""The page on which an operator picks a run's writes and undoes them."""

from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from people.roles import Actor, Role
from people.signin import actor_of
from runs.control import undoing
from runs.engine.reversible import PastWrite, Standing
from runs.history import History
from runs.models import Run
from runs.redaction.masking import Mask, mask_of
from runs.selectors.access import find_to_act
from runs.views.base import events_in_tree, header_context, is_put_off
from sayso.exceptions import Conflict, Invalid

PAGE_SIZE = 50


@dataclass(frozen=True)
class Row:
    """A write as the page shows it, with secrets masked."""

    write: PastWrite
    summary: str
    args: Any
    result: Any

    @classmethod
    def of(cls, write: PastWrite, mask: Mask) -> "Row":
        return cls(write, *map(mask.value, (write.summary, write.step.args, write.step.outcome.get("result"))))


@require_http_methods(["GET", "HEAD", "POST"])
def undo(request: HttpRequest, run_id: str) -> HttpResponse:
    """List a run's writes with what undoing each would do, or start the undo of those that were ticked."""
    actor = actor_of(request)
    actor.require(Role.OPERATOR, "undo a run's writes")
    run, problem = find_to_act(actor, run_id, "undo this run's writes"), None
    if is_put_off(request, events_in_tree(run)):
        return render(request, "runs/undo.html", header_context(request, run, "undo") | {"is_put_off": True})
    has_undos = not (run.outside or run.undoes_id)
    in_team = undoing.writes_in_team(actor, run, History.of(run)) if has_undos else []
    writes = [each for each in in_team if actor.token_reaches(each.run.agent)]
    ready = [each.path for each in writes if each.standing is Standing.READY]
    if request.method == "POST":
        try:
            started = _start(request, actor, run, ready)
            messages.success(request, "You asked for the undo. This run carries it out, the newest write first.")
            return redirect(started)
        except (Invalid, Conflict) as refusal:
            problem = refusal
    page, mask = Paginator(writes, PAGE_SIZE).get_page(request.GET.get("page")), mask_of(run)
    obstacle = undoing.why_not_undoable(run)
    context = header_context(request, run, "undo") | {
        "rows": [Row.of(each, mask) for each in page],
        "page": page,
        "ready": len(ready),
        "ready_here": 0 if obstacle else sum(each.standing is Standing.READY for each in page),
        "without_undo": sum(each.standing is Standing.NO_UNDO for each in writes),
        "ticked": ready if "all" in request.GET and request.method != "POST" else request.POST.getlist("step"),
        "obstacle": obstacle,
        "problem": problem and str(problem) != obstacle and str(problem),
    }
    return render(request, "runs/undo.html", context, status=problem.status if problem else 200)


def _start(request: HttpRequest, actor: Actor, run: Run, ready: list[str]) -> Run:
    if "all" in request.POST:
        if request.POST["all"] != str(len(ready)):
            raise Conflict("Nothing was undone, because the writes have changed since you opened this page.")
        return undoing.undo(actor, run.id, ready)
    if not (ticked := request.POST.getlist("step")):
        raise Invalid("Tick at least one write to undo.")
    return undoing.undo(actor, run.id, ticked)
