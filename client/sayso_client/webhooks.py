"""Checks that a webhook came from Sayso."""

import json
from collections.abc import Mapping
from dataclasses import dataclass


class BadSignature(ValueError):
    """The request was not signed with this secret in the last five minutes. Answer 400, and do nothing."""


@dataclass(frozen=True)
class WebhookEvent:
    id: str
    """The same on every delivery of one event."""
    type: str
    run: str | None
    approval: str | None
    action: str | None
    labels: dict[str, str]
    url: str | None
    interrupted: bool = False
    """The run ended, or the approval closed, because a later turn interrupted it."""


def verify_webhook(secret: str, body: bytes | str, headers: Mapping[str, str]) -> WebhookEvent:
    """`body` is the request's, exactly as it was received."""
    from standardwebhooks import Webhook, WebhookVerificationError

    verifier, named = Webhook(secret.strip()), {name.lower(): value for name, value in headers.items()}
    try:
        verifier.verify(body, named)
    except (WebhookVerificationError, ValueError) as error:
        raise BadSignature(f"This webhook is not Sayso's: {error}.") from None
    event = json.loads(body)
    ids = {name: event.get(name) for name in ("run", "approval", "action", "url")}
    labels, interrupted = event.get("labels") or {}, bool(event.get("interrupted"))
    return WebhookEvent(id=named["webhook-id"], type=event["type"], labels=labels, interrupted=interrupted, **ids)
