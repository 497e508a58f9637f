"""Carries the warnings that a page showed through its form to the decision, and says what became of that."""

from django.contrib import messages
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from approvals.evidence.warnings import Caution
from approvals.models import Approval, ApprovalState, Choice
from approvals.queue.selection import listed
from people.signin import actor_of

_CONFIRMATIONS = {
    Choice.APPROVE: "You approved {tool}.",
    Choice.EDIT: "You approved {tool} with your changes.",
    Choice.REJECT: "You rejected {tool}. It will not run, and the agent is told why.",
    Choice.HAPPENED: "Recorded: {tool} happened. It will not be repeated.",
    Choice.NOT_HAPPENED: "Recorded: {tool} did not happen.",
    Choice.ANSWER: "Your answer has gone to the agent.",
}


def issue(approval_id: str, warnings: list[Caution]) -> str:
    return signing.dumps([warning.text for warning in warnings], salt=f"warnings {approval_id}")


def read(request: HttpRequest, approval_id: str) -> list[str] | None:
    """None for a form that did not come from the page. `decide` then records the warnings as they stand."""
    try:
        return list(signing.loads(request.POST.get(f"shown-{approval_id}", ""), salt=f"warnings {approval_id}"))
    except signing.BadSignature:
        return None


def onward(request: HttpRequest, approval: Approval, choice: Choice) -> HttpResponse:
    """Back to the approval, which shows what follows from it. From the keyboard, on to the next."""
    if approval.state == ApprovalState.SUPERSEDED:
        messages.warning(request, "Your edit is saved. It needs more approval before it runs.")
        return redirect(approval)
    if approval.pending:
        messages.success(request, "Your approval is recorded. It needs another before it runs.")
    else:
        messages.success(request, _CONFIRMATIONS[choice].format(tool=approval.tool))
    if request.POST.get("then") == "next":
        return redirect(listed(actor_of(request), "mine").first() or "approvals")
    return redirect(approval)
