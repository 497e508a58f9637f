import asyncio
import importlib
import json
import os
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import sayso_client
from sayso_client import serving
from standardwebhooks import Webhook

from runs.engine.loading import load
from sayso import Retry, Retryable, Tool, ToolCall, ToolError, Unverified, codec, workflow
from sayso.exceptions import DefinitionError, Unanswered
from sayso.remote.http import RemoteFailure
from tests.support.engine import ALLOW_ALL, Hang, events, history, output
from tests.support.services import free_port

KEY = "whsec_" + "c2lnbmluZy1rZXktZm9yLXRlc3Rz"
EXAMPLE = Path(__file__).parents[3] / "examples" / "django_tools"
JSON = {"content-type": "application/json"}


@pytest.fixture
def app():
    """Answers each path with its `replies` in turn, and repeats the last. None hangs up without a word."""
    app = SimpleNamespace(requests=[], replies={"/call": [(200, b"{}", JSON)]}, before=lambda: None)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            raw = self.rfile.read(int(self.headers["content-length"]))
            app.requests.append(SimpleNamespace(path=self.path, raw=raw, headers=self.headers))
            replies = app.replies[self.path]
            app.before()
            if reply := replies.pop(0) if len(replies) > 1 else replies[0]:
                status, body, headers = reply
                self.send_response(status)
                for name, value in {"content-length": len(body), "location": "/elsewhere", **headers}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.handle_error = lambda *arguments: None
        app.url = f"http://127.0.0.1:{server.server_port}"
        app.calls = lambda: [each for each in app.requests if each.path == "/call"]
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield app
        server.shutdown()


def pay_at(base, **options):
    return Tool.http(**{"name": "pay", "schema": {}, "url": f"{base}/call", "signing_key": KEY, **options})


def paying(pay):
    return workflow(lambda ctx: ctx.call(pay, amount=5), name="payer")


def attempt(pay, number=1):
    return asyncio.run(pay({"amount": 5}, ToolCall(key="k-1", attempt=number, traceparent="00-a-b-01")))


def test_a_number_keeps_every_digit_on_its_way_to_the_application_and_back(app):
    digits, tools = "2.123456789012345678", serving.Tools(KEY)
    app.replies = {"/call": [(200, digits.encode(), JSON)]}
    result = asyncio.run(pay_at(app.url)({"amount": codec.loads(digits)}, ToolCall(key="k-1")))
    tools.call("pay")(lambda call: Decimal(str(call.args["amount"])))
    [request] = app.calls()
    assert (str(result), json.loads(tools.answer(request.raw, request.headers).body)) == (digits, digits)


def test_a_call_is_signed_and_carries_its_key_and_context(engine, app):
    app.replies = {"/call": [(201, b'{"id": 7}', JSON)], "/preview": [(200, b'{"summary": "Pay $5"}', JSON)]}
    pay = pay_at(app.url, preview_url=f"{app.url}/preview", headers={"Authorization": "Bearer x"})
    run = engine.run(paying(pay), context={"customer": "é"})
    assert events(run, "approval.opened")[0].data["preview"]["summary"] == "Pay $5"
    assert "idempotency-key" not in app.requests[0].headers
    assert not app.calls()

    engine.decide("abe", "approve")
    assert output(engine.work(run)) == {"id": 7}
    [call] = app.calls()
    body = Webhook(KEY).verify(call.raw, dict(call.headers))
    assert (body["args"], body["context"], body["requester"]) == ({"amount": 5}, {"customer": "é"}, "rae")
    assert call.headers["idempotency-key"] == body["key"] == f"{run.id}-1"
    assert call.headers["authorization"] == "Bearer x"
    assert __file__ in pay.place


def test_each_answer_means_nothing_happened_only_where_that_is_certain(app):
    html, pay = {"content-type": "text/html"}, pay_at(app.url)
    meanings = {
        ToolError: [(status, b"", {}) for status in (301, 307, 308, 400, 401, 404, 409, 422)],
        Retryable: [(status, b"", {}) for status in (408, 429)],
        Unverified: [(200, b" " * 2**21, JSON)],
        RemoteFailure: [(302, b"", {}), (303, b"", {}), (500, b"", {}), (200, b"Sign in", html), (200, b"{", JSON)],
        Unanswered: [(502, b"", {}), (504, b"", {}), None, (200, b"{}", {"content-length": 50})],
    }
    for meaning, replies in meanings.items():
        for reply in replies:
            app.replies["/call"] = [reply]
            with pytest.raises(meaning) as raised:
                attempt(pay)
            assert raised.type is meaning
    assert app.requests == app.calls()
    assert app.requests[0].headers["traceparent"] == "00-a-b-01"

    text = {"content-type": "Text/Plain; charset=utf-8"}
    app.replies["/call"] = [(204, b"", {}), (200, b"sent", text), (200, b"\xef\xbb\xbf[1]", {}), (409, b"", {})]
    assert [attempt(pay) for _ in range(3)] == [None, "sent", [1]]
    with pytest.raises(Unanswered):
        attempt(pay, number=2)


def test_a_refused_connection_is_retried_and_asks_nobody(engine):
    pay = pay_at(f"http://me:hunter2@127.0.0.1:{free_port()}", retry=Retry(attempts=2, delay=0))
    run = engine.run(paying(pay), policies=ALLOW_ALL)
    [step] = history(run).steps
    assert (step.state, step.attempts, step.was_unknown) == ("failed", 2, False)
    assert "hunter2" not in step.outcome["error"]


def test_retry_after_is_honoured_and_the_key_stays_the_same(engine, app):
    app.replies["/call"] = [(429, b"", {"retry-after": 600}), (504, b"", {}), (200, b"1", JSON)]
    run = engine.run(paying(pay_at(app.url, effect="idempotent")), policies=ALLOW_ALL)
    engine.after(run, seconds=500)
    assert len(app.calls()) == 1
    engine.after(run, seconds=101)
    assert output(engine.after(run, seconds=5)) == 1
    assert [each.headers["idempotency-key"] for each in app.calls()] == [f"{run.id}-1"] * 3


@pytest.mark.parametrize(
    ("status", "finding", "calls", "state"),
    [
        (500, b'{"happened": false}', 2, "completed"),
        (504, b'{"happened": false}', 1, "waiting"),
        (504, b'{"happened": true, "result": 1}', 1, "completed"),
        (500, b'{"happened": 0}', 1, "waiting"),
    ],
)
def test_reconcile_may_say_no_only_once_the_application_has_finished(engine, app, status, finding, calls, state):
    app.replies = {"/call": [(status, b"", {}), (200, b"1", JSON)], "/find": [(200, finding, JSON)]}
    pay = pay_at(app.url, reconcile_url=f"{app.url}/find", retry=Retry(delay=0))
    run = engine.run(paying(pay), policies=ALLOW_ALL)
    assert (len(app.calls()), run.state) == (calls, state)


def test_a_timeout_is_unknown_until_the_late_answer_settles_it(engine, app):
    app.before = hang = Hang()
    run = engine.run(paying(pay_at(app.url, timeout=2)), policies=ALLOW_ALL)
    assert [each.approval.kind for each in engine.pending()] == ["outcome"]
    hang.release(late_for=run)
    assert (output(engine.work(run)), len(app.calls())) == ({}, 1)


def test_a_preview_may_attach_files_and_may_not_misspell_its_basis(app):
    shown = {"summary": "Pay", "changes": {"Due": [5, 0]}, "attachments": [{"name": "a.txt", "data": "aGk="}]}
    app.replies["/p"] = [(200, json.dumps(shown).encode(), JSON), (200, b'{"summary": "Pay", "bases": 1}', JSON)]
    hook = pay_at(app.url, preview_url=f"{app.url}/p").hooks["preview"]
    assert asyncio.run(hook({}, ToolCall(key="k"), None)).attachments[0].data == b"hi"
    with pytest.raises(ToolError, match="Did you mean 'basis'"):
        asyncio.run(hook({}, ToolCall(key="k"), None))


@pytest.mark.parametrize(
    "mistake",
    [{"url": "shop/pay"}, {"preview_url": ""}, {"signing_key": None}, {"signing_key": "short"}, {"headers": "x"}],
)
def test_a_bad_definition_names_the_tool_and_the_option(mistake):
    with pytest.raises(DefinitionError, match=f"Tool 'pay': {next(iter(mistake))} must"):
        pay_at("http://127.0.0.1", **mistake)


def test_the_application_runs_only_what_was_signed_for_that_purpose(app):
    app.replies["/p"] = [(200, b'"Pay"', JSON)]
    pay, ledger = pay_at(app.url, preview_url=f"{app.url}/p"), []
    attempt(pay)
    asyncio.run(pay.hooks["preview"]({}, ToolCall(key="k"), None))
    call, preview = app.requests
    tools = serving.Tools("a newer key, as plain text", KEY)

    @tools.call("pay")
    async def _(call):
        ledger.append((call.key, call.args))
        raise serving.Retryable("Busy.", after=1.5)

    def status(body, headers, tools=tools):
        return asyncio.run(tools.answer_async(body, headers)).status

    assert status(call.raw.replace(b"5", b"6"), call.headers) == 401
    assert status(call.raw, {}) == 401
    assert status(call.raw, call.headers, serving.Tools("another key")) == 401
    assert status(preview.raw, preview.headers) == 404
    assert ledger == []
    answer = asyncio.run(tools.answer_async(call.raw, call.headers))
    assert (answer.status, answer.headers["Retry-After"], ledger) == (429, "2", [("k-1", {"amount": 5})])

    @tools.preview("pay")
    def _(call):
        raise sayso_client.ToolError("No such order.")

    assert status(preview.raw, preview.headers) == 422


def test_the_django_example_refunds_once_though_the_worker_dies(engine, tmp_path, monkeypatch):
    port = free_port()
    monkeypatch.setenv("SHOP_SIGNING_KEY", "as `sayso keys generate` prints it")
    monkeypatch.setenv("SHOP_URL", f"http://127.0.0.1:{port}/sayso/")
    monkeypatch.setattr(sys, "path", [*sys.path])
    importlib.import_module("agents")  # OpenAI's, which later tests need. The example would otherwise take its name.
    env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    command = [sys.executable, "-u", EXAMPLE / "shop.py", str(port)]
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as shop:
        try:
            assert any("Starting development server" in line for line in shop.stdout)
            goodwill = load([str(EXAMPLE / "agents.py")]).agents["goodwill"]
            run = engine.run(goodwill, {"order_id": "A-1001", "amount": 20})
            assert events(run, "approval.opened")[0].data["preview"]["changes"] == {"Paid": ["120.00", "100.00"]}
            engine.decide("abe", "approve")
            engine.crash("after:tool")
            assert output(engine.work(run)) == "Refund 1 of $20.00; $100.00 stays paid."

            run = engine.run(goodwill, {"order_id": "A-1001", "amount": 500}, policies=ALLOW_ALL)
            assert "Only $100.00 is left" in history(run).steps[0].outcome["error"]
        finally:
            shop.kill()
    with closing(sqlite3.connect(tmp_path / "shop.sqlite3")) as database:
        assert database.execute("select amount from shop_refund").fetchall() == [(20,)]


def test_a_request_that_sat_in_the_applications_queue_past_its_timeout_never_begins(app, monkeypatch):
    attempt(pay_at(app.url, timeout=30))
    [request], tools, paid = app.calls(), serving.Tools(KEY), []
    tools.call("pay")(paid.append)
    monkeypatch.setattr(serving.tools, "time", SimpleNamespace(time=lambda: time.time() + 40))
    assert (tools.answer(request.raw, request.headers).status, paid) == (429, [])
