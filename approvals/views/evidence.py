"""What an approval's page shows as evidence, and the receipt by which its form says which warnings it showed."""

import json
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from django.contrib import messages
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from approvals.answering.signing import PasskeyAnswer, Request
from approvals.evidence.warnings import ApprovalWarning
from approvals.models import Approval, ApprovalState, Choice, Kind
from approvals.selectors.access import hidden_in
from approvals.selectors.listing import listed
from people.narrowing import viewer_of
from people.roles import Actor
from people.signin.relying_party import Obstacle, obstacle, relying_party
from runs.journal import Journal, Record, Type
from runs.redaction.masking import Mask
from runs.selectors.excerpts import Excerpt, Outline, read_clipped
from runs.states import StepKind, StepState
from runs.steps import Step
from runs.teams import RunTeams
from runs.views import timeline
from runs.views.conversation import turns
from runs.views.writes import Writes
from sayso.builtin_tools import PLAN
from sayso.tools import NOT_WRITES

LINES, WRITES, TURNS = 30, 20, 10
_EVENTS = 90
"""Read before the approval. Some are housekeeping, and make no line."""
_PLANS = 10


class Evidence:
    """The part of a run that someone is shown with its approval. Whatever was put only to others is left out."""

    def __init__(self, approval: Approval, mask: Mask, viewer: Actor) -> None:
        self._approval, self._mask, self._outline = approval, mask, Outline(approval.run)
        self._read = partial(read_clipped, approval.run, mask, approval.step)
        hidden = hidden_in(approval.run, viewer)
        self.hidden = {each.id for each in hidden}
        """The ids of the run's approvals that the viewer may not see."""
        self._hidden_steps = {each.step for each in hidden if each.kind != Kind.OUTCOME} - {approval.step}

    def may_show(self, record: Record) -> bool:
        is_relevant = record.seq < self._approval.seq or record.step == self._approval.step or record.type is Type.SAID
        return is_relevant and record.approval not in self.hidden and record.step not in self._hidden_steps

    def fold(self, *steps: int | None) -> Excerpt:
        """Return the state of these steps, read from their events alone."""
        return Excerpt(self._outline, self._mask, steps, self._read)

    def shown(self) -> dict[str, Any]:
        """Return the context of the page's section "What led to this"."""
        approval, events = self._approval, self._outline.events
        skipped, writes = max(0, approval.seq - _EVENTS), Writes.find(self._outline, WRITES)
        before = events.filter(seq__gt=max(1, skipped), seq__lt=approval.seq)
        # Several, since a call that was not valid set no plan.
        plans = set(events.filter(tool=PLAN, seq__lt=approval.seq).reverse().values_list("step", flat=True)[:_PLANS])
        history = self.fold(approval.step, *before.values_list("step", flat=True), *writes.numbers, *plans)
        step, stepless = history.steps[approval.step - 1], self._read(seq__in=before.filter(step=None).values("seq"))
        records = [each for each in history.records if skipped < each.seq < approval.seq] + stepless
        others = [r for r in records if r.step not in (step.number, step.proposed_in) and r.type is not Type.OPENED]
        lines = timeline.lines(sorted(filter(self.may_show, others), key=lambda record: record.seq), history)
        written = [each for each in history.chosen(writes.numbers - self._hidden_steps) if each is not step]
        earlier = RunTeams().turns_before(approval.run)
        return {
            "request_line": timeline.line(history.created, history),
            "turns": turns(earlier[-TURNS:]),
            "turn_count": len(earlier),
            "plan": history.plan,
            "plan_event": next((each.ending for each in history.chosen(plans)[::-1] if "result" in each.outcome), None),
            "writes": [
                each for each in written if each.effect not in ("", *NOT_WRITES) and each.state is not StepState.PENDING
            ],
            "more_writes": writes.is_partial,
            "put_to_others": len(self._hidden_steps),
            "earlier_evidence": skipped + len(lines[:-LINES]),
            "evidence": lines[-LINES:],
            **self._stated_reason(history),
        }

    def _stated_reason(self, history: Excerpt) -> dict[str, Any]:
        """Return the words of the reply that asked for it, or the last that an outside agent sent along."""
        approval = self._approval
        reply = history.steps[history.steps[approval.step - 1].proposed_in - 1]
        if reply.kind is StepKind.MODEL:
            words = "\n\n".join(part["text"] for part in reply.outcome.get("parts", []) if part["kind"] == "text")
            return {"stated_reason": words.strip(), "reason_event": reply.ending, "reason_field": "words"}
        return self._sent_along(history.steps[approval.step - 1]) if approval.run.outside else {}

    def _sent_along(self, step: Step) -> dict[str, Any]:
        """Return the event with the conversation in which an outside agent asked, and its last words if they end it."""
        assert step.first
        journal = Journal(self._approval.run)
        sent = self._outline.events.filter(type=Type.SAID, seq__lt=step.first.seq).reverse().values("seq")[:1]
        if not (found := journal.select(seq__in=sent)) or (said := found[0]).type is not Type.SAID:
            return {}
        shown: dict[str, Any] = {"conversation_seq": said.seq if "order" in said.data else None}
        seq, index = said.data.get("last", (said.seq, -1))
        ending = self._mask.record(said if seq == said.seq else journal.select(seq=seq)[0])
        if ending.type is Type.SAID and (last := ending.data["messages"][index])["role"] == "assistant":
            shown |= {"stated_reason": last["content"].strip(), "reason_event": ending, "reason_field": "messages"}
        return shown


# Receipts: a form carries the warnings that its page showed, signed, to the decision.

_CONFIRMATIONS = {
    Choice.APPROVE: "You approved {title}.",
    Choice.EDIT: "You approved {title} with your changes.",
    Choice.REJECT: "You rejected {title}. It will not run, and the agent is told so.",
    Choice.REVISE: "You asked for changes to {title}. It will not run as it is, and the agent is told what you wrote.",
    Choice.RETRACT: "You took back your approval of {title}.",
    Choice.HAPPENED: "Recorded: {title} happened. It will not be repeated.",
    Choice.NOT_HAPPENED: "Recorded: {title} did not happen.",
    Choice.ANSWER: "Your answer has gone to the agent.",
}


class Receipt(NamedTuple):
    """The warnings that a form's page showed, as `Answer` takes them."""

    warnings: list[str] | None = None
    seen: list[str] | None = None


def sign_receipt(approval_id: str, warnings: list[ApprovalWarning]) -> str:
    """Return the signed receipt for the warnings that a page shows."""
    return signing.dumps({each.id: each.text for each in warnings}, salt=f"receipt {approval_id}", compress=True)


def read_receipt(request: HttpRequest, approval_id: str) -> Receipt:
    """Return the warnings that the posted receipts say were shown.

    A receipt that is not valid shows no warning. A request with none came from no page, and is like the API's.
    """
    if not (receipts := request.POST.getlist(f"shown-{approval_id}")):
        return Receipt()
    shown: dict[str, str] = {}
    for signed in receipts:
        with suppress(signing.BadSignature):
            shown |= signing.loads(signed, salt=f"receipt {approval_id}")
    return Receipt(list(shown.values()), list(shown))


def redirect_after_decision(request: HttpRequest, approval: Approval, choice: Choice) -> HttpResponse:
    """Confirm a decision and redirect to its approval, or to the next one if it was made from the keyboard."""
    if choice is Choice.EDIT and approval.state == ApprovalState.SUPERSEDED:
        messages.warning(request, "Your edit is saved. It needs more approval before it runs.")
        return redirect(approval)
    if approval.pending and choice is not Choice.RETRACT:
        messages.success(request, "Your approval is recorded. It needs another before it runs.")
    else:
        messages.success(request, _CONFIRMATIONS[choice], extra_tags=approval.id)  # `with_title` completes it.
    # Whoever has just approved a call with a delay stays where its Stop button is.
    is_delayed = approval.state == ApprovalState.APPROVED and "delay" in Journal(approval.run).opened(approval.seq).data
    if request.POST.get("then") == "next" and not is_delayed:
        return redirect(listed(viewer_of(request), "mine").first() or "approvals")
    return redirect(approval)


# Signing with a passkey.


class SigningPrompt(NamedTuple):
    """What a form needs to have an approval signed. With neither of these, the person has no passkey."""

    obstacle: Obstacle | None = None
    options: str = ""


def signing_prompt(request: HttpRequest, asked: Request) -> SigningPrompt:
    if found := obstacle(request):
        return SigningPrompt(found)
    options = asked.options(relying_party(request))
    return SigningPrompt(options=json.dumps(options) if options["allowCredentials"] else "")


def read_passkey(request: HttpRequest) -> PasskeyAnswer | None:
    """Return the passkey's answer that came with a form, if one did."""
    credential = request.POST.get("credential")
    return PasskeyAnswer(relying_party(request), credential) if credential else None
