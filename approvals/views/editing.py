"""Editing an approval: the form, and then the review of what the edit would do, where it is confirmed."""

import json
from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from approvals.answering import drafts, edits, signing
from approvals.answering.deciding import Answer, UnseenWarnings, decide, refusal_for
from approvals.edit_form import EditForm, check_size, raw_args
from approvals.evidence.warnings import warnings_for_edit
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.selectors.access import find_approval
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.views import comparisons, evidence
from people.roles import Actor
from people.signin import actor_of, passkeys
from runs.diffs.files import files_in
from runs.journal import Journal
from runs.redaction.masking import mask_of
from runs.sweeper import attended_agents
from runs.views.diffs import diff_page
from sayso.exceptions import Conflict, Forbidden, Invalid, NotFound

_QUICK_PREVIEW_SECONDS = 1.5


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, approval_id: str, draft_id: str = "") -> HttpResponse:
    """Show the edit form, or save what was posted as a draft and go on to its review."""
    actor, posted = actor_of(request), request.POST
    detail = _editable(actor, approval_id)
    approval, mask = detail.approval, mask_of(detail.approval.run)
    args, reason = Journal(approval.run).opened(approval.seq).data["args"], ""
    if request.method != "POST" and (closed := refusal_for(actor, approval)):
        return _no_longer_editable(request, approval, closed)
    problem: Invalid | Conflict | Forbidden | None = None
    if draft_id:
        draft = drafts.find(actor, approval, draft_id)
        args, reason = draft.args, draft.reason
        problem = draft.refusal(mask)
    is_raw = "raw" in posted or "raw" in request.GET
    form = EditForm(detail.shown, args, mask, posted if request.method == "POST" and not is_raw else None)
    if request.method == "POST":
        reason, problem = posted.get("reason", ""), None
        try:
            if not form.is_reshaping:
                made = drafts.propose(actor, approval, raw_args(posted.get("raw", "")) if is_raw else form.args, reason)
                return redirect("review_edit", approval.id, made.id)
        except (Invalid, Conflict, Forbidden) as refusal:
            problem = refusal
    form.show(problem.problems if isinstance(problem, Invalid) else {})
    is_raw = is_raw or (request.method != "POST" and form.is_too_long)
    raw = posted.get("raw", json.dumps(mask.value(args), indent=2, ensure_ascii=False)) if is_raw else None
    if request.method != "POST":
        check_size([node.text for node in form.root.walk()] if raw is None else [raw])
    context = {"detail": detail, "form": form, "raw": raw, "reason": reason, "problem": problem and str(problem)}
    return render(request, "approvals/edit.html", context, status=problem.status if problem else 200)


@require_http_methods(["GET", "HEAD", "POST"])
def review(request: HttpRequest, approval_id: str, draft_id: str) -> HttpResponse:
    """Show what a draft would change, or confirm it as the person's decision."""
    actor = actor_of(request)
    detail = _editable(actor, approval_id)
    approval = detail.approval
    if refusal := refusal_for(actor, approval):
        return _no_longer_editable(request, approval, refusal)
    draft = drafts.find(actor, approval, draft_id)
    stopped = None
    if request.method == "POST":
        # The preview counts as seen only if it was on the page that this came from.
        preview = draft.preview if request.POST.get("previewed") else None
        shown = evidence.read_receipt(request, approval.id)
        answer = Answer(
            Choice.EDIT, draft.reason, draft.args, preview=preview, warnings=shown.warnings, seen=shown.seen
        )
        try:
            shown_for = request.POST.get(f"for-{approval.id}", "")
            answer = replace(answer, passkey=evidence.read_passkey(request), shown_for=shown_for)
            return evidence.redirect_after_decision(request, decide(actor, approval.id, answer), Choice.EDIT)
        except (UnseenWarnings, signing.Unsigned, passkeys.Refused) as refusal:
            stopped = refusal
    has_worker = approval.run.agent in attended_agents()
    draft = drafts.await_answers(actor, {approval: draft}, _QUICK_PREVIEW_SECONDS).get(approval.id, draft)
    if draft.problems:
        return redirect("edit_draft", approval.id, draft_id)
    journal, mask = Journal(approval.run), mask_of(approval.run)
    after = edits.consequence(journal, approval, journal.opened(approval.seq), actor, draft.args)
    warnings = warnings_for_edit(detail, draft.args, draft.preview, actor)
    context: dict[str, Any] = {
        "detail": detail,
        "draft_id": draft_id,
        "answered": draft.answered,
        "has_worker": has_worker,
        "reason": draft.reason,
        "differences": comparisons.differences(detail.shown["args"], mask.value(draft.args)),
        "preview": mask.preview(draft.preview) if draft.preview else None,
        "terms": after.terms,
        "notes": mask.value(after.terms.notes),
        "suffices": after.state is ApprovalState.APPROVED,
        "warnings": warnings,
        "receipt": evidence.sign_receipt(approval.id, warnings),
        "problem": stopped.brief if isinstance(stopped, UnseenWarnings) else None,
    }
    if detail.must_be_signed:
        opened = journal.opened(approval.seq)
        asked = signing.Request(actor, detail, opened, edits.validated(approval.run, opened, draft.args), draft.preview)
        context["signing"] = evidence.signing_prompt(request, asked)
        context["passkey_problem"] = str(stopped) if stopped and not context["problem"] else ""
    return render(request, "approvals/review.html", context, status=stopped.status if stopped else 200)


@require_safe
def draft_diff(request: HttpRequest, approval_id: str, draft_id: str) -> HttpResponse:
    """Show any part of the diff in a draft's preview."""
    actor = actor_of(request)
    detail = _editable(actor, approval_id)
    preview = detail.mask.preview(drafts.find(actor, detail.approval, draft_id).preview or {})
    back = reverse("review_edit", args=[approval_id, draft_id])
    return diff_page(request, files_in(preview), preview.get("summary", ""), back, "Back to your edit")


def _no_longer_editable(request: HttpRequest, approval: Approval, refusal: Conflict | Forbidden) -> HttpResponse:
    """Redirect to the approval, which shows its state. Back comes here after a confirmed edit, and that is no error."""
    if isinstance(refusal, Forbidden):
        raise refusal
    if request.method == "POST":
        messages.warning(request, str(refusal))
    return redirect(approval)


def _editable(actor: Actor, approval_id: str) -> ApprovalDetail:
    [detail] = approval_details([find_approval(actor, approval_id)])
    if detail.approval.kind != Kind.ACTION:
        raise NotFound("Only an action has arguments to edit.")
    return detail
