"""One approval: what it would do, why it needs a person, the evidence, and the decision."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals.answering import comments
from approvals.answering.deciding import Answer, decide
from approvals.asking.terms import deciders, objection
from approvals.evidence import attachments
from approvals.evidence.warnings import warnings_for
from approvals.models import Approval, Choice
from approvals.pages import comparisons, receipts
from approvals.pages.evidence import Evidence
from approvals.queue.access import find_approval, visible_approvals
from approvals.queue.reading import dossiers
from approvals.queue.selection import listed
from people.refusals import Conflict, Forbidden, Invalid
from people.roles import Role
from people.signin import actor_of
from people.tailored import Tailored
from runs.control.typed import typed_value
from runs.journal import Type
from runs.pages import timeline

_HEAD = Tailored(lambda actor, id: visible_approvals(actor).filter(id=id).values_list("run__head_seq"))
_NEXT = Tailored(lambda actor, id: listed(actor, "mine").exclude(id=id).values_list("id")[:1])


@require_http_methods(["GET", "HEAD", "POST"])
def approval(request: HttpRequest, approval_id: str) -> HttpResponse:
    actor, seen = actor_of(request), request.GET.get("seen")
    if request.method == "POST":
        return _answer(request, find_approval(actor, approval_id))
    if seen and (head := _HEAD.first(actor, approval_id)) and seen == str(head[0]):
        return HttpResponse(status=204)
    return _page(request, find_approval(actor, approval_id))


@require_safe
def attachment(request: HttpRequest, approval_id: str, number: int) -> HttpResponse:
    return attachments.response_for(dossiers([find_approval(actor_of(request), approval_id)])[0], number)


def _answer(request: HttpRequest, approval: Approval) -> HttpResponse:
    actor, posted = actor_of(request), request.POST
    word = posted.get("decision", "").strip().lower()
    try:
        if "comment" in posted:
            comments.comment(actor, approval.id, posted.get("comment", ""))
            return redirect(f"{approval.get_absolute_url()}#trail")
        typed = posted.get("result", "").strip() if word == Choice.HAPPENED else ""
        choice, text = posted.get("choice", ""), posted.get("answer", "")
        answer = Answer(
            word,
            posted.get("reason", ""),
            result=typed_value("The result", typed) if typed else None,
            answer=(int(choice[:4]) if choice.isdecimal() else text) if word == Choice.ANSWER else None,
            warnings=receipts.read(request, approval.id),
        )
        return receipts.onward(request, decide(actor, approval.id, answer), Choice(word))
    except (Invalid, Conflict, Forbidden) as refusal:
        wrote = posted.get("reason") or posted.get("answer")
        typed_in = {"problem": str(refusal), "posted": posted, "tried": word, "wrote": wrote}
        return _page(request, find_approval(actor, approval.id), typed_in, refusal.status)


def _page(
    request: HttpRequest, approval: Approval, typed_in: dict[str, Any] | None = None, status: int = 200
) -> HttpResponse:
    actor, [dossier], evidence = actor_of(request), dossiers([approval]), Evidence(approval)
    step, own, warnings = evidence.step, evidence.own, warnings_for([dossier])[approval.id]
    voters = dossier.voters
    context = {
        "dossier": dossier,
        "approval": approval,
        "run": approval.run,
        "step": step,
        "warnings": warnings,
        "receipt": receipts.issue(approval.id, warnings),
        "trail": timeline.lines(own, evidence.history),
        "intents": [record for record in own if record.type is Type.INTENDED],
        "differences": comparisons.since_superseded(dossier, step),
        "edits": comparisons.differences(dossier.shown["args"], dossier.edit.data["edit"]) if dossier.edit else [],
        "voters": voters,
        "votes_left": approval.quorum - len(voters),
        "why_not": objection(actor, approval) or ("You have voted on this." if actor.name in voters else None),
        "deciders": deciders(approval) if approval.pending else [],
        "is_admin": actor.has(Role.ADMIN),
        "may_comment": comments.may_comment(actor),
        "may_edit": dossier.terms and dossier.terms.editable != [] and dossier.shown["args"],
        "may_still_land": any(not doubt.returned for doubt in step.doubts.values()),
        "next": next(iter(_NEXT.first(actor, approval.id) or ()), None),
    }
    context |= evidence.shown() | (typed_in or {})
    return render(request, f"approvals/{approval.kind}.html", context, status=status)
