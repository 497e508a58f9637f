"""The shop's team chat: a real destination, on the demo's own port, so that notifications can be seen."""

import json
import secrets
from collections import deque

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from approvals.models import Channel
from approvals.notifications import destinations
from approvals.notifications.addresses import address_of
from people.roles import COMMAND_LINE

ROUTE = f"shop/chat/{secrets.token_hex(16)}/"
messages: deque[dict[str, str]] = deque(maxlen=20)


@login_not_required
@csrf_exempt
@require_POST
def receive(request: HttpRequest) -> HttpResponse:
    sent = json.loads(request.body)
    messages.appendleft({"title": sent["title"], "text": sent["message"]})
    return HttpResponse(status=200)


def connect(site: str) -> None:
    """Slow, since it loads apprise. The route is new at every start, so the last start's destination goes."""
    for old in destinations.existing().filter(channel=Channel.CHAT):
        if address_of(old).target.startswith("json") and "/shop/chat/" in address_of(old).target:
            destinations.remove(COMMAND_LINE, old.id)
    address = f"{site.replace('http', 'json', 1)}/{ROUTE}"
    destinations.add(COMMAND_LINE, Channel.CHAT, address, audience="group:finance", with_summary=True)
