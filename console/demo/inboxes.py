"""The shop's chat, mailbox and webhook: real destinations inside the demo, so that notifications can be seen."""

import json
import secrets
from collections import deque
from collections.abc import Sequence

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.core.mail import EmailMessage
from django.core.mail.backends.base import BaseEmailBackend
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST
from standardwebhooks import Webhook, WebhookVerificationError

from approvals.models import Channel
from approvals.notifications import destinations
from approvals.notifications.channels.common import address_of
from people.roles import COMMAND_LINE

_FOLDER = "shop/inbox/"
ROUTE = f"{_FOLDER}{secrets.token_hex(16)}/"
received: dict[str, deque[dict[str, str]]] = {name: deque(maxlen=6) for name in ("chat", "mail", "webhook")}
_signers: list[Webhook] = []


class Mailbox(BaseEmailBackend):
    def send_messages(self, mails: Sequence[EmailMessage]) -> int:
        for mail in mails:
            received["mail"].appendleft({"title": str(mail.subject), "text": str(mail.body), "to": mail.to[0]})
        return len(mails)


@login_not_required
@csrf_exempt
@require_POST
def chat(request: HttpRequest) -> HttpResponse:
    sent = json.loads(request.body)
    received["chat"].appendleft({"title": sent["title"], "text": sent["message"]})
    return HttpResponse()


@login_not_required
@csrf_exempt
@require_POST
def webhook(request: HttpRequest) -> HttpResponse:
    try:
        sent = _signers[0].verify(request.body, dict(request.headers))
    except (IndexError, WebhookVerificationError):
        return HttpResponse(status=401)
    received["webhook"].appendleft({"title": sent["type"], "text": json.dumps(sent, indent=1)})
    return HttpResponse()


def catch_mail() -> None:
    """Send all mail to the demo's own mailbox, whatever SMTP server is set."""
    settings.SAYSO_MAIL_BACKEND, settings.EMAIL_HOST = f"{__name__}.Mailbox", "demo"


def connect(site: str) -> None:
    """Add the demo's chat and webhook as destinations.

    This is slow, since it loads apprise. The route is new at every start, so the last start's destinations go.
    """
    for old in destinations.existing().exclude(channel=Channel.MAIL):
        if f"/{_FOLDER}" in address_of(old).target:
            destinations.remove(COMMAND_LINE, old.id)
    address = f"{site.replace('http', 'json', 1)}/{ROUTE}chat/"
    destinations.add(COMMAND_LINE, Channel.CHAT, address, audience="group:finance", with_summary=True)
    hook = destinations.add(COMMAND_LINE, Channel.WEBHOOK, f"{site}/{ROUTE}webhook/", events=["approval.*"])[1]
    _signers.append(Webhook(hook.secret))
