"""One approval: what it would do, why it needs a person, the evidence, and the decision."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals.deciding import Answer, decide
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.pages import comparisons
from approvals.pages.edit_form import EditForm
from approvals.pages.queue import listed
from approvals.reading import dossiers, find_approval
from approvals.terms import deciders, objection
from people.refusals import Conflict, Forbidden, Invalid
from people.roles import Role
from people.signin import actor_of
from runs.history import History, earlier_runs
from runs.journal import Journal, Type
from runs.pages import timeline
from runs.pages.conversation import turns
from runs.typed import typed_value

EVIDENCE_LINES = 30
_CONFIRMATIONS = {
    Choice.APPROVE: "You approved it.",
    Choice.EDIT: "You approved it with your changes.",
    Choice.REJECT: "You rejected it. It will not run, and the agent is told why.",
    Choice.HAPPENED: "Recorded: it happened. It will not be repeated.",
    Choice.NOT_HAPPENED: "Recorded: it did not happen.",
}


@require_http_methods(["GET", "HEAD", "POST"])
def approval(request: HttpRequest, approval_id: str) -> HttpResponse:
    if request.method == "POST":
        return _answer(request, approval_id)
    found = find_approval(actor_of(request), approval_id)
    return HttpResponse(status=204) if request.GET.get("seen") == str(found.run.head_seq) else _page(request, found)


def _answer(request: HttpRequest, approval_id: str) -> HttpResponse:
    actor, posted = actor_of(request), request.POST
    [dossier] = dossiers([find_approval(actor, approval_id)])
    word = posted.get("decision", "")
    form = EditForm(dossier.shown, posted) if word == Choice.EDIT and dossier.terms else None
    try:
        if form and not form.is_valid():
            raise Invalid("The edit was not saved. Correct what is marked below.")
        typed = posted.get("result", "").strip() if word == Choice.HAPPENED else ""
        result = typed_value("The result", typed) if typed else None
        reason = posted.get("reason", "").replace("\r\n", "\n")
        approval = decide(actor, approval_id, Answer(word, reason, form.args if form else None, result))
    except (Invalid, Conflict, Forbidden) as refusal:
        if form and isinstance(refusal, Invalid):
            form.show(refusal.problems)
        typed_in = {"problem": str(refusal), "posted": posted, "tried": word} | ({"form": form} if form else {})
        return _page(request, find_approval(actor, approval_id), typed_in, refusal.status)
    if approval.state == ApprovalState.SUPERSEDED:
        messages.warning(request, "Your edit is saved. It needs more approval before it runs.")
    elif approval.pending:
        messages.success(request, "Your approval is recorded. It needs another before it runs.")
    else:
        messages.success(request, _CONFIRMATIONS[Choice(word.strip().lower())])
    return redirect(approval)


def _page(
    request: HttpRequest, approval: Approval, typed_in: dict[str, Any] | None = None, status: int = 200
) -> HttpResponse:
    actor = actor_of(request)
    [dossier] = dossiers([approval])
    records = Journal(approval.run).read()
    history = History(records)
    step, earlier = history.steps[approval.step - 1], earlier_runs(approval.run)
    before = [r for r in records[1 : approval.seq - 1] if r.step != approval.step and r.type is not Type.OPENED]
    evidence = timeline.lines(before, history)
    voters = [decision.actor for decision in dossier.decisions]
    why_not = objection(actor, approval) or ("You have voted on this." if actor.name in voters else None)
    context = {
        "dossier": dossier,
        "approval": approval,
        "run": approval.run,
        "step": step,
        "request_line": timeline.line(history.created, history),
        "turns": turns(earlier),
        "earlier_evidence": len(evidence[:-EVIDENCE_LINES]),
        "evidence": evidence[-EVIDENCE_LINES:],
        "trail": timeline.lines([record for record in records if record.step == approval.step], history),
        "intents": [record for record in records if record.step == approval.step and record.type is Type.INTENDED],
        "differences": comparisons.since_superseded(dossier, step),
        "edits": comparisons.differences(dossier.shown["args"], dossier.edit.data["edit"]) if dossier.edit else [],
        "from_outsiders": comparisons.from_outsiders(dossier, history, earlier),
        "voters": voters,
        "votes_left": approval.quorum - len(voters),
        "why_not": why_not,
        "deciders": deciders(approval) if approval.pending else [],
        "is_admin": actor.has(Role.ADMIN),
        "may_still_land": any(not doubt.returned for doubt in step.doubts.values()),
        "next": listed(actor, "mine").exclude(id=approval.id).first(),
    }
    if approval.pending and not why_not and dossier.terms and dossier.terms.editable != [] and dossier.shown["args"]:
        context["form"] = EditForm(dossier.shown)
    template = "approvals/outcome.html" if approval.kind == Kind.OUTCOME else "approvals/action.html"
    return render(request, template, context | (typed_in or {}), status=status)
