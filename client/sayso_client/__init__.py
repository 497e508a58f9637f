"""Sayso from your own program: guard its tool calls, start hosted agents' runs and send them signals."""

from sayso_client.actions import Action
from sayso_client.calls import Preview, Traits
from sayso_client.client import Client
from sayso_client.errors import Failed, Invalid, Pending, Refused, Rejected, SaysoError, ToolError, Unavailable, Unknown
from sayso_client.files import File
from sayso_client.performing import current_action
from sayso_client.runs import ChatToken, Run, Signal
from sayso_client.streams import StreamEvent
from sayso_client.threads import Thread
from sayso_client.webhooks import BadSignature, WebhookEvent, verify_webhook

__all__ = [
    "Action",
    "BadSignature",
    "ChatToken",
    "Client",
    "Failed",
    "File",
    "Invalid",
    "Pending",
    "Preview",
    "Refused",
    "Rejected",
    "Run",
    "SaysoError",
    "Signal",
    "StreamEvent",
    "Thread",
    "ToolError",
    "Traits",
    "Unavailable",
    "Unknown",
    "WebhookEvent",
    "current_action",
    "verify_webhook",
]
