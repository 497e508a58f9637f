"""Posts each person's copy of an approval, and rewrites it whenever it has become untrue.

A copy is always written from how things stand, and never from the news that prompted it. Only the holder of its
destination's lease writes it, so no rewrite can overtake another.
"""

import json
import logging
from collections import Counter
from typing import Any

from django.urls import reverse

from approvals.models import (
    Approval,
    ApprovalState,
    Channel,
    Destination,
    Notice,
    SlackAccount,
    SlackMessage,
)
from approvals.notifications.channels.common import address_of
from approvals.notifications.channels.slack import AS_WRITTEN, NEW_AS_WRITTEN, SlackError, calling, is_set_up, send
from approvals.notifications.messages import OutgoingMessage
from approvals.notifications.outbox import Topic
from approvals.notifications.sender import Courier
from approvals.selectors.listing import listed
from approvals.slack import messages, offers, outdated
from approvals.slack.blocks import Block
from approvals.terms import why_cannot_decide
from people.keys import keyring
from people.roles import Actor
from runs import clock, faults
from runs.ids import new_id
from runs.journal import Erased
from sayso.exceptions import Tampered

log = logging.getLogger(__name__)

MOST_OF_A_BATCH = 3
MOST_TO_CATCH_UP = 20
_LOOKED_THROUGH = 500
_UNFIT = ("invalid_blocks", "msg_blocks_too_long")
_GONE = ("message_not_found", "channel_not_found", "cant_update_message", "edit_window_closed", "is_inactive")


class SlackCourier(Courier):
    """Sends what the outbox has for people's Slack accounts."""

    def __init__(self) -> None:
        self._rights = b""

    def prepare(self) -> None:
        rights = outdated.rights_now()
        if rights != self._rights:  # Linking an account changes them.
            outdated.welcome_new_accounts()
            self._rights = rights
        outdated.queue_rewrites(rights)

    def deliver(self, destination: Destination, notice: Notice, site: str) -> bool:
        if notice.approval_id is None:
            return _catch_up(destination, site)
        copies = SlackMessage.objects.filter(destination=destination, approval=notice.approval_id)
        if notice.type == outdated.CHANGED:
            return sum(_write(each, site) for each in copies.filter(watched=True)) > 0
        if (account := _account_of(destination)) is None:
            return False
        if (message := copies.filter(member=account.member).first()) is None:
            message = _new_message(destination, account, notice.approval_id) if destination.on else None
            return message is not None and _write(message, site, is_new=True)
        was_posted, has_written = bool(message.ts), _write(message, site)
        return (
            was_posted and destination.on and notice.type == Topic.REMINDER and _remind(message, account)
        ) or has_written


def couriers() -> dict[str, Courier]:
    """Return what a `Sender` needs in order to reach Slack, which is nothing unless Slack is set up."""
    return {Channel.SLACK: SlackCourier()} if is_set_up() else {}


def _account_of(destination: Destination) -> SlackAccount | None:
    name = destination.audience.removeprefix("user:")
    return SlackAccount.objects.filter(user__username=name).select_related("user").first()


def _approval(approval_id: str) -> Approval:
    """Read an approval together with its run, so that the run's head says how new both are."""
    return Approval.objects.select_related("run__requester").defer("words").get(id=approval_id)


def _is_to_decide(approval: Approval, person: Actor) -> bool:
    """Return whether the approval waits for this person, and its policy lets Slack tell them."""
    if not approval.pending or why_cannot_decide(person, approval):
        return False
    try:
        return not approval.decisions.filter(user=person.user_id).exists() and bool(offers.leave_for(approval))
    except (Tampered, Erased):
        return False


def _catch_up(destination: Destination, site: str) -> bool:
    """Put the most urgent of what already waits for a person in the outbox, and tell them if there is more."""
    if not (destination.on and (account := _account_of(destination))):
        return False
    person, of_batch, found = account.user.as_actor(), Counter[str](), list[Approval]()
    sent = SlackMessage.objects.filter(destination=destination, member=account.member, watched=True)
    for approval in listed(person, "mine").exclude(id__in=sent.values("approval"))[:_LOOKED_THROUGH]:
        has_room = len(found) <= MOST_TO_CATCH_UP and of_batch[approval.batch] < MOST_OF_A_BATCH
        if has_room and _is_to_decide(approval, person):
            found.append(approval)
            of_batch[approval.batch] += bool(approval.batch)
    if has_more := len(found) > MOST_TO_CATCH_UP:
        rest = f"The {MOST_TO_CATCH_UP} most urgent follow. The rest are at {site}{reverse('approvals')}"
        send(address_of(destination), OutgoingMessage("Many approvals wait for you.", rest))
    for approval in found[:MOST_TO_CATCH_UP]:
        outdated.queue(destination.id, Topic.WAITING, approval)
    return has_more


def _new_message(destination: Destination, account: SlackAccount, approval_id: str) -> SlackMessage | None:
    """Record a message that is about to be posted, or return None if none should be."""
    approval, for_batch = _approval(approval_id), False
    if approval.batch:
        theirs = SlackMessage.objects.filter(destination=destination, member=account.member, watched=True)
        if theirs.filter(for_batch=True, approval__batch=approval.batch).exists():
            return None
        waiting = Approval.objects.filter(state=ApprovalState.PENDING, batch=approval.batch, batch__gt="")
        for_batch = waiting[MOST_OF_A_BATCH:].exists()
    if not _is_to_decide(approval, account.user.as_actor()):
        return None
    with calling() as slack:
        channel = slack.conversations_open(users=account.member)["channel"]["id"]
    place = {"destination": destination, "member": account.member, "channel": channel, "created_at": clock.now()}
    return SlackMessage.objects.create(id=new_id(), approval=approval, for_batch=for_batch, **place)


def _write(message: SlackMessage, site: str, *, is_new: bool = False) -> bool:
    """Make Slack's copy say what is true now, and return whether anything had to be sent."""
    row = SlackMessage.objects.filter(id=message.id)
    if not (message.ts or is_new):
        message.ts = _find_posted(message)
        row.update(ts=message.ts)
    rights, message.approval = outdated.rights_now(), _approval(message.approval_id)
    account = _account_of(message.destination)  # Read after the rights that will vouch for it.
    reader = account.user.as_actor() if account and account.member == message.member else None
    content = messages.compose(message, reader)
    is_wanted = message.ts or message.for_batch or is_new or (reader and _is_to_decide(message.approval, reader))
    if not is_wanted or (content.is_final and not message.ts):
        row.delete()
        return False
    text, blocks = messages.as_sent(message, content, site)
    digest, is_watched = keyring().keyed_hash("slack message", text, json.dumps(blocks)), not content.is_final
    if is_different := digest != message.digest:
        row.update(digest="")  # If no answer comes, nobody knows what it says.
        is_watched &= _send(message, (text, blocks), messages.as_sent(message, messages.only_link(content), site))
        row.update(ts=message.ts, digest=digest)
    seen = {"seen_seq": message.approval.run.head_seq, "seen_authority": rights, "watched": is_watched}
    row.filter(revision=message.revision).update(**seen)
    return is_different


def _send(message: SlackMessage, form: tuple[str, list[Block]], *plainer: tuple[str, list[Block]]) -> bool:
    """Post or update a message, in a plainer form if Slack will not take its blocks.

    Return False if it can never be changed again, as when it was deleted in Slack.
    """
    said: dict[str, Any] = {"channel": message.channel, "text": form[0], "blocks": form[1]}
    try:
        with calling() as slack:
            if message.ts:
                slack.chat_update(ts=message.ts, **said, **AS_WRITTEN)
            else:
                message.ts = slack.chat_postMessage(**said, **NEW_AS_WRITTEN)["ts"]
    except SlackError as error:
        if plainer and error.code in _UNFIT:
            return _send(message, *plainer)
        if not message.ts and error.had_no_effect:
            SlackMessage.objects.filter(id=message.id).delete()
        if not (message.ts and error.code in _GONE):
            raise
        log.warning("The Slack message for approval %s cannot be rewritten. %s", message.approval_id, error)
        return False
    faults.point("slack:sent")
    return True


def _find_posted(message: SlackMessage) -> str:
    """Return the `ts` of a message whose post got no answer, or an empty string if it never arrived."""
    oldest = f"{message.created_at.timestamp() - 300:.0f}"
    with calling() as slack:
        for page in slack.conversations_history(channel=message.channel, oldest=oldest, limit=200):
            for each in page["messages"]:
                if each.get("bot_id") and (each.get("blocks") or [{}])[0].get("block_id") == message.id:
                    return str(each["ts"])
    return ""


def _remind(message: SlackMessage, account: SlackAccount) -> bool:
    """Reply under a message that still waits, since a rewrite alerts nobody."""
    approval = message.approval
    if not (approval.expires_at and _is_to_decide(approval, account.user.as_actor())):
        return False
    text = f"A reminder of the deadline, which is {messages.exactly(approval.expires_at)}."
    with calling() as slack:
        slack.chat_postMessage(channel=message.channel, thread_ts=message.ts, text=text, **NEW_AS_WRITTEN)
    return True
