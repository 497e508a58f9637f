import json
import signal
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pydantic_ai.exceptions import ModelHTTPError

from approvals.gate import BACKENDS
from console import traces
from runs import starting
from runs.control import forking, operating
from sayso import Agent, Happened, Retry, ToolCall, ToolError, tool, workflow
from sayso.exceptions import Misconfigured
from tests.support import teams
from tests.support.engine import ALLOW_ALL, Script, call
from tests.support.processes import Installation

TRACE, CALLER = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"


@pytest.fixture
def collector():
    """An OTLP receiver on loopback."""
    got = SimpleNamespace(spans=[], raw=b"")

    def plain(attributes):
        return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/traces"
            got.raw += (raw := self.rfile.read(int(self.headers["content-length"])))
            for batch in ExportTraceServiceRequest.FromString(raw).resource_spans:
                got.service, got.headers = plain(batch.resource.attributes)["service.name"], self.headers
                for span in batch.scope_spans[0].spans:
                    ids = {"trace": span.trace_id.hex(), "id": span.span_id.hex(), "parent": span.parent_span_id.hex()}
                    seconds = (span.end_time_unix_nano - span.start_time_unix_nano) / 1e9
                    more = {"name": span.name, "seconds": seconds, "status": span.status}
                    got.spans.append(SimpleNamespace(**ids, **more, has=plain(span.attributes)))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        got.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield got
        server.shutdown()


@pytest.fixture
def tracing(engine, collector, monkeypatch):
    """`tracing(**settings)` starts to export, and returns the function that stops and gives the spans."""

    def start(**settings):
        for name, value in {"EXPORTER_OTLP_ENDPOINT": collector.url, **settings}.items():
            monkeypatch.setenv(f"OTEL_{name}", value)
        traces.start()
        return lambda: (traces.stop(traces.digesters()), collector.spans)[1]

    yield start
    traces.stop([])


def payer(passed_on):
    @tool(secret=["pin"])
    def pay(to: str, pin: str, call: ToolCall) -> str:
        passed_on.append(call.traceparent)
        return f"Paid {to} with {pin}"

    pay.reconcile(lambda: Happened("Paid"))
    script = Script(ModelHTTPError(503, "m", "Ana is down"), call("pay", to="Ana", pin="8642"), "Ana is paid.")
    return Agent("payer", model=script.model, tools=[pay], retry=Retry(delay=0))


def start_under(engine, agent, flags="01"):
    engine.load(agent)
    request = starting.RunRequest(agent.name, "Pay Ana, PIN 8642.")
    return engine.work(starting.start(engine.cast.rae, request, traceparent=f"00-{TRACE}-{CALLER}-{flags}"))


def test_the_spans_of_a_teams_run_and_of_what_it_delegates_name_the_team(engine, tracing):
    finish, child = tracing(), teams.payer()
    boss = teams.delegator(child, "finance")
    engine.load(boss, child, policies=ALLOW_ALL)
    engine.work(engine.start(boss, 1, by="max"))
    engine.digest()
    named = {(span.has["gen_ai.agent.name"], span.has["sayso.team"]) for span in finish()}
    assert named == {("boss", "finance"), ("payer", "finance")}


def test_one_trace_spans_a_wait_a_crash_and_the_caller_with_no_span_twice(engine, tracing, collector):
    stop, passed_on = tracing(EXPORTER_OTLP_HEADERS="x-team=a"), []
    run = start_under(engine, payer(passed_on))
    stop()
    stop = tracing()
    engine.move_clock(hours=1)
    engine.decide("abe", "approve")
    engine.crash("after:tool")
    engine.work(run)
    engine.digest()

    *steps, root = spans = stop()
    assert [(each.name, each.has.get("error.type")) for each in spans] == [
        ("chat scripted", "outage"),
        ("chat scripted", None),
        ("await_approval pay", None),
        ("execute_tool pay", "unknown_outcome"),
        ("settle_call pay", None),
        ("chat scripted", None),
        ("invoke_agent payer", None),
    ]
    assert {(each.trace, each.has["sayso.run.id"]) for each in spans} == {(TRACE, run.id)}
    assert len({each.id for each in spans}) == len(spans)
    assert (root.parent, {each.parent for each in steps}) == (CALLER, {root.id})
    assert passed_on == [f"00-{TRACE}-{steps[3].id}-01"]
    assert 3600 <= steps[2].seconds <= root.seconds
    assert steps[1].has["gen_ai.usage.input_tokens"] + steps[5].has["gen_ai.usage.input_tokens"] == run.input_tokens
    assert (collector.service, collector.headers["x-team"]) == ("sayso", "a")
    assert b"Ana" not in collector.raw


def test_a_model_span_has_the_tokens_read_from_the_cache_and_written_to_it(engine, tracing, stand_in):
    stop, server = tracing(), stand_in("anthropic").script("Hello.", "Hello again.")
    agent = Agent("chat", model=server.model(), instructions="Follow the policy. " * 1000)
    engine.run(agent)
    engine.run(agent)
    engine.digest()

    first, second = (each.has for each in stop() if each.name.startswith("chat "))
    assert first["gen_ai.usage.cache_creation.input_tokens"] == server.usages[0]["cache_creation_input_tokens"] > 0
    assert second["gen_ai.usage.cache_read.input_tokens"] == server.usages[1]["cache_read_input_tokens"] > 0


def test_content_is_sent_when_asked_for_and_then_masked(engine, tracing, collector):
    stop = tracing(INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=" True", SERVICE_NAME="desk")
    run = start_under(engine, payer([]))
    engine.decide("abe", "edit", args={"to": "Bo", "pin": "8642"})
    engine.work(run)

    failed, asked, _, paid, answered, root = stop()
    assert "Ana is down" in failed.status.message
    assert json.loads(asked.has["gen_ai.input.messages"])[0]["parts"][0]["content"] == "Pay Ana, PIN ••••••."
    assert json.loads(paid.has["gen_ai.tool.call.arguments"]) == {"to": "Bo", "pin": "••••••"}
    assert paid.has["gen_ai.tool.call.result"] == "Paid Bo with ••••••"
    assert [each["role"] for each in json.loads(answered.has["gen_ai.input.messages"])] == ["tool"]
    assert "Ana is paid." in root.has["gen_ai.output.messages"]
    assert (b"8642" in collector.raw, collector.service) == (False, "desk")


def test_a_trace_that_the_caller_did_not_sample_is_passed_on_and_not_sent(engine, tracing):
    stop, passed_on = tracing(), []
    engine.set_policies(ALLOW_ALL)
    start_under(engine, payer(passed_on), flags="00")
    assert (stop(), passed_on[0][3:35], passed_on[0][-2:]) == ([], TRACE, "00")


def test_children_join_their_parents_trace_and_a_fork_sends_nothing_that_it_copied(engine, tracing):
    stop = tracing(INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true")
    look = tool(name="look", effect="read")(lambda: 1)
    child = workflow(lambda ctx: ctx.call(look), name="child")
    parent = workflow(lambda ctx: [ctx.call(look), *ctx.map(child, [1, 2])], name="parent")
    engine.load(parent, child)
    run = engine.work(engine.start(parent))
    fork = engine.work(forking.fork(engine.cast.opal, run.id, forking.ForkOptions(2)))

    spans = {each.id: each for each in stop()}

    def path(span):
        return f"{path(spans[span.parent])}/{span.name.split()[1]}" if span.parent else span.has["sayso.run.id"]

    def paths(root):
        found = [each for each in spans.values() if path(each).startswith(root.id)]
        assert len({each.trace for each in found}) == 1
        return sorted(path(each).removeprefix(root.id) for each in found)

    assert paths(fork) == ["", "/child", "/child", "/child/look", "/child/look"]
    assert paths(run) == [*paths(fork), "/look"]


def test_an_outside_agents_action_is_in_its_callers_trace(engine, tracing, api):
    stop, rae = tracing(INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="true"), api("rae")
    asked = {"agent": "bot", "thread": "t", "key": "k", "tool": "pay", "args": {"amount": 5}}
    action = rae.post("/actions", asked, headers={"traceparent": f"00-{TRACE}-{CALLER}-01"}).json()
    engine.decide("abe", "approve")
    rae.post(f"/actions/{action['id']}/claim", {"claim_key": "c"})
    rae.post(f"/actions/{action['id']}/result", {"ok": True, "result": "Paid"})
    rae.post(f"/runs/{action['run']}/finish")
    spans = stop()
    assert [each.name for each in spans] == ["await_approval pay", "execute_tool pay", "invoke_agent bot"]
    assert ({each.trace for each in spans}, spans[1].has["gen_ai.tool.call.result"]) == ({TRACE}, "Paid")


def test_a_resumed_run_goes_on_beneath_its_failed_span(engine, tracing):
    stop, errors = tracing(), [ToolError("Not yet.")]

    @tool(effect="read")
    def look() -> None:
        if errors:
            raise errors.pop()

    run = engine.run(workflow(lambda ctx: ctx.call(look), name="looker"))
    engine.digest()
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    engine.work(run)
    first, failed, second, completed = spans = stop()
    assert (first.has["sayso.attempt"], second.has["sayso.attempt"], len({each.id for each in spans})) == (1, 2, 4)
    assert (failed.name, failed.parent, failed.has["error.type"]) == ("invoke_workflow looker", "", "failed")
    assert (completed.parent, completed.has["sayso.run.state"]) == (failed.id, "completed")


@pytest.mark.parametrize(
    "setting", [{"SDK_DISABLED": "TRUE"}, {"TRACES_EXPORTER": "none"}, {"EXPORTER_OTLP_ENDPOINT": ""}]
)
def test_with_no_exporter_nothing_is_digested(tracing, setting):
    tracing(**setting)
    assert traces.digesters() == []


@pytest.mark.parametrize(
    "setting", [{"TRACES_EXPORTER": "zipkin"}, {"EXPORTER_OTLP_PROTOCOL": "grpc"}, {"EXPORTER_OTLP_ENDPOINT": "otel"}]
)
def test_a_setting_that_cannot_work_is_named(tracing, setting):
    with pytest.raises(Misconfigured, match=f"OTEL_{next(iter(setting))} must be"):
        tracing(**setting)


LOUD = """
import logging
from sayso import tool, workflow

@tool(effect="read")
async def look(name: str) -> None:
    try:
        {}[name]
    except KeyError:
        logging.getLogger("shop").exception("The lookup failed.")

@workflow
def looker(ctx, input):
    ctx.call(look, name=input)
"""


def test_a_server_logs_json_with_run_ids_and_sends_its_spans_before_it_stops(tmp_path, collector):
    (tmp_path / "loud.py").write_text(LOUD)
    with Installation(tmp_path, SAYSO_LOG_FORMAT="JSON", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url) as site:
        server = site.launch("serve", "loud.py", OTEL_BSP_SCHEDULE_DELAY="600000")
        site.sayso("run", "looker", "hunter2")
        server.send_signal(signal.SIGTERM)
        assert server.wait() == 0
    assert [each.name for each in collector.spans] == ["execute_tool look", "invoke_workflow looker"]
    [logged] = [json.loads(line) for line in server.log.read_text().splitlines() if line.startswith("{")]
    assert (logged["run"], logged["error"]) == (collector.spans[0].has["sayso.run.id"], "KeyError")
    assert "hunter2" not in server.log.read_text()
