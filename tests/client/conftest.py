"""The real API on loopback, a ledger for tools, and a server that is anything but Sayso."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from sayso_client import Client, transport

from people.roles import COMMAND_LINE
from people.tokens import add_token
from runs.models import Run
from tests.support.engine import events, in_thread
from tests.support.services import wait_for

QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "OTEL_SDK_DISABLED": "true",
}
ACTION = {"id": "a", "run": "r", "args": {"order_id": "1001", "amount": 30}}
NONSENSE = {
    "a page": (200, "<h1>Welcome</h1>"),
    "nothing": (204, ""),
    "an empty object": (200, {}),
    "a list": (200, [ACTION]),
    "a bare yes": (200, {"state": "allowed", "granted": True}),
    "a state from the future": (200, ACTION | {"state": "approved"}),
    "a grant that is text": (200, ACTION | {"state": "claimed", "granted": "true"}),
    "a grant of what is denied": (200, ACTION | {"state": "denied", "granted": True}),
    "a grant with no arguments": (200, ACTION | {"state": "claimed", "granted": True, "args": None}),
    "a claim that is never granted": (200, ACTION | {"state": "allowed"}),
    "a grant in a redirect": (307, ACTION | {"state": "claimed", "granted": True}),
    "a grant in an error": (500, ACTION | {"state": "claimed", "granted": True}),
    "a refusal": (401, {"detail": "No such token."}),
    "silence": (None, ""),
}


@pytest.fixture(autouse=True)
def quiet(monkeypatch, tmp_path):
    for name, value in (QUIET | {"XDG_STATE_HOME": str(tmp_path / "state")}).items():
        monkeypatch.setenv(name, value)


class Desk:
    """The people's side: what waits, their decisions, and what the record says."""

    def __init__(self, engine, api):
        self.engine, self.api = engine, api

    def waiting(self, count=1):
        wait_for(lambda: len(self.engine.pending()) == count, f"{count} approvals")
        return self.engine.pending()

    def decide(self, decision, detail=None, **answer):
        who = "opal" if "happened" in decision else "abe"
        return self.engine.decide(who, decision, detail or self.waiting()[0], **answer)

    def soon(self, decision, **answer):
        return in_thread(lambda: self.decide(decision, **answer))

    def three_fates(self):
        """Approves the refund of 10, edits that of 20 to 2, and rejects that of 30."""
        by_amount = {each.shown["args"]["amount"]: each for each in self.waiting(3)}
        self.decide("reject", by_amount[30], reason="Too generous")
        self.decide("edit", by_amount[20], args=by_amount[20].shown["args"] | {"amount": 2})
        self.decide("approve", by_amount[10])

    def send_back_then_approve(self):
        self.decide("revise", reason="Check the order first.")
        self.decide("approve")

    def steps(self):
        runs = Run.objects.order_by("id")
        return [(step["tool"], step["state"]) for run in runs for step in self.api.items(f"/runs/{run.id}/steps")]

    def heard(self):
        said = [record for run in Run.objects.order_by("id") for record in events(run, "thread.said")]
        return [message["content"] for record in said for message in record.data["messages"]]


@pytest.fixture
def desk(engine, api):
    return Desk(engine, api("ada"))


@pytest.fixture
def client(site, cast, monkeypatch):
    monkeypatch.setenv("SAYSO_URL", site)
    monkeypatch.setenv("SAYSO_TOKEN", add_token(COMMAND_LINE, "rae"))
    client = Client(agent="support")
    yield client
    client.close()


@pytest.fixture
def ledger():
    return []


@pytest.fixture
def refund(ledger):
    def refund(order_id: str, amount: float) -> str:
        """Refund part or all of an order."""
        ledger.append(amount)
        if order_id == "broken":
            raise ConnectionResetError("The bank hung up")
        return f"Refunded {amount:g}"

    return refund


@pytest.fixture
def impostors(monkeypatch):
    """Clients of a port where nothing listens, and of a server that gives each kind of nonsense in turn."""
    monkeypatch.setenv("SAYSO_TOKEN", "token")
    answer, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = answer
            if status is None:
                over.wait()
                return
            self.send_response(status)
            self.send_header("Location", "/")
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        do_POST = do_GET

        def log_message(self, *line):
            pass

    def client_of(port):
        monkeypatch.setenv("SAYSO_URL", f"http://127.0.0.1:{port}")
        return Client(agent="support", patience=0)

    def each():
        yield client_of(closed.getsockname()[1])
        for answer[:] in NONSENSE.values():
            monkeypatch.setattr(transport, "ANSWER_SECONDS", 10 if answer[0] else 0.05)
            yield client_of(server.server_port)

    with socket.socket() as closed, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        closed.bind(("127.0.0.1", 0))
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield each()
        over.set()
        server.shutdown()
