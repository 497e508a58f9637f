"""The pages of grants: giving one with an approval, the list, and one grant with what it has let through."""

from collections.abc import Sequence
from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Case, When
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals.answering import granting
from approvals.answering.deciding import Answer, UnseenWarnings, decide, refusal_for
from approvals.evidence.warnings import warnings_for
from approvals.grants.selectors import find_grant, grant_details, started_under, visible_grants
from approvals.grants.standing import unended
from approvals.models import Approval, Choice, Kind
from approvals.policies.options import describe_duration
from approvals.selectors.access import find_approval
from approvals.selectors.details import ApprovalDetail, approval_details
from approvals.views import evidence
from approvals.views.grant_form import GrantForm
from people.narrowing import viewer_of
from people.roles import Actor
from people.signin import actor_of
from runs.journal import Journal
from runs.selectors.access import visible_runs
from sayso.exceptions import Forbidden, Invalid, NotFound

PAGE_SIZE, CALLS_LISTED = 25, 100


@require_http_methods(["GET", "HEAD", "POST"])
def give(request: HttpRequest, approval_id: str) -> HttpResponse:
    """Show the form, then say what the grant would cover and release, and then approve with it."""
    actor, posted = actor_of(request), request.POST
    approval = find_approval(actor, approval_id)
    if approval.kind != Kind.ACTION:
        raise NotFound("Only an action can be approved with a grant.")
    journal = Journal(approval.run)
    opened, [detail] = journal.opened(approval.seq), approval_details([approval])
    if isinstance(closed := refusal_for(actor, approval), Forbidden):
        raise closed
    if closed:  # Back comes here after a grant was given, and that is no error.
        return _back_to(request, approval, str(closed) if request.method == "POST" else "")
    try:
        offer = granting.offer_for(actor, journal, approval, opened)
    except Invalid as refusal:
        return _back_to(request, approval, str(refusal))
    form = GrantForm(posted if request.method == "POST" else None, opened, offer.most, detail.mask)
    context: dict[str, Any] = {"detail": detail, "approval": approval, "form": form}
    status = 200
    if form.is_valid() and posted.get("do") != "change":
        try:
            if posted.get("do") == "confirm":
                try:
                    return _confirm(request, approval, form)
                except UnseenWarnings as unseen:
                    context["problem"], status = unseen.brief, unseen.status
            review = _review(actor, journal, detail, form)
            return render(request, "approvals/grant_review.html", context | review, status=status)
        except Invalid as refusal:
            form.show(refusal)
    return render(request, "approvals/grant_form.html", context, status=Invalid.status if form.errors else 200)


def _back_to(request: HttpRequest, approval: Approval, why: str) -> HttpResponse:
    if why:
        messages.warning(request, why)
    return redirect(approval)


def _review(actor: Actor, journal: Journal, detail: ApprovalDetail, form: GrantForm) -> dict[str, Any]:
    """Return the context that says what a valid form's grant would cover, and which waiting calls it would release."""
    approval, asked = detail.approval, form.request()
    stored = granting.drawn_up(actor, journal, approval, journal.opened(approval.seq), asked)
    released = approval_details(each.approval for each in granting.would_release(actor, approval, stored))
    warnings = warnings_for([detail, *released], actor)
    pending = Approval.objects.filter(run__conversation=approval.run.conversation, state=approval.state)
    return {
        "shown": {"calls": stored["calls"], "same": detail.mask.value(stored["same"]), "total": stored["total"]},
        "length": describe_duration(form.cleaned_data["seconds"]),
        "open_to_change": _names(detail, [*asked.same, *asked.total]),
        "released": [(each, warnings[each.approval.id]) for each in released],
        "others_wait": pending.filter(tool=approval.tool).count() > len(released) + 1,
        "warnings": warnings[approval.id],
        "receipt": evidence.sign_receipt(approval.id, warnings[approval.id]),
    }


def _names(detail: ApprovalDetail, bounded: Sequence[str]) -> list[str]:
    """Return the arguments of the approved call that a grant leaves to the agent."""
    return [name for name in detail.shown["args"] if name not in bounded]


def _confirm(request: HttpRequest, approval: Approval, form: GrantForm) -> HttpResponse:
    shown, asked = evidence.read_receipt(request, approval.id), form.request(request.POST.get("releases", "").split())
    decide(
        actor_of(request), approval.id, Answer(Choice.APPROVE, warnings=shown.warnings, seen=shown.seen, grant=asked)
    )
    messages.success(request, "You approved {title}, and allowed more like it.", extra_tags=approval.id)
    return redirect("grant", approval.id)


@require_safe
def grants(request: HttpRequest) -> HttpResponse:
    """List the grants that this person may see, those that may be in force first."""
    actor = viewer_of(request)
    first = Case(When(pk__in=unended().values("pk"), then=0), default=1)
    page = Paginator(visible_grants(actor).order_by(first, "-pk"), PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"page": page, "grants": grant_details(page), "may_revoke": granting.may_revoke(actor)}
    return render(request, "approvals/grants.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def grant(request: HttpRequest, grant_id: str) -> HttpResponse:
    """Show a grant with the calls that it has let through, or revoke it."""
    actor = actor_of(request)
    if request.method == "POST":
        granting.revoke(actor, grant_id)
        messages.success(request, "No more calls start under this grant. One that has started is not stopped.")
        return redirect("grant", grant_id)
    row = find_grant(actor, grant_id)
    started = started_under(row, CALLS_LISTED + 1)
    seen = set(visible_runs(actor).filter(id__in={event.run_id for event, _ in started}).values_list("id", flat=True))
    context = {
        "grant": grant_details([row])[0],
        "detail": approval_details([row.approval])[0],
        "started": [(event, summary, event.run_id in seen) for event, summary in started[:CALLS_LISTED]],
        "has_more": len(started) > CALLS_LISTED,
        "may_revoke": granting.may_revoke(actor),
    }
    return render(request, "approvals/grant.html", context)
