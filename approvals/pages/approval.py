"""One approval: what it would do, why it needs a person, the evidence, and the decision."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals import attachments, comments
from approvals.deciding import Answer, decide
from approvals.models import Approval, Choice
from approvals.pages import comparisons, receipts
from approvals.reading import dossiers, find_approval
from approvals.selection import listed
from approvals.terms import deciders, objection
from approvals.warnings import warnings_for
from people.refusals import Conflict, Forbidden, Invalid
from people.roles import Role
from people.signin import actor_of
from runs.history import History, earlier_runs
from runs.journal import Record, Type
from runs.masking import shown_records
from runs.pages import timeline
from runs.pages.conversation import turns
from runs.states import StepKind, StepState
from runs.steps import Step
from runs.typed import typed_value

EVIDENCE_LINES = 30


@require_http_methods(["GET", "HEAD", "POST"])
def approval(request: HttpRequest, approval_id: str) -> HttpResponse:
    found = find_approval(actor_of(request), approval_id)
    if request.method == "POST":
        return _answer(request, found)
    return HttpResponse(status=204) if request.GET.get("seen") == str(found.run.head_seq) else _page(request, found)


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
        choice, text = posted.get("choice", ""), posted.get("answer", "").replace("\r\n", "\n")
        answer = Answer(
            word,
            posted.get("reason", "").replace("\r\n", "\n"),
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
    actor, [dossier], records = actor_of(request), dossiers([approval]), shown_records(approval.run)
    history, warnings = History(records), warnings_for([dossier])[approval.id]
    step = history.steps[approval.step - 1]
    own = [record for record in records if record.step == approval.step]
    voters = [decision.actor for decision in dossier.decisions]
    context = {
        "dossier": dossier,
        "approval": approval,
        "run": approval.run,
        "step": step,
        "warnings": warnings,
        "receipt": receipts.issue(approval.id, warnings),
        "trail": timeline.lines(own, history),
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
        "next": listed(actor, "mine").exclude(id=approval.id).values_list("id", flat=True).first(),
    }
    context |= _evidence(approval, step, history, records) | (typed_in or {})
    return render(request, f"approvals/{approval.kind}.html", context, status=status)


def _evidence(approval: Approval, step: Step, history: History, records: list[Record]) -> dict[str, Any]:
    reply = history.steps[step.turn - 1]
    parts = list(reply.outcome.get("parts", [])) if reply.kind is StepKind.MODEL else []
    said = [message for each in history.said if each.seq < approval.seq for message in each.data["messages"]]
    parts += [{"kind": "text", "text": last["content"]} for last in said[-1:] if last["role"] == "assistant"]
    before = [
        r for r in records[1 : approval.seq - 1] if r.step not in (step.number, step.turn) and r.type is not Type.OPENED
    ]
    lines = timeline.lines(before, history)
    writes = [each for each in history.steps if each.effect not in ("", "read") and each is not step]
    return {
        "request_line": timeline.line(history.created, history),
        "turns": turns(earlier_runs(approval.run)),
        "stated_reason": "\n\n".join(part["text"] for part in parts if part["kind"] == "text").strip(),
        "plan": History(records[: approval.seq]).plan,
        "writes": [each for each in writes if each.state is not StepState.PENDING],
        "earlier_evidence": len(lines[:-EVIDENCE_LINES]),
        "evidence": lines[-EVIDENCE_LINES:],
    }
