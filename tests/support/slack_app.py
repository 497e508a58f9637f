"""The stand-in for Slack with an app installed from a manifest, which reaches Sayso in the way that the manifest says.

That is Socket Mode, on a real WebSocket, or signed HTTP. The app has only the manifest's scopes and commands.
"""

import hmac
import json
import queue
import re
import secrets
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress
from urllib.parse import urlencode

import httpx
from django.test import override_settings
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from approvals.slack.manifest import manifest
from tests.support.slack import APP, BOT_TOKEN, DEADLINE_SECONDS, WORKSPACE, Refused, Slack, member_of

APP_TOKEN, SIGNING_SECRET = f"xapp-1-{APP}-3333-standin", "0123456789abcdef" * 2
_NEEDS = {"chat.": "chat:write", "conversations.open": "im:write", "conversations.history": "im:history"}


class Unacknowledged(Exception):
    """Slack shows the person that the app did not respond."""


def signed(body, secret=SIGNING_SECRET, age=0):
    """The headers of a request, worked out as Slack's guide says and not by its SDK."""
    stamp = str(int(time.time() - age))
    digest = hmac.new(secret.encode(), f"v0:{stamp}:{body}".encode(), "sha256").hexdigest()
    return {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={digest}"}


def command_payload(name, text, workspace=WORKSPACE):
    sender = {"team_id": workspace, "user_id": member_of(name), "user_name": name}
    return {"command": "/sayso", "text": text, "api_app_id": APP, "is_enterprise_install": "false", **sender}


def link_in(answer):
    return re.search(r"<(http[^|>]+)\|", json.dumps(answer))[1]


class SlackApp(Slack):
    """What is not acknowledged in three seconds goes into `missed`, and is sent again up to `retries` times.

    Slack itself retries only events. Sending a click again stands for whatever else may repeat it.
    """

    def __init__(self, manifest):
        super().__init__(receive=lambda payload: self.deliver("interactive", payload))
        self.manifest, self.scopes = manifest, list(manifest["oauth_config"]["scopes"]["bot"])
        self.sockets, self.missed, self.retries, self.most_sockets = [], [], 0, 10
        self._tickets, self._waiting = set(), {}
        self._gateway = serve(self._talk, "127.0.0.1", 0, process_request=self._admit, close_timeout=0.1)
        threading.Thread(target=self._gateway.serve_forever, daemon=True).start()

    @property
    def variables(self):
        way_in = {"APP_TOKEN": APP_TOKEN} if self._has_sockets else {"SIGNING_SECRET": SIGNING_SECRET}
        given = {"BOT_TOKEN": BOT_TOKEN, "API_URL": self.url, **way_in}
        return {f"SAYSO_SLACK_{name}": value for name, value in given.items()}

    @property
    def _has_sockets(self):
        return self.manifest["settings"]["socket_mode_enabled"]

    def close(self):
        self.cut()
        self._gateway.shutdown()
        super().close()

    # The Web API.

    def answer(self, path, token, given):
        answer = super().answer(path, token, given)
        return answer and (answer[0], answer[1] | {"x-oauth-scopes": ",".join(self.scopes)}, answer[2])

    def authenticate(self, method, token):
        if token not in (BOT_TOKEN, APP_TOKEN):
            raise Refused("invalid_auth" if token else "not_authed")
        if (token == APP_TOKEN) != (method == "apps.connections.open"):
            raise Refused("not_allowed_token_type")
        if any(method.startswith(prefix) and scope not in self.scopes for prefix, scope in _NEEDS.items()):
            raise Refused("missing_scope")

    def apps_connections_open(self, **rest):
        self._tickets.add(path := f"/link/?ticket={secrets.token_hex(8)}")
        return {"url": f"ws://127.0.0.1:{self._gateway.socket.getsockname()[1]}{path}"}

    # Socket Mode.

    def _admit(self, link, request):
        if request.path not in self._tickets:
            return link.respond(401, "A ticket works once.")
        return self._tickets.remove(request.path)

    def _talk(self, link):
        if len(self.sockets) >= self.most_sockets or not self._has_sockets:
            reason = "too_many_websockets" if self._has_sockets else "link_disabled"
            link.send(json.dumps({"type": "disconnect", "reason": reason}))
            return
        hello = {"type": "hello", "num_connections": len(self.sockets) + 1, "connection_info": {"app_id": APP}}
        self.sockets.append(link)
        with suppress(ConnectionClosed):
            link.send(json.dumps(hello))
            for acknowledgement in map(json.loads, link):
                self._waiting[acknowledgement["envelope_id"]].put(acknowledgement.get("payload", {}))
        self.sockets.remove(link)

    def dismiss(self):
        """Gives the notice that Slack gives every few hours."""
        for link in list(self.sockets):
            link.send(json.dumps({"type": "disconnect", "reason": "refresh_requested"}))

    def cut(self):
        """Drops every connection without a word."""
        for link in list(self.sockets):
            with suppress(OSError):
                link.socket.shutdown(socket.SHUT_RDWR)

    # Reaching Sayso.

    def command(self, name, text):
        assert "commands" in self.scopes
        return self.deliver("slash_commands", command_payload(name, text))

    def deliver(self, type, payload):
        """Returns the acknowledgement's body."""
        assert type != "interactive" or self.manifest["settings"]["interactivity"]["is_enabled"]
        for attempt in range(self.retries + 1):
            with suppress(Unacknowledged, queue.Empty, ConnectionClosed, httpx.HTTPError):
                return (self._by_socket if self._has_sockets else self._by_request)(type, payload, attempt)
            self.missed.append(payload)
        raise Unacknowledged

    def _by_socket(self, type, payload, attempt):
        if not self.sockets:
            raise Unacknowledged
        envelope = {"envelope_id": secrets.token_hex(8), "type": type, "payload": payload, "retry_attempt": attempt}
        self._waiting[envelope["envelope_id"]] = acknowledgements = queue.Queue()
        self.sockets[-1].send(json.dumps(envelope | {"accepts_response_payload": True}))
        return acknowledgements.get(timeout=DEADLINE_SECONDS)

    def _by_request(self, type, payload, attempt):
        if type == "interactive":
            url = self.manifest["settings"]["interactivity"]["request_url"]
            body = urlencode({"payload": json.dumps(payload)})
        else:
            url, body = self.manifest["features"]["slash_commands"][0]["url"], urlencode(payload)
        assert url.startswith("http://127.0.0.1:")
        headers = signed(body) | {"Content-Type": "application/x-www-form-urlencoded"}
        headers |= {"X-Slack-Retry-Num": str(attempt)} if attempt else {}
        with httpx.Client(timeout=DEADLINE_SECONDS, trust_env=False, verify=False) as client:
            response = client.post(url, content=body, headers=headers).raise_for_status()
        return response.json() if response.content else {}


@contextmanager
def installed(site=""):
    """An app that this process is set up to use: by signed requests to `site`, or else in Socket Mode."""
    with closing(SlackApp(manifest(site))) as app, override_settings(**app.variables):
        yield app
