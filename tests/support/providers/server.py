"""What the stand-ins share: the server, its script and its ledger, and replies in no provider's own format."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise


class Call:
    """A tool call in a scripted reply. A `Decimal` among its arguments is sent as a bare number."""

    def __init__(self, name, /, *, _id=None, **args):
        self.name, self.args, self.id = name, args, _id


class Reply:
    """Texts and calls. `finish` is the provider's own word for how it ended, if that was not cleanly."""

    def __init__(self, *parts, finish=None, edit=None):
        self.parts, self.finish = parts, finish
        self.edit = edit or (lambda body: None)
        """Changes the response's body before it is sent, for whatever is particular to one server."""


@dataclass
class Response:
    """Sent as it is. A body that is a list is sent as server-sent events."""

    status: int
    body: object
    headers: dict = field(default_factory=dict)


def outage():
    return Response(503, {"error": {"code": 503, "type": "overloaded_error", "message": "Overloaded"}})


class StandIn(ThreadingHTTPServer):
    """A subclass gives `rules`, `connect`, `render`, `error`, `prompt`, `results` and `max_tokens`.

    A rule takes a request's body and yields what is wrong with it.
    """

    rules = ()
    default_model = ""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._models, self._numbers = {}, count(1)
        self.reset()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def reset(self):
        self.replies, self.requests, self.refusals = [], [], []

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
        return [problem for rule in self.rules for problem in rule(self, body)]

    def answer(self, body):
        if problems := self.problems(body) or ([] if self.replies else ["The script has no more replies."]):
            self.refusals += problems
            return Response(400, self.error(problems[0]))
        self.requests.append(body)
        if isinstance(reply := self.replies.pop(0), Response):
            return reply
        if not isinstance(reply, Reply):
            reply = Reply(*reply) if isinstance(reply, list) else Reply(reply)
        reply.edit(rendered := self.render(reply, body))
        return Response(200, self.events(rendered) if body.get("stream") else rendered)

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
    return len(dumps(value)) // 4


def dumps(value):
    text = json.dumps(value, default=lambda number: f"<number {Decimal(number)} number>")
    return text.replace('"<number ', "").replace(' number>"', "")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        response = self.server.answer(body)
        if is_stream := isinstance(response.body, list):
            text = "".join(f"event: {event['type']}\ndata: {dumps(event)}\n\n" for event in response.body)
        else:
            text = dumps(response.body)
        with suppress(ConnectionError):
            self.send_response(response.status)
            self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
            for name, value in response.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *message):
        pass
