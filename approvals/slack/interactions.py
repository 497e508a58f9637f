"""`handle`, which takes what a person did in Slack from either transport, and has it acknowledged in time."""

from functools import partial
from typing import Any

from approvals.models import Choice, SlackAccount, SlackMessage
from approvals.notifications.channels.common import TIMEOUT_SECONDS, Undelivered, unreachable
from approvals.notifications.channels.slack import calling
from approvals.slack import clicks, tickets
from approvals.slack.blocks import LONGEST_INPUT, Block, plain
from approvals.slack.clicks import Click
from approvals.slack.messages import QUESTION_BLOCK
from approvals.slack.tickets import PREFIX, Ticket
from runs.ids import new_id
from sayso.exceptions import Forbidden

_FIELD = "text"
_TRIGGER_SECONDS = 3
_MODALS: dict[str, tuple[str, str, str, str]] = {
    Choice.REJECT: ("Reject", "Reject", "Reason", "The agent reads this, and may pass it on."),
    Choice.REVISE: (
        "Ask for changes",
        "Send it back",
        "What should change",
        "It does not run as it is. The agent reads this, and can try again.",
    ),
    Choice.ANSWER: ("Answer", "Send the answer", "Your answer", "An answer approves nothing."),
}
"""The title, the button, the label and the hint for each decision that takes words."""


def handle(payload: dict[str, Any]) -> dict[str, Any]:
    """Take an interaction that is known to come from Slack, and return the body to acknowledge it with.

    It locks no run and calls nobody. A decision is stored before it returns, so do not acknowledge if it raises.
    """
    match payload:
        case {"type": "block_actions", "actions": [{"action_id": str(id), "value": str(value)}]}:
            return _on_button(payload, value) if id.startswith(PREFIX) else {}
        case {"type": "view_submission", "view": {"callback_id": str(id), "private_metadata": str(value)}}:
            return _on_submission(payload, value) if id.startswith(PREFIX) else {}
    return {}


def _on_button(payload: dict[str, Any], value: str) -> dict[str, Any]:
    try:
        ticket, message, account = _checked(payload, value)
        place = payload.get("container") or {}
        if place.get("channel_id") != message.channel or message.ts not in ("", place.get("message_ts")):
            raise Forbidden("This button belongs to another message, so it decided nothing.")
    except Forbidden as refusal:
        clicks.in_background(new_id(), partial(_tell_privately, payload.get("response_url", ""), str(refusal)))
        return {}
    if ticket.action in _MODALS and ticket.position is None:
        asked = [
            each for each in payload.get("message", {}).get("blocks", []) if each.get("block_id") == QUESTION_BLOCK
        ]
        clicks.in_background(new_id(), partial(_open_modal, payload, _modal(ticket, value, asked)))
    else:
        clicks.accept(Click(ticket, account.id))
    return {}


def _on_submission(payload: dict[str, Any], value: str) -> dict[str, Any]:
    """Accept what was typed, or keep the modal open with an error, so that the words are not lost."""
    text = (payload["view"]["state"]["values"][_FIELD][_FIELD].get("value") or "").strip()
    try:
        ticket, message, account = _checked(payload, value)
        if not message.approval.pending:
            raise Forbidden(f"This is already {message.approval.state}, so this was not recorded.")
        if not text and ticket.action != Choice.REJECT:
            raise Forbidden("Write something. The agent has only your words to go on.")
    except Forbidden as refusal:
        return {"response_action": "errors", "errors": {_FIELD: str(refusal)}}
    clicks.accept(Click(ticket, account.id, text))
    return {}


def _checked(payload: dict[str, Any], value: str) -> tuple[Ticket, SlackMessage, SlackAccount]:
    """Return a button's ticket and message, and the account that pressed it. Raise `Forbidden` unless it is theirs."""
    who = {"workspace": (payload.get("team") or {}).get("id", ""), "member": payload["user"]["id"]}
    if (account := SlackAccount.objects.filter(**who).select_related("user").first()) is None:
        raise Forbidden("Nothing was decided. Sign in to Sayso, and link your Slack account under My account.")
    if (found := tickets.read(value)) is None:
        raise Forbidden("Sayso does not know this button, so it decided nothing.")
    ticket, message = found
    if (message.member, message.destination.audience) != (account.member, f"user:{account.user.username}"):
        raise Forbidden("This message was sent to someone else, so your click decided nothing.")
    return ticket, message, account


def _modal(ticket: Ticket, value: str, above: list[Block]) -> Block:
    title, submit, label, hint = _MODALS[ticket.action]
    element = {"type": "plain_text_input", "action_id": _FIELD, "multiline": True, "max_length": LONGEST_INPUT}
    field = {"type": "input", "block_id": _FIELD, "label": plain(label), "hint": plain(hint), "element": element}
    return {
        "type": "modal",
        "callback_id": PREFIX + ticket.action,
        "private_metadata": value,
        "title": plain(title),
        "submit": plain(submit),
        "close": plain("Cancel"),
        "blocks": [*above, {**field, "optional": ticket.action == Choice.REJECT}],
    }


def _open_modal(payload: dict[str, Any], view: Block) -> None:
    try:
        with calling(_TRIGGER_SECONDS) as slack:
            slack.views_open(trigger_id=payload["trigger_id"], view=view)
    except Undelivered:
        _tell_privately(payload.get("response_url", ""), "The form did not open. Try again, or open this in Sayso.")
        raise


def _tell_privately(response_url: str, text: str) -> None:
    """Show words to the person who clicked and to nobody else, and leave the message as it is."""
    from slack_sdk import WebhookClient

    try:
        reply = WebhookClient(response_url, TIMEOUT_SECONDS, retry_handlers=[])
        status = reply.send(text=text, response_type="ephemeral", replace_original=False).status_code
    except OSError as error:
        raise unreachable(error, "Slack") from None
    if status != 200:
        raise Undelivered(f"Slack answered {status}.")
