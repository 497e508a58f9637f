"""What the stand-ins share: the server, its script and its ledger, and replies in no provider's own format."""

import json
import re
import select
import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain, count, pairwise

from tests.support.providers.files import files_in


class Call:
    """A tool call in a scripted reply. A `Decimal` among its arguments is sent as a bare number."""

    def __init__(self, name, /, *, _id=None, **args):
        self.name, self.args, self.id = name, args, _id


class Reply:
    """Texts and calls. `finish` is the provider's own word for how it ended, if that was not cleanly."""

    def __init__(self, *parts, finish=None, edit=None, hold=None, edit_stream=None):
        self.parts, self.finish = parts, finish
        self.edit = edit or (lambda body: None)
        """Changes the response's body before it is sent, for whatever is particular to one server."""
        self.hold = hold
        self.edit_stream = edit_stream or (lambda events: events)
        """Takes an iterator of the stream's events, and returns or yields the ones to send."""


class Hold:
    """Stops a stream once it has sent the words `after`, until it is released. A whole reply is held unsent."""

    def __init__(self, after=""):
        self.after = after
        self._reached, self._released, self._closed = threading.Event(), threading.Event(), threading.Event()

    def wait_until_reached(self):
        assert self._reached.wait(30), f"No reply got as far as {self.after!r}."

    def release(self):
        self._released.set()

    def wait_until_closed(self):
        assert self._closed.wait(30), "The client kept its connection open."

    def keep(self, connection):
        self._reached.set()
        while not self._released.wait(0.005):
            if select.select([connection], [], [], 0)[0]:  # The request has been read, so this is the client leaving.
                self._closed.set()
                raise ConnectionError


class Words(dict):
    """An event of a stream that carries some of the reply's text."""

    def __init__(self, text, event):
        super().__init__(event)
        self.text = text


def up_to(words, events):
    """Yield events until they have carried these words. The rest stay in the iterator."""
    said = ""
    for event in events:
        yield event
        if words in (said := said + getattr(event, "text", "")):
            return


def words_of(text):
    return re.findall(r"\S+\s*|\s+", text)


def pieces_of(text):
    """Split arguments or thinking anywhere, even inside a number."""
    return [text[start : start + 7] for start in range(0, len(text), 7)]


@dataclass
class Response:
    """Sent as it is. A body that is a list or an iterator is sent as server-sent events."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)
    hold: Hold | None = None


def outage():
    return Response(503, {"error": {"code": 503, "type": "overloaded_error", "message": "Overloaded"}})


class StandIn(ThreadingHTTPServer):
    """A subclass gives `rules`, `connect`, `render`, `events`, `error`, `prompt`, `results` and `max_tokens`.

    A rule takes a request's body and yields what is wrong with it.
    """

    rules = holds = ()
    default_model = ""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._models, self._numbers = {}, count(1)
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def reset(self):
        for hold in self.holds:
            hold.release()
        self.replies, self.requests, self.refusals, self.holds = [], [], [], []
        self.streamed = []
        """For each request, whether it asked for a stream."""

    def script(self, *replies):
        """Add replies: each a text, a `Call`, a list of those, a `Reply` or a `Response`."""
        self.replies += replies
        return self

    def model(self, name=None, **options):
        """A pydantic-ai model whose real SDK points here."""
        key = repr([name, options])
        if key not in self._models:
            self._models[key] = self.connect(name or self.default_model, **options)
        return self._models[key]

    def problems(self, body):
        return [problem for rule in (*self.rules, self.file_limits) for problem in rule(self, body)]

    def answer(self, body, path=""):
        if problems := self.problems(body) or ([] if self.replies else ["The script has no more replies."]):
            self.refusals += problems
            return Response(400, self.error(problems[0]))
        self.streamed.append(is_stream := bool(body.get("stream")) or ":streamGenerateContent?alt=sse" in path)
        self.requests.append(body)
        if isinstance(reply := self.replies.pop(0), Response):
            return reply
        if not isinstance(reply, Reply):
            reply = Reply(*reply) if isinstance(reply, list) else Reply(reply)
        reply.edit(rendered := self.render(reply, body))
        self.holds += [reply.hold] if reply.hold else []
        if not is_stream:
            return Response(200, rendered, hold=reply.hold)
        events = iter(reply.edit_stream(iter(self.events(rendered, body))))
        return Response(200, chain(up_to(reply.hold.after, events), [reply.hold], events) if reply.hold else events)

    def new_id(self, prefix):
        return f"{prefix}{next(self._numbers):020}"

    @property
    def told(self):
        """The tool results in the latest request, parsed where they are JSON."""
        return [json.loads(text) if text.startswith("{") else text for text in self.results(self.requests[-1])]

    @property
    def prefix_changes(self):
        """How many requests did not begin with the whole of the one before, which is what a cache needs."""
        prompts = [self.prompt(body) for body in self.requests]
        return sum(after[: len(before)] != before for before, after in pairwise(prompts))


def tokens_in(value):
    """A file costs about as much as a picture, however long its base64 is."""
    return (len(dumps(value)) - sum(len(data) - 6000 for _, data in files_in(value))) // 4


def dumps(value):
    text = json.dumps(value, default=lambda number: f"<number {Decimal(number)} number>")
    return text.replace('"<number ', "").replace(' number>"', "")


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.answer(body, self.path)
        is_stream = isinstance(response.body, list | Iterator)
        with suppress(ConnectionError):
            if response.hold:
                response.hold.keep(self.connection)
            self.send_response(response.status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            for each in response.body if is_stream else [dumps(response.body).encode()]:
                self._send(each)

    def _send(self, event):
        if isinstance(event, Hold):
            event.keep(self.connection)
        elif isinstance(event, bytes):
            self.wfile.write(event)
        else:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {dumps(event)}\n\n".encode())

    def log_message(self, *message):
        pass
