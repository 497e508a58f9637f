"""The page on which several approvals are reviewed and decided: those of a batch, or those ticked in the queue."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from approvals.answering import deciding, drafts
from approvals.answering.deciding import Answer
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.selectors import batches
from approvals.selectors.access import visible_approvals
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.selectors.listing import in_batch
from approvals.views import comparisons, evidence
from approvals.views.batch_form import DRAFT_IS_GONE, BatchForm, BatchItem, Pick
from people.signin import actor_of
from runs.ids import is_id
from runs.selectors.listing import one_of
from runs.sweeper import attended_agents
from sayso.exceptions import NotFound


@require_http_methods(["GET", "HEAD", "POST"])
def batch(request: HttpRequest, batch_id: str) -> HttpResponse:
    """Show a page of the batch's waiting approvals, or take the form that such a page sent."""
    if request.method == "POST":
        return _handle_post(request, batch_id)
    actor, after = actor_of(request), request.GET.get("after", "")
    members = visible_approvals(actor).filter(in_batch(batch_id))
    if (newest := members.order_by("id").last()) is None:
        raise NotFound("There is no such batch, or it is not yours to see.")
    if not batches.has_company(actor, newest):
        return redirect(newest)
    waiting = members.filter(state=ApprovalState.PENDING)
    page = (is_id(after) and batches.one_page(waiting.filter(id__gt=after))) or batches.one_page(waiting)
    return _render_form(request, BatchForm(request, page, Pick.APPROVE), batch_id)


@require_POST
def ticked(request: HttpRequest) -> HttpResponse:
    """Show exactly the approvals that were ticked in the queue, or take the form that such a page sent."""
    return _handle_post(request, "")


def _handle_post(request: HttpRequest, batch_id: str) -> HttpResponse:
    """Decide the approvals that the form names, or draw them again. One that came since is never among them."""
    actor, posted = actor_of(request), request.POST
    ids = deciding.checked_ids(actor, posted.getlist("id"))
    usual: str = Pick.LATER
    if "drawn" not in posted:  # It comes from the queue, whose button says what to begin with.
        usual = one_of("bulk decision", posted.get("decision", ""), [Pick.APPROVE, Pick.DROP])
    named = visible_approvals(actor).filter(id__in=filter(is_id, ids), kind=Kind.ACTION)
    problem = ""
    if "confirmed" in posted and "editing" not in posted:
        picks = {each: posted.get(f"pick-{each}", usual) for each in ids}
        if max(len(posted.get(name, "")) for name in ("reason", "changes")) > deciding.MAX_REASON:
            problem = f"Nothing was decided. A reason may be at most {deciding.MAX_REASON:,} characters long."
        elif Pick.SEND_BACK in picks.values() and not posted.get("changes", "").strip():
            problem = "Nothing was decided. Say what should change in those that you send back."
        elif {Pick.APPROVE, Pick.SEND_BACK, Pick.DROP}.isdisjoint(picks.values()):
            problem = "Nothing was decided, because you have not chosen to approve or drop any."
        else:
            return _render_results(request, _decide(request, list(named), picks), batch_id)
    form = BatchForm(request, batches.one_page(named), usual)
    return _render_form(request, form, batch_id, problem, left_out=len(ids) - len(form.items))


def _render_form(
    request: HttpRequest, form: BatchForm, batch_id: str, problem: str = "", left_out: int = 0
) -> HttpResponse:
    """Render the page. What all its items have in common is said once, at the top."""
    items = form.items
    waiting = [item for item in items if item.approval.pending]
    warned = [{(each.label, each.text) for each in item.warnings} for item in waiting]
    common = set.intersection(*warned) if len(waiting) > 1 else set()
    own_warnings = [(item, [each for each in item.warnings if (each.label, each.text) not in common]) for item in items]
    context = {
        "form": form,
        "rows": own_warnings,
        "warnings": [each for each in waiting[0].warnings if (each.label, each.text) in common] if common else [],
        "warned": [item for item, own in own_warnings if own and not item.draft and item.may_approve],
        "troubled": [item for item in items if _needs_another_look(request, item)],
        "tool": _shared(item.approval.tool for item in items),
        "agent": _shared(item.approval.run.agent for item in items),
        "requester": _shared(item.detail.approval.run.requested_for for item in items),
        "undoing": _shared(item.detail.undoing for item in waiting),
        "why_not": _shared(item.why_not for item in items),
        "all_alone": bool(items) and not any(item.detail.shown["terms"]["bulk"] for item in items),
        "may_decide": any(not item.why_not for item in items),
        "expires_at": min((item.approval.expires_at for item in waiting if item.approval.expires_at), default=None),
        "attended": attended_agents() if form.edited else (),
        "problem": problem,
        "left_out": left_out,
        **_rest(request, batch_id, [item.approval.id for item in items]),
    }
    return render(request, "approvals/batch.html", context, status=422 if problem else 200)


def _needs_another_look(request: HttpRequest, item: BatchItem) -> bool:
    """Return whether the choice that was made for an item has been set aside since the page was last drawn."""
    had_choice = request.POST.get(f"pick-{item.approval.id}", Pick.LATER) != Pick.LATER
    return bool(item.problem or item.unsent or (item.why_not and had_choice))


def _shared(values: Iterable[str]) -> str:
    """Return the value that all have, or an empty string if they differ."""
    return distinct.pop() if len(distinct := set(values)) == 1 else ""


def _rest(request: HttpRequest, batch_id: str, shown: list[str]) -> dict[str, Any]:
    rest = batches.rest_of(actor_of(request), batch_id, shown) if batch_id else None
    return {"batch": batch_id, "rest": rest, "last": max(filter(is_id, shown), default="")}


# Deciding, and the page that says what became of each.


@dataclass
class ItemResult:
    """What became of one approval. `detail` is as it was before, and None if this person may not see it."""

    id: str
    detail: ApprovalDetail | None
    draft: drafts.Edit | None
    outcome: str = "left"
    """approved, voted, passed, returned, dropped, refused, or left if nothing was chosen for it."""
    refusal: str = ""

    @property
    def summary(self) -> str:
        """The title of its edit, if there is one."""
        preview = self.draft and self.outcome not in ("returned", "dropped") and self.draft.preview
        return str(self.detail.mask.preview(preview).get("summary") or "") if self.detail and preview else ""

    @property
    def differences(self) -> Any:
        assert self.detail
        assert self.draft
        return comparisons.differences(self.detail.shown["args"], self.detail.mask.value(self.draft.args))


_OUTCOMES: dict[str, str] = {
    ApprovalState.APPROVED: "approved",
    ApprovalState.PENDING: "voted",
    ApprovalState.SUPERSEDED: "passed",
    ApprovalState.REJECTED: "dropped",
}


def _decide(request: HttpRequest, approvals: list[Approval], picks: dict[str, str]) -> list[ItemResult]:
    """Decide each approval as it was picked, with the edit and the warnings that its page showed."""
    actor, posted = actor_of(request), request.POST
    details = {each.approval.id: each for each in approval_details(approvals)}
    edited = drafts.latest(actor, approvals, [posted.get(f"draft-{each}", "") for each in picks])
    results, answers = {each: ItemResult(each, details.get(each), edited.get(each)) for each in picks}, {}
    for approval_id, pick in picks.items():
        result, (texts, seen) = results[approval_id], evidence.read_receipt(request, approval_id)
        if pick == Pick.DROP:
            answers[approval_id] = Answer(Choice.REJECT, posted.get("reason", ""), warnings=texts, seen=seen)
        elif pick == Pick.SEND_BACK:
            answers[approval_id] = Answer(Choice.REVISE, posted.get("changes", ""), warnings=texts, seen=seen)
        elif pick == Pick.APPROVE and (draft := result.draft):
            answers[approval_id] = Answer(
                Choice.EDIT, draft.reason, draft.args, preview=draft.preview, warnings=texts, seen=seen
            )
            if draft.problems or not draft.answered:
                result.outcome, result.refusal = "refused", "The tool has not accepted your edit."
        elif pick == Pick.APPROVE and posted.get(f"draft-{approval_id}"):
            result.outcome, result.refusal = "refused", DRAFT_IS_GONE
        elif pick == Pick.APPROVE:
            answers[approval_id] = Answer(Choice.APPROVE, warnings=texts, seen=seen)
    answers = {id: replace(each, shown_for=posted.get(f"for-{id}", "")) for id, each in answers.items()}
    for done in deciding.decide_each(actor, {id: each for id, each in answers.items() if not results[id].refusal}):
        results[done.id].outcome = _OUTCOMES[done.approval.state] if done.approval else "refused"
        if done.approval and picks[done.id] == Pick.SEND_BACK:
            results[done.id].outcome = "returned"
        results[done.id].refusal = str(done.refusal or "")
    return list(results.values())


def _render_results(request: HttpRequest, results: list[ItemResult], batch_id: str) -> HttpResponse:
    counts = Counter(each.outcome for each in results)
    done = {
        "approved": counts["approved"] + counts["voted"],
        "passed on": counts["passed"],
        "sent back": counts["returned"],
        "dropped": counts["dropped"],
    }
    recorded = [each for each in results if each.outcome not in ("refused", "left")]
    context = {
        "headline": ", ".join(f"{verb} {count}" for verb, count in done.items() if count) or "nothing was decided",
        "recorded": recorded,
        "delayed": sum(
            each.outcome == "approved" and bool(each.detail and "delay" in each.detail.shown) for each in results
        ),
        "tried": len(recorded) + counts["refused"],
        "sections": [
            ("Not recorded", [each for each in results if each.outcome == "refused"]),
            ("Left undecided", [each for each in results if each.outcome == "left"]),
            ("Recorded", sorted(recorded, key=lambda each: each.outcome == "approved" and not each.draft)),
        ],
        **_rest(request, batch_id, [each.id for each in results if each.detail]),
    }
    return render(request, "approvals/batch_results.html", context)
