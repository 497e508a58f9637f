"""Carries the warnings that a page showed through its form to the decision, and says what became of that."""

from contextlib import suppress
from typing import NamedTuple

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
    Choice.REJECT: "You rejected {tool}. It will not run, and the agent is told so.",
    Choice.RETRACT: "You took back your approval of {tool}.",
    Choice.HAPPENED: "Recorded: {tool} happened. It will not be repeated.",
    Choice.NOT_HAPPENED: "Recorded: {tool} did not happen.",
    Choice.ANSWER: "Your answer has gone to the agent.",
}


class Receipt(NamedTuple):
    """The warnings that a form's page showed, as `Answer` takes them."""

    warnings: list[str] | None = None
    seen: list[str] | None = None


def issue(approval_id: str, warnings: list[Caution]) -> str:
    return signing.dumps({each.id: each.text for each in warnings}, salt=f"receipt {approval_id}", compress=True)


def read(request: HttpRequest, approval_id: str) -> Receipt:
    """A receipt that is not valid shows no warning. A request with none came from no page, and is like the API's."""
    if not (receipts := request.POST.getlist(f"shown-{approval_id}")):
        return Receipt()
    shown: dict[str, str] = {}
    for signed in receipts:
        with suppress(signing.BadSignature):
            shown |= signing.loads(signed, salt=f"receipt {approval_id}")
    return Receipt(list(shown.values()), list(shown))


def onward(request: HttpRequest, approval: Approval, choice: Choice) -> HttpResponse:
    """Back to the approval, which shows what follows from it. From the keyboard, on to the next."""
    if choice is Choice.EDIT and approval.state == ApprovalState.SUPERSEDED:
        messages.warning(request, "Your edit is saved. It needs more approval before it runs.")
        return redirect(approval)
    if approval.pending and choice is not Choice.RETRACT:
        messages.success(request, "Your approval is recorded. It needs another before it runs.")
    else:
        messages.success(request, _CONFIRMATIONS[choice].format(tool=approval.tool))
    if request.POST.get("then") == "next":
        return redirect(listed(actor_of(request), "mine").first() or "approvals")
    return redirect(approval)
