"""Slack's Web API on loopback. It keeps a ledger, and refuses what Slack refuses.

The limits are those of Block Kit's reference, and the errors those of https://docs.slack.dev/reference/methods/.
A method is a function named after it, so `chat.update` is `chat_update`.
"""

import copy
import html
import itertools
import json
import re
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest
from django.test import override_settings

from approvals.models import SlackAccount
from people.models import User
from runs import clock

BOT_TOKEN, WORKSPACE, APP = "xoxb-1111-2222-stand-in", "T0WORKSPACE", "A0SAYSO"
DEADLINE_SECONDS = 3
RATES = {
    **dict.fromkeys(["chat.update", "conversations.open", "conversations.history"], (50, 60)),
    "views.open": (100, 60),
    "chat.postMessage": (3, 3),
}
"""So many calls in so many seconds, by https://docs.slack.dev/apis/web-api/rate-limits.

Posts count in each conversation, at one a second. Slack allows short bursts of no stated size, taken here to be three.
"""


class Refused(Exception):
    """Slack's `ok: false`, with this error."""


def member_of(name):
    return f"U0{name.upper()}"


def link(*names):
    """Links each of these people to a Slack user of their own."""
    for name in names:
        user = User.objects.get(username=name)
        SlackAccount.objects.create(user=user, workspace=WORKSPACE, member=member_of(name), name=name)


class Slack:
    """While `open` is set it answers. `failures[method]` lists what its next calls get in place of their answer:

    an error's name, an HTTP status, `(429, seconds)`, or `"hang up"`, which takes effect and then says nothing.
    `receive(payload)` is how an interaction reaches Sayso, and returns the acknowledgement.
    """

    def __init__(self, receive=None):
        self.calls, self.messages, self.private, self.modals, self.refused = [], [], [], [], []
        self.failures, self.receive, self.open = {}, receive, threading.Event()
        self._triggers, self._numbers, self._limited_until = {}, itertools.count(1), {}
        self.rates, self._taken, self._counting = dict(RATES), {}, threading.Lock()
        self.open.set()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.slack, self._server.handle_error = self, lambda *arguments: None
        self.site = f"http://127.0.0.1:{self._server.server_port}"
        self.url = f"{self.site}/api/"
        threading.Thread(target=self._server.serve_forever, args=[0.005], daemon=True).start()

    def close(self):
        self.open.set()
        self._server.shutdown()
        self._server.server_close()

    def answer(self, path, token, given):
        """Returns the status, the headers and the body, or None to hang up."""
        method = path.removeprefix("/api/")
        self.calls.append(SimpleNamespace(method=method, given=given))
        self.open.wait()
        if path.startswith("/actions/"):
            self.private.append(SimpleNamespace(member=path.split("/")[2], **given))
            return 200, {}, {"ok": True}
        failure = self.failures[method].pop(0) if self.failures.get(method) else None
        if isinstance(failure, tuple):
            self._limited_until[method] = clock.now().timestamp() + failure[1]
        if wait := max(self._limited_until.get(method, 0) - clock.now().timestamp(), 0) or self._count(method, given):
            return 429, {"Retry-After": str(int(wait) + 1)}, {"ok": False, "error": "ratelimited"}
        if isinstance(failure, int):
            return failure, {}, "<html>Something went wrong.</html>"
        try:
            self.authenticate(method, token)
            if failure and failure != "hang up":
                raise Refused(failure)
            if not (function := getattr(self, method.replace(".", "_"), None)) or "." not in method:
                raise Refused("unknown_method")
            body = {"ok": True, **function(**given)}
        except Refused as error:
            self.refused.append((method, *error.args))
            body = {"ok": False, "error": error.args[0]}
        return None if failure == "hang up" else (200, {}, body)

    def _count(self, method, given):
        """Counts a call against its method's rate, or returns how many seconds too early it is."""
        if method not in self.rates:
            return 0
        (most, seconds), now = self.rates[method], clock.now().timestamp()
        place = method, given["channel"][1:] if method == "chat.postMessage" else ""
        with self._counting:
            recent = self._taken[place] = [at for at in self._taken.get(place, []) if at + seconds > now]
            if len(recent) >= most:
                return recent[0] + seconds - now
            recent.append(now)
        return 0

    def authenticate(self, method, token):
        if token != BOT_TOKEN:
            raise Refused("invalid_auth" if token else "not_authed")

    # The methods.

    def auth_test(self, **rest):
        return {"team": "Example", "team_id": WORKSPACE, "user": "sayso", "user_id": "U0BOT", "bot_id": "B0BOT"}

    def conversations_open(self, users, **rest):
        if not re.fullmatch("[UW][A-Z0-9]+", users):
            raise Refused("user_not_found")
        return {"channel": {"id": f"D{users[1:]}"}}

    def conversations_history(self, channel, oldest=0, limit=100, cursor=0, **rest):
        own = [each for each in self.messages if each["channel"] == channel and "thread_ts" not in each]
        found = [each for each in reversed(own) if float(each["ts"]) > float(oldest)]
        end = int(cursor) + min(int(limit), 999)
        more = {"next_cursor": str(end) if end < len(found) else ""}
        return {"messages": found[int(cursor) : end], "has_more": end < len(found), "response_metadata": more}

    def chat_postMessage(self, channel, **message):
        if channel[0] not in "DUW":
            raise Refused("channel_not_found")
        _check_message(message, 40_000)
        place = {"channel": f"D{channel[1:]}", "ts": f"{clock.now().timestamp():.0f}.{next(self._numbers):06}"}
        self.messages.append({**message, **place, "bot_id": "B0BOT"})
        return place

    def chat_update(self, channel, ts, **message):
        if channel[0] != "D":
            raise Refused("channel_not_found")
        if not (found := [each for each in self.messages if (each["channel"], each["ts"]) == (channel, ts)]):
            raise Refused("message_not_found")
        _check_message(message, 4000)
        found[0].update({"blocks": [], "parse": "client", **message})
        return {"channel": channel, "ts": ts}

    def views_open(self, trigger_id, view, **rest):
        member, at = self._triggers.pop(trigger_id, (None, None))
        if member is None:
            raise Refused("invalid_trigger_id")
        if (clock.now() - at).total_seconds() > DEADLINE_SECONDS:
            raise Refused("expired_trigger_id")
        _check_modal(view)
        self.modals.append({**view, "id": f"V{next(self._numbers)}", "member": member})
        return {"view": self.modals[-1]}

    # What people see and do.

    def inbox(self, name):
        """Copies of the person's messages as they stand, oldest first."""
        return copy.deepcopy([each for each in self.messages if each["channel"][1:] == member_of(name)[1:]])

    def click_payload(self, name, message, label):
        """What Slack sends when the person presses the button whose text starts with `label`."""
        [(block, button)] = [each for each in _buttons(message) if each[1]["text"]["text"].startswith(label)]
        trigger, place = f"{next(self._numbers)}.trigger", {"channel_id": message["channel"]}
        self._triggers[trigger] = member_of(name), clock.now()
        return self._payload("block_actions", name) | {
            "container": {"type": "message", "message_ts": message["ts"], "is_ephemeral": False, **place},
            "channel": {"id": message["channel"], "name": "directmessage"},
            "message": copy.deepcopy(message),
            "trigger_id": trigger,
            "response_url": f"{self.site}/actions/{member_of(name)}/{trigger}",
            "actions": [{**button, "block_id": block.get("block_id", "auto"), "action_ts": message["ts"]}],
        }

    def submit_payload(self, name, text):
        """What Slack sends when the person fills in their latest modal."""
        view = [each for each in self.modals if each["member"] == member_of(name)][-1]
        [field] = [each for each in view["blocks"] if each["type"] == "input"]
        assert text or field.get("optional"), "Slack does not submit a modal with a required field empty."
        assert len(text) <= field["element"].get("max_length", 3000)
        typed = {field["element"]["action_id"]: {"type": "plain_text_input", "value": text or None}}
        state = {"state": {"values": {field["block_id"]: typed}}}
        return self._payload("view_submission", name) | {"view": view | state, "response_urls": []}

    def click(self, name, message, label):
        return self.receive(self.click_payload(name, message, label))

    def submit(self, name, text):
        return self.receive(self.submit_payload(name, text))

    def _payload(self, type, name):
        user = {"id": member_of(name), "username": name, "name": name, "team_id": WORKSPACE}
        return {"type": type, "api_app_id": APP, "team": {"id": WORKSPACE, "domain": "example"}, "user": user}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw, address = self.rfile.read(int(self.headers.get("content-length", 0))).decode(), urlsplit(self.path)
        is_json = "json" in self.headers.get("content-type", "")
        given = dict(parse_qsl(address.query)) | (json.loads(raw or "{}") if is_json else dict(parse_qsl(raw)))
        token = self.headers.get("authorization", "").removeprefix("Bearer ")
        if (answer := self.server.slack.answer(address.path, token, given)) is None:
            return
        status, headers, body = answer
        sent = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", "content-length": len(sent), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(sent)

    do_GET = do_POST

    def log_message(self, *arguments):
        pass


# Reading a message as its recipient does.


def texts(node):
    """Every text object in a message, a modal or a block."""
    if isinstance(node, dict) and node.get("type") in ("plain_text", "mrkdwn"):
        return [node]
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else []
    return [text for child in children for text in texts(child)]


def words(message):
    return "\n".join(html.unescape(each["text"]) for each in texts(message["blocks"]))


def buttons(message):
    return [html.unescape(button["text"]["text"]) for _, button in _buttons(message)]


def live_markup(message):
    """What Slack could turn into a mention or a link, other than a button's address."""
    every = texts(message["blocks"])
    parsed = [message["text"], *(each["text"] for each in every if each["type"] == "mrkdwn")]
    found = [each for text in parsed for each in re.findall(r"[@#]\w+|\w+://\S+|\w+\.[a-z]{2,}", text)]
    return found + [each for text in (*parsed, *(one["text"] for one in every)) for each in re.findall("<.*?>", text)]


def _buttons(message):
    return [(block, each) for block in message["blocks"] if block["type"] == "actions" for each in block["elements"]]


# Block Kit's limits.


def _require(holds, what, error="invalid_blocks"):
    if not holds:
        raise Refused(error, what)


def _check_text(text, most, plain=False):
    _require(text["type"] == "plain_text" or (text["type"] == "mrkdwn" and not plain), "type of text")
    _require(0 < len(text["text"].encode("utf-16-le")) // 2 <= most, f"text of 1 to {most} characters")


def _check_message(message, longest):
    _require(message.get("text") or message.get("blocks"), "text", "no_text")
    _require(len(message.get("text", "")) <= longest, "text", "msg_too_long")
    _check_blocks(message.get("blocks", []), 50)


def _check_modal(view):
    _require(view["type"] == "modal" and len(view.get("private_metadata", "")) <= 3000, "modal", "invalid_arguments")
    _require("submit" in view or all(each["type"] != "input" for each in view["blocks"]), "submit", "invalid_arguments")
    for part in {"title", "submit", "close"} & {"title", *view}:
        _check_text(view[part], 24, plain=True)
    _check_blocks(view["blocks"], 100)


def _check_blocks(blocks, most):
    ids = [block["block_id"] for block in blocks if "block_id" in block]
    _require(len(blocks) <= most, f"at most {most} blocks")
    _require(len(set(ids)) == len(ids) and all(len(each) <= 255 for each in ids), "block_id")
    for block in blocks:
        match block["type"]:
            case "header":
                _check_text(block["text"], 150, plain=True)
            case "section":
                _require("text" in block or block.get("fields"), "text or fields")
                _require(len(block.get("fields", [])) <= 10, "at most 10 fields")
                for text in texts(block.get("text")):
                    _check_text(text, 3000)
                for field in block.get("fields", []):
                    _check_text(field, 2000)
            case "context":
                _require(0 < len(block["elements"]) <= 10, "1 to 10 elements")
                for text in block["elements"]:
                    _check_text(text, 3000)
            case "actions":
                _check_buttons(block["elements"])
            case "input":
                _check_text(block["label"], 2000, plain=True)
                _require(0 < block["element"].get("max_length", 1) <= 3000, "max_length")
            case other:
                _require(other == "divider", f"no block is a {other}")


def _check_buttons(elements):
    _require(0 < len(elements) <= 25, "1 to 25 elements")
    _require(len({each["action_id"] for each in elements}) == len(elements), "action_id is unique in its block")
    for button in elements:
        _check_text(button["text"], 75, plain=True)
        _require(len(button["action_id"]) <= 255 and 0 < len(button.get("value", "-")) <= 2000, "button")
        _require(len(button.get("url", "")) <= 3000 and button.get("style", "primary") in ("primary", "danger"), "url")


@pytest.fixture
def slack():
    """A Slack that Sayso is set up to use."""
    with closing(Slack()) as server, override_settings(SAYSO_SLACK_BOT_TOKEN=BOT_TOKEN, SAYSO_SLACK_API_URL=server.url):
        yield server
