"""The page of one approval, with its decision and the parts that are refreshed while it is open."""

from collections.abc import Callable
from typing import Any, Final
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_safe

from approvals import delays
from approvals.answering import answers, deadlines, deciding, granting, signing
from approvals.answering.deciding import Answer, UnseenWarnings, decide
from approvals.deciders import Deciders
from approvals.evidence import attachments
from approvals.evidence.later_events import correction
from approvals.evidence.warnings import warnings_for
from approvals.models import Approval, Choice, Kind
from approvals.selectors.access import find_approval
from approvals.selectors.batches import has_company
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.selectors.listing import listed
from approvals.terms import void_approvers, why_cannot_decide
from approvals.views import comparisons, evidence
from approvals.views.answer_form import NOT_SENT, AnswerForm
from approvals.views.delays import STOPPED
from approvals.views.evidence import Evidence, sign_receipt, signing_prompt
from approvals.views.versions import digest, state_token
from people.roles import Actor
from people.signin import actor_of
from runs.control.typed_values import typed_result
from runs.conversations import earlier_runs
from runs.diffs.files import files_in
from runs.ids import is_id
from runs.journal import Journal, Type
from runs.models import Run
from runs.redaction.masking import mask_of
from runs.selectors.access import visible_runs
from runs.selectors.excerpts import Excerpt, Outline
from runs.steps import Step
from runs.teams import RunTeams
from runs.views import timeline
from runs.views.base import number_in
from runs.views.conversation import turns
from runs.views.diffs import diff_page
from runs.views.step import shown_conversation, whole_value
from sayso.exceptions import Conflict, Forbidden, Invalid, NotFound


@require_http_methods(["GET", "HEAD", "POST"])
def approval(request: HttpRequest, approval_id: str) -> HttpResponse:
    """Show what a call would do, why it needs a person and the evidence, or take a decision or a comment."""
    if request.method == "POST":
        return _handle_post(request, find_approval(actor_of(request), approval_id))
    return _render_page(request, approval_id)


@require_safe
def attachment(request: HttpRequest, approval_id: str, which: int | str) -> HttpResponse:
    [detail] = approval_details([find_approval(actor_of(request), approval_id)])
    return attachments.response_for(detail, which, request.GET.get("size"))


@require_safe
def diff(request: HttpRequest, approval_id: str, edited: bool = False) -> HttpResponse:
    """Show any part of the approval's diff, or of the one that its editor confirmed."""
    [detail] = approval_details([find_approval(actor_of(request), approval_id)])
    preview = ((detail.edit.data.get("preview") if detail.edit else None) or {}) if edited else detail.preview
    back = detail.approval.get_absolute_url()
    return diff_page(request, files_in(preview), preview.get("summary", ""), back, "Back to the approval")


def _handle_post(request: HttpRequest, approval: Approval) -> HttpResponse:
    actor, posted = actor_of(request), request.POST
    word = posted.get("decision", "").strip().lower()
    form = None
    try:
        if "comment" in posted:
            deciding.comment(actor, approval.id, posted.get("comment", ""))
            return redirect(f"{approval.get_absolute_url()}#comments")
        if "stop" in posted:
            delays.stop(actor, approval.run_id, approval.step)
            messages.success(request, STOPPED)
            return redirect(approval)
        typed = posted.get("result", "").strip() if word == Choice.HAPPENED else ""
        choice, given = posted.get("choice", ""), posted.get("answer", "") if word == Choice.ANSWER else None
        if approval.kind == Kind.QUESTION and "schema" in (detail := approval_details([approval])[0]).shown:
            form = AnswerForm(detail, posted)
            if form.is_reshaping:
                return _render_page(request, approval.id, {"form": form})
            if closed := deciding.refusal_for(actor, approval):  # It matters more than any fault in the form.
                raise closed
            given = form.answer
        shown = evidence.read_receipt(request, approval.id)
        answer = Answer(
            word,
            posted.get("reason", ""),
            result=typed_result(approval.run.agent, approval.tool, typed) if typed else None,
            answer=given,
            position=int(choice[:4]) if choice.isdecimal() else None,
            warnings=shown.warnings,
            seen=shown.seen,
            shown_for=posted.get(f"for-{approval.id}", ""),
            passkey=evidence.read_passkey(request),
        )
        approval = decide(actor, approval.id, answer)
        if form and (again := answers.asked_again(approval)):
            return redirect(again)
        return evidence.redirect_after_decision(request, approval, Choice(word))
    except (Invalid, Conflict, Forbidden) as refusal:
        wrote = "\n".join(filter(None, map(posted.get, ("result", "reason", "answer"))))
        problem = refusal.brief if isinstance(refusal, UnseenWarnings) else str(refusal)
        typed_in: dict[str, Any] = {"problem": problem, "posted": posted, "tried": word, "wrote": wrote}
        if form:
            form.show(refusal.problems if isinstance(refusal, Invalid) else {})
            typed_in |= {"form": form, "wrote": form.in_words}
            if isinstance(refusal, Invalid) and any(node.error for node in form.root.walk()):
                typed_in["problem"] = NOT_SENT
        return _render_page(request, approval.id, typed_in, refusal.status)


def _render_page(
    request: HttpRequest, approval_id: str, typed_in: dict[str, Any] | None = None, status: int = 200
) -> HttpResponse:
    """Render the approval's page.

    With `seen` in the URL it answers a poll, and draws only the parts that can change.
    """
    actor = actor_of(request)
    pulse = state_token(actor, approval_id, request.GET.get("seen", ""))
    if pulse and request.GET.get("seen") == pulse:
        return HttpResponse(status=204)
    if deadlines.catch_up(approval := find_approval(actor, approval_id)):
        approval = find_approval(actor, approval_id)
    [detail] = approval_details([approval])
    evidence = Evidence(approval, detail.mask, actor)
    context: dict[str, Any] = live_parts(request, detail, evidence, pulse) | {
        "detail": detail,
        "approval": approval,
        "run": approval.run,
        "may_edit": detail.terms and detail.terms.editable != [] and detail.shown["args"],
        "value_address": value_url_builder(approval),
        **_links(actor, detail),
    }
    if approval.kind == Kind.QUESTION and "schema" in detail.shown and context["may_decide"]:
        context["form"] = AnswerForm(detail)
    if detail.must_be_signed and context["may_decide"] and not context["is_unchanged"]:
        opened = Journal(approval.run).opened(approval.seq)
        context["signing"] = signing_prompt(request, signing.Request(actor, detail, opened))
    if not context["is_update"]:
        context |= evidence.shown() | {
            "differences": comparisons.since_superseded(detail, context["step"]),
            "edits": comparisons.differences(detail.shown["args"], detail.edit.data["edit"]) if detail.edit else [],
            "may_still_land": any(not doubt.returned for doubt in context["step"].doubts.values()),
        }
    return render(request, f"approvals/{approval.kind}.html", context | (typed_in or {}), status=status)


def _links(actor: Actor, detail: ApprovalDetail) -> dict[str, Any]:
    """Return what the page needs in order to link only to runs that this person may open."""
    run, origins = detail.approval.run, detail.shown.get("origins", [])
    linked = {run.id, run.parent_id or run.id, *(each["run"] for each in origins if "run" in each)}
    seen = set(visible_runs(actor).filter(id__in=linked).values_list("id", flat=True))
    return {
        "run_is_hidden": run.id not in seen,
        "in_batch": has_company(actor, detail.approval),
        "sees_parent": run.parent_id in seen,
        "origins": [each if each.get("run") in seen else {**each, "run": None} for each in origins],
    }


# The parts that change while the page is open, and the poll that refreshes them.

TRAIL_LINES, COMMENTS = 40, 10


def live_parts(request: HttpRequest, detail: ApprovalDetail, evidence: Evidence, seen: str) -> dict[str, Any]:
    """Return the context of the parts that are refreshed.

    In a poll, `is_unchanged` says that the page already shows all of it.
    """
    actor, approval, is_update = actor_of(request), detail.approval, "seen" in request.GET
    history = evidence.fold(approval.step)
    warnings = warnings_for([detail], actor)[approval.id] if approval.pending else []
    step = history.steps[approval.step - 1]
    events = [each for each in history.records if each.step == approval.step]
    own = list(filter(evidence.may_show, events))
    trail, said = timeline.lines(own, history), [each for each in own if each.type is Type.COMMENTED]
    # What the page had when it was opened. Nothing that came later counts as read until the person says so.
    read = request.GET.get("read", "").split() if is_update else [each.id for each in warnings]
    loaded = number_in(request, "loaded") if is_update else approval.run.head_seq
    unread, box = (
        [each for each in warnings if each.id not in read],
        _decision_box(actor, detail, step, history.requesters),
    )
    shown = digest([approval.run.head_seq, box, [(each.id, each.text) for each in warnings]])
    may_hear_more = step.was_unknown and any(each.data["attempt"] not in step.answered for each in step.intents)
    poll = urlencode({"seen": seen, "shown": shown, "read": " ".join(read), "loaded": loaded})
    return box | {
        "is_update": is_update,
        "is_unchanged": request.GET.get("shown") == shown,
        "poll": poll if approval.pending or not step.settled or may_hear_more else "",
        "step": step,
        "hidden": evidence.hidden,
        "correction": correction(step, events),
        "warnings": warnings,
        "receipt": sign_receipt(approval.id, [each for each in warnings if each.id in read]),
        "unread": unread,
        "unread_receipt": sign_receipt(approval.id, unread),
        "comments": [each for each in said[-COMMENTS:] if each.seq <= loaded],
        "new_comments": [each for each in said[-COMMENTS:] if each.seq > loaded],
        "earlier_comments": len(said[:-COMMENTS]),
        "trail": trail[-TRAIL_LINES:],
        "earlier_trail": len(trail[:-TRAIL_LINES]),
        "next": listed(actor, "mine").exclude(id=approval.id).values_list("id", flat=True).first(),
    }


def _decision_box(actor: Actor, detail: ApprovalDetail, step: Step, requesters: list[str]) -> dict[str, Any]:
    """Return the context of the decision box: who has decided, and what this person can still do."""
    approval, lacks_right = detail.approval, why_cannot_decide(actor, detail.approval)
    why_not, cover = lacks_right or detail.why_seat_is_taken(actor), detail.cover_for(actor)
    deciders = Deciders.of(approval) if approval.pending else None
    is_yet_to_start = deciding.is_yet_to_start(approval, step)
    is_open = approval.kind == Kind.ACTION and (approval.pending or is_yet_to_start)
    void = [each.actor for each in detail.votes if each.seq in detail.void]
    is_delayed = (is_yet_to_start or step.released == approval.id) and delays.is_stoppable(approval.run, step)
    has_approved = is_open and actor.name in detail.voters
    return {
        "voters": detail.signatories,
        "stands_in_for": cover.absent.name if cover else "",
        "stand_in": detail.seats.get(actor.name) if not has_approved else None,
        "void": void_approvers(approval.run, step, requesters) if is_yet_to_start else void,
        "votes_left": approval.quorum - len(detail.voters),
        "why_not": why_not,
        "may_decide": approval.pending and not why_not and not has_approved,
        "may_grant": approval.pending and not why_not and granting.is_offered(actor, approval),
        "may_change_mind": is_open and not lacks_right and (has_approved or actor.name in detail.seats),
        "is_delayed": is_delayed,
        "may_stop": is_delayed and delays.may_stop(actor, approval.run, approval),
        "may_comment": deciding.may_comment(actor, approval),
        "deciders": deciders.in_words if deciders else [],
        "votes_to_be_had": deciders.votes_to_be_had if deciders else 0,
    }


# Values that the page has cut short.

Values = dict[str, tuple[Any, str]]
"""Each value and its style, by the name that its address gives it."""
_DATA: Final = ("args", "cause", "input", "messages", "reconcile", "result")


def value_url_builder(approval: Approval) -> Callable[[str, int, str], str]:
    """Return a page's `value_address`, with which `{% cut %}` links here and not to the run."""
    return lambda run_id, seq, field: reverse("approval_value", args=[approval.id, run_id, seq, field])


@require_safe
def value(request: HttpRequest, approval_id: str, run_id: str, seq: int, field: str) -> HttpResponse:
    """Show the whole of a value that the approval's page has cut short.

    An approver may not be able to open the run, so this serves what that page shows and nothing else.
    """
    actor = actor_of(request)
    approval = find_approval(actor, approval_id)
    values = _event_values(approval, seq, field, actor) if run_id == approval.run_id else _turn_values(approval, run_id)
    if field not in values:
        raise NotFound("This approval shows no such value.")
    return whole_value(request, None, "The whole text", *values[field])


def _event_values(approval: Approval, seq: int, field: str, viewer: Actor) -> Values:
    run, mask = approval.run, mask_of(approval.run)
    found = Journal(run).select(seq=seq) if seq <= run.head_seq else []
    if not found or not Evidence(approval, mask, viewer).may_show(found[0]):
        return {}
    if field == "conversation" and "order" in found[0].data:
        return {field: (shown_conversation(run, seq, mask), "fields")}
    record = mask.record(found[0])
    values: Values = {name: (record.data.get(name), "fields") for name in _DATA if name in record.data}
    if line := timeline.line(record, Excerpt(Outline(run), mask, [record.step])):
        values |= {name: (each, "fields") for name, each in (line.values or {}).items()}
        values["words"] = (line.text, "markdown" if line.voice == "claim" else "text")
        values["traceback"] = (line.traceback, "code")
    return values


def _turn_values(approval: Approval, run_id: str) -> Values:
    """Return both sides of an earlier turn, or the message of one that came while the approval was open."""
    others = Run.objects.filter(conversation=approval.run.conversation, parent=None)
    if not (run := others.filter(id=run_id).first() if is_id(run_id) else None):
        return {}
    if not RunTeams().may_tell(run, approval.run):
        return {}
    [turn] = turns([run])
    if run in earlier_runs(approval.run):
        return {"input": (turn.input, "text"), "output": (turn.output, turn.style)}
    is_later = run.id > approval.run.root_id and (approval.closed_at is None or run.created_at <= approval.closed_at)
    return {"input": (turn.input, "text")} if is_later else {}
