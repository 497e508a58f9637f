import sys
from datetime import timedelta

import pytest
from django.urls import reverse
from sayso_client.serving import Preview

from approvals.gate import BACKENDS
from console.doctor.checks import check_workers
from runs import clock
from runs.driver import drive
from runs.engine.listings import AgentFiles
from runs.engine.workers import LocalWorker
from runs.models import Listing, PublishedAgent, PublishedTool
from sayso.exceptions import Invalid
from tests.support.applications import KEY, App
from tests.support.engine import ALLOW_ALL, at, history, output

SHARED = "from sayso import app_tools\nbilling = app_tools({url!r}, signing_key={key!r})\n"
AGENTS = """
import listed_pool
from listed_package import remote
from sayso import Agent, workflow

send = remote.billing["send"]
reader = Agent("reader", model="test", tools=[each for each in remote.billing if each.effect == "read"])

@workflow
def remind(ctx):
    return [ctx.call(send, invoice="A"), ctx.call(send, invoice="B")]
"""


class Billing(App):
    def __init__(self, folder):
        super().__init__()
        self.sent, self.file = [], folder / "listed_agents.py"
        (folder / "listed_package").mkdir()
        (folder / "listed_package" / "__init__.py").touch()
        (folder / "listed_package" / "remote.py").write_text(SHARED.format(url=self.url, key=KEY))
        (folder / "listed_pool.py").touch()
        self.file.write_text(AGENTS)
        self.release()

    def release(self, *reads, send="write", description="Send it."):
        tools = self.deploy()
        for name in ("find", *reads):
            tools.tool(name=name, effect="read")(lambda: "found")
        if send:

            @tools.tool(name="send", effect=send, description=description)
            def sending(invoice: str):
                self.sent.append(invoice)
                return description

            sending.preview(lambda invoice: Preview(f"Send {invoice}"))

    def start(self, engine):
        """Start a worker as a new process would, and make it the engine's."""
        forget_modules()
        files = AgentFiles([str(self.file)])
        engine.worker = worker = LocalWorker(files.load(), BACKENDS)
        worker.publish()

        def follow():
            files.follow(worker)
            worker.beat()

        worker.follow = follow
        return worker

    def run(self, engine):
        return engine.work(engine.start(engine.worker.catalog.agents["remind"], None))


def forget_modules():
    for name in [name for name in sys.modules if name.startswith("listed_")]:
        del sys.modules[name]


@pytest.fixture
def app(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr("runs.engine.listings.share_connection", lambda: None)
    app = Billing(tmp_path)
    yield app
    app.close()
    forget_modules()


def in_force(agent):
    return PublishedAgent.objects.get(name=agent)


def test_a_worker_starts_while_an_application_that_was_listed_before_is_down(app, engine):
    first = app.start(engine)
    app.close()
    assert app.start(engine).catalog.versions == first.catalog.versions


def test_an_application_that_was_never_listed_stops_start_up_with_the_cause(app, engine):
    app.close()
    with pytest.raises(Invalid, match=r"line 2: app_tools: 127\S+ could not be reached.*No earlier listing"):
        app.start(engine)


def test_a_stored_listing_that_was_altered_is_not_used(app, engine):
    app.start(engine)
    app.close()
    Listing.objects.update(body=bytes(Listing.objects.get().body).replace(b'"write"', b'"read"'))
    with pytest.raises(Invalid, match="No earlier listing"):
        app.start(engine)


def test_a_write_does_not_run_for_a_worker_that_still_has_it_as_a_read(app, engine):
    app.release(send="read")
    worker = app.start(engine)
    app.release(send="write")
    run = app.run(engine)
    assert app.sent == []
    worker.follow()
    engine.after(run, seconds=60)
    assert (app.sent, len(engine.pending(run))) == ([], 1)


def test_a_changed_listing_becomes_the_version_that_a_restart_would_give(app, engine):
    worker = app.start(engine)
    before, pool = in_force("reader").version, sys.modules["listed_pool"]
    app.release("total")
    worker.follow()
    assert (in_force("reader").tools, sys.modules["listed_pool"]) == (["find", "total"], pool)
    assert before != in_force("reader").version == app.start(engine).catalog.versions["reader"]


def test_an_unchanged_listing_imports_nothing(app, engine):
    worker = app.start(engine)
    catalog = worker.catalog
    worker.follow()
    assert worker.catalog is catalog


def test_a_waiting_approval_is_carried_out_by_the_new_version(app, engine):
    worker = app.start(engine)
    run = app.run(engine)
    app.release(description="Send it today.")
    worker.follow()
    for _ in range(2):
        engine.decide("abe", "approve")
        engine.work(run)
    assert (output(run), app.sent, run.version) == (["Send it today."] * 2, ["A", "B"], in_force("remind").version)


def test_a_run_under_way_takes_its_next_step_with_the_new_tools(app, engine):
    app.release(send="read")
    worker = app.start(engine)
    run = engine.start(worker.catalog.agents["remind"], None)
    with at("after:tool", lambda: (app.release(send="write"), worker.follow())):
        drive(worker, run.id)
    engine.work(run)
    assert (app.sent, len(engine.pending(run))) == (["A"], 1)


def test_workers_converge_even_if_one_cannot_reach_the_application(app, engine):
    one, other = app.start(engine), app.start(engine)
    app.release("total")
    other.follow()
    app.close()
    one.follow()
    assert one.catalog.versions == other.catalog.versions
    assert in_force("reader").tools == ["find", "total"]


def test_an_application_that_rolls_back_takes_the_version_back(app, engine):
    one, other = app.start(engine), app.start(engine)
    first = in_force("reader").version
    for reads in (["total"], []):
        app.release(*reads)
        one.follow()
        other.follow()
    assert in_force("reader").version == first


def test_a_changed_listing_does_not_put_older_code_back_in_force(app, engine):
    old = app.start(engine)
    app.file.write_text(AGENTS.replace('"B"', '"Bee"'))
    app.release(description="Send it today.")
    new = app.start(engine)
    app.file.write_text(AGENTS)  # As it still is on the old worker's host.
    old.follow()
    assert (in_force("remind").version, "newer version" in old.problem) == (new.catalog.versions["remind"], True)


def test_a_changed_listing_does_not_deploy_an_edited_agent_file(app, engine):
    worker = app.start(engine)
    versions = worker.catalog.versions
    app.file.write_text(AGENTS.replace('"B"', '"Bee"'))
    app.release("total")
    worker.follow()
    assert worker.catalog.versions == versions
    assert "listed_agents.py has changed since the worker started. Restart" in worker.problem


def test_a_tool_that_the_agent_file_needs_disappears(app, engine):
    worker = app.start(engine)
    engine.set_policies(ALLOW_ALL)
    app.release(send=None)
    worker.follow()
    assert "names 'send', which is not one of the tools" in worker.problem
    assert "has no call function for the tool 'send'" in history(app.run(engine)).steps[0].outcome["error"]
    assert app.start(engine).catalog.versions == worker.catalog.versions


def test_a_listing_that_does_not_load_runs_the_agent_file_ever_less_often(app, engine):
    app.file.write_text("import listed_pool\nlisted_pool.imports = getattr(listed_pool, 'imports', -1) + 1\n" + AGENTS)
    worker = app.start(engine)
    app.release(send=None)
    for _ in range(16):
        worker.follow()
        clock.shift += timedelta(minutes=5)
    assert sys.modules["listed_pool"].imports == 5  # At once, and after 5, 15, 35 and 75 minutes.
    app.release("total")
    worker.follow()
    assert (worker.problem, in_force("reader").tools) == ("", ["find", "total"])


def test_a_listing_that_turns_invalid_changes_nothing_and_is_told_until_it_is_mended(app, engine, signed_in):
    worker = app.start(engine)
    stored = bytes(Listing.objects.get().body)
    app.answer(stored.replace(b'"write"', b'"wrote"'))
    worker.follow()
    assert (bytes(Listing.objects.get().body), PublishedTool.objects.get(name="send").effect) == (stored, "write")
    assert any("Did you mean 'write'?" in finding.fix for finding in check_workers())
    assert "is not an effect" in signed_in("ada").get(reverse("workers")).text
    app.release()
    worker.follow()
    assert [finding.fix for finding in check_workers() if finding.fix] == []


def test_importing_again_starts_no_second_mcp_server(app, engine, monkeypatch):
    asked = []
    monkeypatch.setattr("sayso.remote.mcp._listing", lambda server, *rest: asked.append(server) or {})
    app.file.write_text(AGENTS + "from sayso import mcp_tools\nmcp_tools('server'), mcp_tools('server')\n")
    worker = app.start(engine)
    app.release("total")
    worker.follow()
    assert (asked[2:], len(set(asked))) == (asked[:2], 2)
