"""What a button carries: whose copy of which approval it is on, what it does, and what that copy showed."""

import hmac
import json
from dataclasses import astuple, dataclass

from approvals.models import SlackMessage
from people.keys import keyring

PREFIX = "approval."
"""How the id of each of these buttons starts, and that of the modal which one opens."""
STOP = "stop"
VIA = "Slack"
"""The way in that the record names."""


@dataclass(frozen=True)
class Ticket:
    message: str
    action: str
    """A decision, or `STOP`."""
    decided: int
    """How many decisions the person had made on it. Once they make another, the ticket is spent."""
    seen: list[str]
    """The ids of the warnings that were shown."""
    position: int | None = None
    """Which of a question's choices."""
    shown_for: str = ""
    """The absent person whom the copy said that they decide for."""


def signed(ticket: Ticket, message: SlackMessage) -> str:
    """Return the ticket as a button's value."""
    body = json.dumps(astuple(ticket), separators=(",", ":"))
    return f"{_signature(body, message)} {ticket.message} {body}"


def read(value: str) -> tuple[Ticket, SlackMessage] | None:
    """Return a button's ticket and its message, or None if Sayso did not write it."""
    signature, _, rest = value.partition(" ")
    message_id, _, body = rest.partition(" ")
    if not (value.isascii() and message_id.isalnum()):
        return None
    message = SlackMessage.objects.filter(id=message_id).select_related("destination", "approval").first()
    if message is None or not hmac.compare_digest(signature, _signature(body, message)):
        return None
    return Ticket(*json.loads(body)), message


def _signature(body: str, message: SlackMessage) -> str:
    return keyring().mac("slack ticket", message.id, message.approval_id, message.member, body).hex()
