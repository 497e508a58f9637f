"""Keeps each click from its acknowledgement until it has been decided, however long its run stays locked."""

import logging
import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial

from django.db import connection

from approvals import delays
from approvals.answering.deciding import Answer, UnseenWarnings, decide
from approvals.evidence.warnings import warnings_for
from approvals.models import Approval, ApprovalState, Choice, SlackAccount, SlackClick, SlackMessage
from approvals.notifications.channels.common import Undelivered
from approvals.selectors.details import approval_details
from approvals.slack import offers
from approvals.slack.outdated import write_again
from approvals.slack.tickets import STOP, VIA, Ticket
from approvals.terms import why_cannot_decide
from people.keys import keyring
from people.roles import Actor
from runs import clock, faults
from runs.ids import new_id
from runs.journal import locked
from sayso import codec
from sayso.exceptions import Refusal

log = logging.getLogger(__name__)

LOOK_SECONDS = 2
_LEASE_SECONDS = 10
_NOT_RECORDED = "Your click decided nothing."
_CLOSED = "This was already closed."


@dataclass(frozen=True)
class Click:
    ticket: Ticket
    account: int
    """The `SlackAccount` that it came from. It counts only if that is still linked."""
    text: str = ""
    """The reason or the answer that was typed."""


def accept(click: Click) -> None:
    """Store a click, and start to settle it. Once this returns it may be acknowledged."""
    id = new_id()
    sealed = keyring().admin.seal(codec.encode(asdict(click)), f"slack click {id}")
    SlackClick.objects.create(id=id, message_id=click.ticket.message, sealed=sealed, due_at=clock.after(_LEASE_SECONDS))
    in_background(id, partial(_settle, id))


def settle_abandoned() -> None:
    """Start to settle the clicks that the process which acknowledged them has not."""
    due = SlackClick.objects.filter(due_at__lte=clock.now())
    for id in list(due.order_by("id").values_list("id", flat=True)[:10]):
        if id not in _threads and due.filter(id=id).update(due_at=clock.after(_LEASE_SECONDS)):
            in_background(id, partial(_settle, id))


def _settle(click_id: str) -> None:
    faults.point("slack:acknowledged")
    if (row := SlackClick.objects.filter(id=click_id).select_related("message__approval").first()) is None:
        return
    with locked(row.message.approval.run_id) as journal:
        if not SlackClick.objects.filter(id=click_id).delete()[0]:
            return
        approval = Approval.objects.get(id=row.message.approval_id)
        approval.run = journal.run
        try:
            stored = codec.decode(keyring().admin.open(bytes(row.sealed), f"slack click {click_id}"))
            why_not = _act(Click(**stored | {"ticket": Ticket(**stored["ticket"])}), approval)
        except UnseenWarnings:
            why_not = "A warning had come up that this message did not show yet."
        except Refusal:  # Its own words may quote the run, and a note is not encrypted.
            approval.refresh_from_db()
            why_not = "Check it again, here or in Sayso." if approval.pending else "It came too late."
        note = f"{_NOT_RECORDED} {why_not}" if why_not else ""
        write_again(SlackMessage.objects.filter(id=row.message_id), note=note[:300])


def _act(click: Click, approval: Approval) -> str:
    """Decide as the click says. Return why not, unless it only repeats what the person has done. The run is locked."""
    ticket = click.ticket
    if (account := SlackAccount.objects.filter(id=click.account).select_related("user").first()) is None:
        return "Your Slack account is no longer linked."
    actor = replace(account.user.as_actor(), via=VIA)
    if why := why_cannot_decide(actor, approval):
        return why
    [detail], leave = approval_details([approval]), offers.leave_for(approval)
    own = [each.data["decision"] for each in detail.decisions if each.actor == actor.name]
    if ticket.action != STOP and own[ticket.decided :]:
        is_repeat = own[ticket.decided :] == [ticket.action] and not click.text and ticket.position is None
        return "" if is_repeat else "You had already decided this."
    if leave is None:
        return offers.NOT_ALLOWED if approval.pending or ticket.action == STOP else _CLOSED
    if ticket.action == STOP:
        return _stop(actor, approval)
    if not approval.pending:
        return _CLOSED
    if ticket.action in (Choice.REJECT, Choice.REVISE):
        answer = Answer(ticket.action, click.text, seen=ticket.seen)
    elif why := detail.why_seat_is_taken(actor) or offers.why_only_link(
        detail, warnings_for([detail])[approval.id], leave
    ):
        return why
    else:
        answer = Answer(ticket.action, answer=click.text or None, position=ticket.position, seen=ticket.seen)
    decide(actor, approval.id, replace(answer, shown_for=ticket.shown_for))
    return ""


def _stop(actor: Actor, approval: Approval) -> str:
    if approval.state == ApprovalState.APPROVED:
        delays.stop(actor, approval.run_id, approval.step)
    # A later window of the same call belongs to another approval, and has a message of its own.
    return "This approval no longer counts." if approval.state == ApprovalState.SUPERSEDED else ""


# Whatever may wait for a lock or for Slack has a thread of its own, so that it holds up no acknowledgement.

_threads: dict[str, threading.Thread] = {}


def in_background(key: str, work: Callable[[], None]) -> None:
    def run() -> None:
        try:
            work()
        except Undelivered as error:
            log.warning("A click in Slack got no reply. %s", error)
        except Exception as error:  # Its text could hold what was typed. A stored click is taken up again.
            log.error("Handling a click in Slack raised %s.", type(error).__name__)
        finally:
            connection.close()
            del _threads[key]

    _threads[key] = thread = threading.Thread(target=run, name="sayso-slack", daemon=True)
    thread.start()


def finish() -> None:
    """Wait until what is under way in this process has ended."""
    for thread in list(_threads.values()):
        thread.join()
