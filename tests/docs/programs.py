"""For each page with Python in it: what the page leaves to its reader, and what must come of its code.

`run(**names)` runs the page's next block and returns the page's module. Other parameters are fixtures.
"""

import json
import subprocess
import sys
import threading
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch
from wsgiref.simple_server import make_server

from django.core.handlers.wsgi import WSGIRequest
from sayso_client.transport import BlockingWire
from standardwebhooks import Webhook

from people.accounts import find_user
from runs import clock
from runs.engine.handlers import HANDLERS
from runs.history import History
from runs.models import PublishedSchedule, Run
from runs.schedules.sweeper import ScheduleSweeper
from runs.selectors.snapshots import state_at
from sayso import Agent, ToolError, tool, workflow
from sayso.testing import answer, approve, call, reject, sandbox
from tests.support import engine
from tests.support.api import Api
from tests.support.engine import output
from tests.support.files import picture

REFUND = {"order_id": "1001", "amount": 30}
PROGRAMS = {}


def of(page):
    return lambda program: PROGRAMS.setdefault(page, program)


@of("README.md")
def readme(run, shop, ledger, client, desk, refund):
    support = run(shop=shop).support
    with sandbox() as sayso:
        sayso.run(support, "Refund it", model=[call("refund", **REFUND), "Done."], decisions=[approve()])
    desk.soon("edit", args=REFUND | {"amount": 12})
    run(refund=refund).refund(**REFUND)
    assert ledger == [30, 12]


@of("docs/how-to/schedule.md")
def schedule(run, engine):
    engine.load(run().chase)
    (sweeper := ScheduleSweeper(engine.worker)).sweep()
    tick = PublishedSchedule.objects.get().next_at
    clock.shift += tick - clock.now()
    sweeper.sweep()
    assert output(engine.work(Run.objects.get())).endswith(f"30 days overdue on {tick:%Y-%m-%d}.")


@of("docs/how-to/teams.md")
def teams(run, cast, move_clock):
    page = run({'"anthropic:claude-sonnet-4-5"': "model"}, model=engine.Script("Hello.").model)
    engine.Engine(cast, move_clock).load(page.support)
    assert [find_user(name).as_actor().reaches("support") for name in ("ada", "val")] == [True, False]


@of("docs/how-to/coding-agent.md")
def coding_agent(run):
    page = [run(forge=SimpleNamespace(open_pull_request=lambda title, folder, paths: paths[0])) for _ in range(3)][-1]
    with sandbox() as sayso:
        page.test_the_limit_is_raised(sayso)
        model = [call("write_file", path="a.py", text=""), call("submit", title="Add a"), "Done."]
        assert sayso.run(page.coder, "Go", model=model, workspace={}, decisions=[approve()]).calls[-1].result == "a.py"


@of("docs/how-to/chat.md")
def chat(run, client, engine):
    engine.load(Agent("support", model="test"))
    session = run().chat_session
    anas = Api(session("ana")["token"]).post("/runs", {"input": "Hi."}).json()["id"]
    assert [len(Api(session(name, anas)["token"]).items("/runs")) for name in ("ana", "ben")] == [1, 0]


@of("client/README.md")
def client_readme(run, shop, ledger, client, desk):
    desk.soon("edit", args=REFUND | {"amount": 12})
    run(shop=shop).refund(**REFUND)
    assert ledger == [12]


@of("docs/reference/client.md")
def runs_and_signals(run, client, engine):
    @workflow
    def settle(ctx, input):
        return ctx.wait_for(f"paid:{input['invoice']}", timeout=60)["amount"]

    async def work_between_polls(wire, seconds):
        engine.work()

    engine.load(settle)
    with patch.object(BlockingWire, "sleep", work_between_polls):
        assert run().received == Decimal("480.10")


@of("docs/reference/python.md")
def definitions(run, shop, ledger):
    page = [run(shop=shop) for _ in range(7)][-1]
    with sandbox() as sayso:
        team = sayso.run(page.apologise, ["1001"], agents=[page.goodwill, page.support], model={"support": ["One."]})
        assert team.pending[0].summary == "Refund $5.00 on order 1001"
        assert (team.decide(approve()).output, ledger) == ("One.", [5])
        assert sayso.run(page.compensate, ["1001"], decisions=[reject()]).output == ["1001"]
        assert sayso.run(page.settle, "1001", decisions=[answer({"amount": 7})]).pending[0].args["amount"] == "7"


@of("docs/how-to/change-a-workflow.md")
def patched(run, refund, engine):
    refund = tool(refund)

    @tool(effect="read")
    def get_order(order_id: str) -> dict:
        return {"paid": 480}

    @workflow
    def goodwill(ctx, order_id):
        ctx.call(refund, order_id=order_id, amount=5)

    old = engine.run(goodwill, "1001")
    new = engine.run(run(refund=refund, get_order=get_order).goodwill, "1001")
    for asked in engine.pending():
        engine.decide("ada", "approve", asked)
    engine.work()
    assert (output(old), output(new)) == ("Refunded 5", "Refunded 48")


@of("docs/reference/diffs.md")
def a_diff(run, engine, tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"old\r\n")
    write_file = run().write_file
    engine.run(workflow(lambda ctx: ctx.call(write_file, path=str(path), text="new\n"), name="editor"))
    assert engine.pending()[0].preview["diff"] == {str(path): ["old\r\n", "new\n"]}


@of("docs/reference/files.md")
def files_in_a_workflow(run):
    with sandbox() as sayso:
        [label] = sayso.run(run().returns, "A1", files=[picture()]).output
    assert (label["name"], label["size"]) == ("label.txt", len("Order A1, with photo.png"))


@of("docs/reference/workspaces.md")
def a_workspace(run, engine):
    notes = engine.run(run().release_notes, "Faster.")
    assert engine.pending()[0].shown["preview"]["diff"] == {"notes/next.md": [None, "Faster."]}
    engine.decide("ada", "approve")
    assert output(engine.work(notes)) == ["notes/next.md"]


@of("docs/reference/models.md")
def models(run):
    with sandbox() as sayso:
        greeted = sayso.run(run().support, "Hello", model=["Helo."], context={"language": "Welsh"})
        assert (greeted.output, state_at(Run.objects.get(), 1).instructions) == ("Helo.", "Answer in Welsh.")
        assert sayso.run(run().support, "Hello", model=["A reply at a time."]).output == "A reply at a time."


@of("docs/reference/scores.md")
def own_score(run, refund):
    with sandbox() as sayso:
        agent = Agent("support", model="test", tools=[tool(refund)])
        hasty = sayso.run(agent, "Refund it", model=[call("refund", **REFUND), "Done."], decisions=[approve()])
    assert run().looked_first(hasty.trace) is False


@of("docs/how-to/remote-tools.md")
def remote_tools(run, shop, ledger, monkeypatch, tmp_path):
    def application(environ, start_response):
        answer = page.urlpatterns[0].callback(WSGIRequest(environ))
        start_response(f"{answer.status_code} {answer.reason_phrase}", list(answer.items()))
        return answer

    monkeypatch.setenv("SHOP_SIGNING_KEY", "a key of over sixteen bytes")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.chdir(tmp_path)
    subprocess.run(["git", "init", "-q"], check=True)
    with make_server("127.0.0.1", 0, application) as server, sandbox() as sayso:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        run(shop=shop)
        page = run()
        run({"https://shop.example.com": f"http://127.0.0.1:{server.server_port}"})
        sayso.run(page.support, "Refund it", model=[call("refund", **REFUND), "Done."], decisions=[approve()])
        server.shutdown()
    run().git.close()
    assert (ledger, page.commit.effect, page.git["git_log"].effect) == ([30], "write", "read")


@of("docs/how-to/notify.md")
def webhook(run):
    secret, body, now = "whsec_c2lnbmluZyBzZWNyZXQh", json.dumps({"type": "run.ended"}), datetime.now(UTC)
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(now.timestamp()))}
    headers["webhook-signature"] = Webhook(secret).sign("1", now, body)
    assert run(secret=secret, request=SimpleNamespace(body=body, headers=headers)).event.type == "run.ended"


@of("docs/how-to/wait-for-a-webhook.md")
def wait_for_a_webhook(run, engine, client):
    page = run()
    waiting = engine.run(page.chase, "INV-7")
    run().payment_received({"id": "e1", "invoice": "INV-7", "amount": 9})
    assert History.of(engine.work(waiting)).stop.data["output"] == "Close it: 9 was paid."
    with sandbox() as sayso:
        run().test_chase(sayso)


@of("docs/how-to/undo.md")
def undo(run):
    def book(flight, seat):
        if flight == "full":
            raise ToolError("It is full.")
        return f"R-{flight}"

    cancelled = []
    run(airline=SimpleNamespace(book=book, cancel=cancelled.append))
    with sandbox() as sayso:
        trip = sayso.run(run().book_trip, ["LH1", "full"], decisions=[approve()] * 3)
        assert trip.output == "It is full. Bookings cancelled: 1."
        run().test_a_booking_can_be_undone(sayso)
    assert cancelled == ["R-LH1", "R-LH400"]


@of("docs/how-to/guard-an-agent.md")
def guard(run, shop, ledger, client, desk, refund):
    from temporalio.testing import ActivityEnvironment

    desk.soon("approve")
    run(shop=shop)
    assert desk.heard() == ["My kettle arrived dented."]

    activity = run().refund_activity
    desk.soon("approve")
    for _attempt in range(2):
        ActivityEnvironment().run(activity, "1001", 7)
    assert ledger == [30, 7]


@of("docs/how-to/frameworks.md")
def frameworks(run, ledger, client, desk, refund):
    from agents import function_tool, testing
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage
    from langgraph.checkpoint.memory import InMemorySaver

    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **options):
            return self

    def get_order(order_id: str) -> str:
        """Look up an order."""

    replies = [AIMessage("", tool_calls=[{"name": "refund", "args": REFUND, "id": "1"}]), "Done."]
    desk.soon("edit", args=REFUND | {"amount": 1})
    run(client=client, model=Model(messages=iter(replies)), saver=InMemorySaver(), get_order=get_order, refund=refund)

    replies = [[testing.function_call("refund", REFUND, call_id="1")], [testing.assistant_message("Done.")]]
    desk.soon("edit", args=REFUND | {"amount": 2})
    run(model=testing.ScriptedModel(replies), get_order=function_tool(get_order), refund=function_tool(refund))

    desk.soon("edit", args=REFUND | {"amount": 3})
    run(model=engine.Script(engine.call("refund", **REFUND), "Done.").model, get_order=get_order, refund=refund)

    assert ledger == [1, 2, 3]
    assert "PreToolUse" in run().options.hooks


@of("docs/architecture.md")
def new_kind_of_step(run):
    with patch.dict(HANDLERS), sandbox() as sayso:
        alarm, at = run().Alarm(), clock.now().timestamp() + 3600

        @workflow
        def nap(ctx, input):
            return ctx.call(alarm, at=at)

        assert sayso.run(nap, "").output == "It is time."
        assert clock.now().timestamp() >= at
