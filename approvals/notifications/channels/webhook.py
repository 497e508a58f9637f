"""Signed webhooks, as Standard Webhooks describes them."""

import base64
import json
import secrets
import socket
import threading
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import SplitResult, quote, unquote, urlsplit

from standardwebhooks import Webhook

from approvals.notifications.channels import common
from approvals.notifications.channels.common import Address
from sayso.exceptions import Invalid


@dataclass(frozen=True, kw_only=True)
class WebhookEvent:
    """The body of a webhook: ids to look up with a token, and no payload."""

    type: str
    run: str | None = None
    approval: str | None = None
    action: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    url: str


@dataclass(frozen=True, kw_only=True)
class Interrupted(WebhookEvent):
    """The end of a run that a later turn interrupted, or of an approval that was withdrawn for that reason."""

    interrupted: bool = True


@dataclass(frozen=True, kw_only=True)
class SentBack(WebhookEvent):
    """The end of an approval at which a person asked for changes."""

    revise: bool = True


@dataclass(frozen=True, kw_only=True)
class Delayed(WebhookEvent):
    """A call began to wait out its delay."""

    step: int


@dataclass(frozen=True, kw_only=True)
class UndoEnded(WebhookEvent):
    """The end of an undo. It has the labels of the run that it undoes, and must not be taken for that run's end."""

    undoes: str


@dataclass(frozen=True, kw_only=True)
class Sealed(WebhookEvent):
    seal: str


def check(target: str) -> Address:
    """Validate a webhook's URL, and return its address with a new signing secret."""
    with suppress(ValueError):
        url = urlsplit(target)
        if url.scheme in ("http", "https") and url.hostname and url.hostname.encode("idna") and url.port != 0:
            secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
            return Address(target, f"{url.scheme}://{url.netloc.rpartition('@')[2]}", secret)
    raise Invalid("A webhook's URL starts with https:// or http:// and names a host, like https://example.com/hook.")


def send(address: Address, message_id: str, event: WebhookEvent) -> None:
    """Sign and post an event. Raise `Undelivered` unless the answer is 2xx."""
    url, body, now = urlsplit(address.target), json.dumps(asdict(event)), datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "user-agent": "Sayso",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(address.secret).sign(message_id, now, body),
    }
    if url.username:
        credentials = unquote(f"{url.username}:{url.password or ''}").encode()
        headers["authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
    try:
        status = _post(url, body, headers)
    except (OSError, HTTPException) as error:
        raise common.unreachable(error, "The receiver") from None
    if not 200 <= status < 300:
        advice = " Redirects are not followed: give the final URL." if 300 <= status < 400 else ""
        raise common.Undelivered(f"The receiver answered {status}.{advice}")


def _post(url: SplitResult, body: str, headers: dict[str, str]) -> int:
    """Post the body and return the status, reading no further than the headers.

    A socket's timeout is per read, so a timer bounds the whole.
    """
    kind = HTTPSConnection if url.scheme == "https" else HTTPConnection
    path = quote((url.path or "/") + (f"?{url.query}" if url.query else ""), safe="%/?&=:@!$'()*+,;~[]")
    with closing(kind(url.hostname or "", url.port or kind.default_port, timeout=common.TIMEOUT_SECONDS)) as link:
        link.connect()
        late = threading.Event()
        timer = threading.Timer(common.TIMEOUT_SECONDS, _abort, [link.sock, late])
        timer.start()
        try:
            link.request("POST", path, body, headers)
            with link.getresponse() as answer:
                return answer.status
        finally:
            timer.cancel()
            if late.is_set():
                raise TimeoutError


def _abort(connection: socket.socket, late: threading.Event) -> None:
    late.set()
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
