"""One approval: what it would do, why it needs a person, the evidence, and the decision."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals.answering import comments
from approvals.answering.deciding import Answer, UnseenWarnings, decide
from approvals.asking import deadlines
from approvals.evidence import attachments
from approvals.models import Approval, Choice
from approvals.pages import comparisons, live, receipts, values
from approvals.pages.evidence import Evidence
from approvals.queue.access import find_approval
from approvals.queue.reading import Dossier, dossiers
from people.refusals import Conflict, Forbidden, Invalid
from people.roles import Actor, Role
from people.signin import actor_of
from runs.control.typed import typed_result
from runs.reading.access import visible_runs


@require_http_methods(["GET", "HEAD", "POST"])
def approval(request: HttpRequest, approval_id: str) -> HttpResponse:
    if request.method == "POST":
        return _answer(request, find_approval(actor_of(request), approval_id))
    return _page(request, approval_id)


@require_safe
def attachment(request: HttpRequest, approval_id: str, number: int) -> HttpResponse:
    return attachments.response_for(dossiers([find_approval(actor_of(request), approval_id)])[0], number)


def _answer(request: HttpRequest, approval: Approval) -> HttpResponse:
    actor, posted = actor_of(request), request.POST
    word = posted.get("decision", "").strip().lower()
    try:
        if "comment" in posted:
            comments.comment(actor, approval.id, posted.get("comment", ""))
            return redirect(f"{approval.get_absolute_url()}#comments")
        typed = posted.get("result", "").strip() if word == Choice.HAPPENED else ""
        choice, text = posted.get("choice", ""), posted.get("answer", "")
        shown = receipts.read(request, approval.id)
        answer = Answer(
            word,
            posted.get("reason", ""),
            result=typed_result(approval.run.agent, approval.tool, typed) if typed else None,
            answer=(int(choice[:4]) if choice.isdecimal() else text) if word == Choice.ANSWER else None,
            warnings=shown.warnings,
            seen=shown.seen,
        )
        return receipts.onward(request, decide(actor, approval.id, answer), Choice(word))
    except (Invalid, Conflict, Forbidden) as refusal:
        wrote = "\n".join(filter(None, map(posted.get, ("result", "reason", "answer"))))
        problem = refusal.brief if isinstance(refusal, UnseenWarnings) else str(refusal)
        typed_in = {"problem": problem, "posted": posted, "tried": word, "wrote": wrote}
        return _page(request, approval.id, typed_in, refusal.status)


def _page(
    request: HttpRequest, approval_id: str, typed_in: dict[str, Any] | None = None, status: int = 200
) -> HttpResponse:
    """With `seen` in the address it answers a poll, and draws only the parts that can change."""
    actor = actor_of(request)
    pulse = live.pulse(actor, approval_id, request.GET.get("seen", ""))
    if pulse and request.GET.get("seen") == pulse:
        return HttpResponse(status=204)
    if deadlines.catch_up(approval := find_approval(actor, approval_id)):
        approval = find_approval(actor, approval_id)
    [dossier] = dossiers([approval])
    evidence = Evidence(approval, dossier.mask, actor)
    context: dict[str, Any] = live.live_parts(request, dossier, evidence, pulse) | {
        "dossier": dossier,
        "approval": approval,
        "run": approval.run,
        "is_admin": actor.has(Role.ADMIN),
        "may_edit": dossier.terms and dossier.terms.editable != [] and dossier.shown["args"],
        "value_address": values.addresses_for(approval),
        **_links(actor, dossier),
    }
    if not context["is_update"]:
        context |= evidence.shown() | {
            "differences": comparisons.since_superseded(dossier, context["step"]),
            "edits": comparisons.differences(dossier.shown["args"], dossier.edit.data["edit"]) if dossier.edit else [],
            "may_still_land": any(not doubt.returned for doubt in context["step"].doubts.values()),
        }
    return render(request, f"approvals/{approval.kind}.html", context | (typed_in or {}), status=status)


def _links(actor: Actor, dossier: Dossier) -> dict[str, Any]:
    """Return what the page needs in order to link only to runs that this person may open."""
    run, origins = dossier.approval.run, dossier.shown.get("origins", [])
    linked = {run.id, run.parent_id or run.id, *(each["run"] for each in origins if "run" in each)}
    seen = set(visible_runs(actor).filter(id__in=linked).values_list("id", flat=True))
    return {
        "run_is_hidden": run.id not in seen,
        "sees_parent": run.parent_id in seen,
        "origins": [each if each.get("run") in seen else {**each, "run": None} for each in origins],
    }
