"""Two versions of an agent file side by side, as during an upgrade or a rollback."""

import sys
import tempfile
from pathlib import Path
from types import ModuleType, SimpleNamespace

import pytest

from approvals.answering.deciding import Answer, decide
from approvals.gate import BACKENDS
from console.doctor import checks
from console.doctor.checks import Severity
from runs import broker, clock
from runs.control import operating
from runs.driver import drive
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.models import PublishedAgent, PublishedTool, Run
from runs.sweeper import Sweeper
from sayso import Agent, tool, workflow
from tests.support.engine import Script, at, call, output

pytestmark = pytest.mark.on_postgresql


def first_version(done):
    @tool
    def pay() -> None:
        done.append("old pay")

    @tool(effect="read")
    def sync() -> None:
        done.append("old sync")

    @workflow(name="billing")
    def billing(ctx):
        ctx.call(pay)
        ctx.call(sync)
        return "old"

    return billing


def second_version(done, sync_effect="read"):
    @tool
    def remind() -> None:
        done.append("new remind")

    @tool(effect=sync_effect)
    def sync() -> None:
        done.append("new sync")

    @workflow(name="billing")
    def billing(ctx):
        ctx.call(remind)
        ctx.call(sync)
        return "new"

    return billing


@pytest.fixture
def fleet(engine):
    done = []

    def up(agent):
        worker = LocalWorker(Catalog([agent]), BACKENDS)
        worker.publish()
        return worker

    def work(*order):
        """Each worker in turn is told of every due run, as a shared queue may do."""
        for worker in order:
            for run in Run.objects.filter(due_at__lte=clock.now()):
                drive(worker, run.id)

    def beat(*alive, after=0):
        engine.move_clock(seconds=after)
        for worker in alive * 2:
            worker.follow_rollout()
            worker.beat()

    return SimpleNamespace(up=up, work=work, beat=beat, done=done, agent=SimpleNamespace(name="billing"))


def test_an_older_worker_takes_neither_new_runs_nor_those_that_the_newer_began(engine, fleet):
    old, new = fleet.up(first_version(fleet.done)), fleet.up(second_version(fleet.done))
    run = engine.start(fleet.agent)
    fleet.work(old)  # It has not had a heartbeat since the newer one came.
    assert run.events.count() == 1
    fleet.work(new)
    engine.decide("abe", "approve")
    fleet.work(old, new)
    assert (output(run), fleet.done) == ("new", ["new remind", "new sync"])


def test_an_older_worker_finishes_the_workflows_that_it_began(engine, fleet):
    old = fleet.up(first_version(fleet.done))
    run = engine.start(fleet.agent)
    fleet.work(old)
    new = fleet.up(second_version(fleet.done))
    fleet.beat(old, new)
    engine.decide("abe", "approve")
    fleet.work(new, old)
    assert (output(run), fleet.done) == ("old", ["old pay", "old sync"])


def test_a_tool_that_was_corrected_to_a_write_no_longer_runs_as_a_read(engine, fleet):
    old = fleet.up(first_version(fleet.done))
    engine.start(fleet.agent)
    fleet.work(old)
    fleet.up(second_version(fleet.done, "write"))
    engine.decide("abe", "approve")
    fleet.work(old)
    assert fleet.done == []


def test_an_older_worker_hands_over_a_run_in_progress_once_a_tool_is_corrected(engine, fleet):
    old = fleet.up(first_version(fleet.done))
    engine.start(fleet.agent)
    fleet.work(old)
    engine.decide("abe", "approve")
    with at("after:tool", lambda: (fleet.up(second_version(fleet.done, "write")), old.follow_rollout())):
        fleet.work(old)
    assert fleet.done == ["old pay"]


def test_a_models_waiting_run_goes_on_with_the_newer_version(engine, fleet):
    def version(words):
        pay = tool(name="pay")(lambda: None)
        return Agent("billing", model=Script(call("pay"), words).model, instructions=words, tools=[pay])

    old = fleet.up(version("old"))
    run = engine.start(fleet.agent)
    fleet.work(old)
    new = fleet.up(version("new"))
    engine.decide("abe", "approve")
    fleet.work(old, new)
    run.refresh_from_db()
    assert run.version == new.catalog.versions["billing"]


def test_an_older_worker_that_restarts_does_not_publish_over_the_newer(engine, fleet):
    fleet.up(first_version(fleet.done)).sign_off()
    new = fleet.up(second_version(fleet.done, "write"))
    fleet.beat(fleet.up(first_version(fleet.done)), new)
    assert PublishedAgent.objects.get().version == new.catalog.versions["billing"]
    assert PublishedTool.objects.get(name="sync").effect == "write"


@pytest.mark.parametrize("ending", ["signs off", "is lost"])
def test_a_rollback_takes_over_once_the_newer_version_is_gone(engine, fleet, ending):
    old, new = fleet.up(first_version(fleet.done)), fleet.up(second_version(fleet.done, "write"))
    fleet.beat(old, new)
    new.sign_off() if ending == "signs off" else fleet.beat(old, after=11)
    fleet.beat(old)
    fleet.beat(old, after=11)
    run = engine.start(fleet.agent)
    fleet.work(old)
    engine.decide("abe", "approve")
    fleet.work(old)
    assert (output(run), PublishedTool.objects.get(name="sync").effect) == ("old", "read")


def test_a_newer_worker_keeps_its_runs_through_an_outage_of_the_database(engine, fleet, monkeypatch):
    monkeypatch.setattr("django.conf.settings.SAYSO_EMBEDDED", False)
    old, new = fleet.up(first_version(fleet.done)), fleet.up(second_version(fleet.done))
    run = engine.start(fleet.agent)
    fleet.beat(old, after=300)
    fleet.work(old)
    fleet.beat(new, old, after=1)
    fleet.beat(new, old, after=9.5)
    fleet.work(old)
    assert run.events.count() == 1


def test_a_message_for_another_version_is_passed_on_and_not_swept(engine, fleet, monkeypatch):
    old, new = fleet.up(first_version(fleet.done)), fleet.up(second_version(fleet.done))
    fleet.beat(old, new)
    run, sent = engine.start(fleet.agent), []
    monkeypatch.setattr(broker, "wake", lambda run_id, queue, urgent: sent.append((run_id, queue)))
    Sweeper(old).sweep()
    assert sent == []
    fleet.work(old)
    assert sent == [(run.id, f"billing.{new.catalog.versions['billing']}")]
    Sweeper(new).sweep()
    assert len(sent) == 2


def test_a_version_changes_with_a_helper_or_with_what_a_tool_promises():
    def version(helper, **options):
        fetch = tool(name="fetch", effect="read", **options)(lambda: None)
        return Catalog([workflow(name="job")(lambda ctx: helper(ctx, fetch))]).versions["job"]

    def once(ctx, fetch):
        return ctx.call(fetch)

    def twice(ctx, fetch):
        return [ctx.call(fetch), ctx.call(fetch)]

    assert version(once) == version(once)
    assert len({version(once), version(twice), version(once, untrusted=True)}) == 3


def test_a_version_changes_with_the_effect_of_a_fallback():
    def version(effect):
        spare = tool(name="spare", effect=effect)(lambda: None)
        pay = tool(name="pay", fallback=spare)(lambda: None)
        return Catalog([workflow(name="job")(lambda ctx: ctx.call(pay))]).versions["job"]

    assert version("idempotent") != version("write")


@pytest.mark.parametrize(
    ("top", "used"),
    [
        ("LIMIT: int = {}", "LIMIT"),
        ("BASE = {}\nLIMIT = BASE * 2", "LIMIT"),
        ("from limits import LIMIT as MOST", "MOST"),
        ("import limits", "limits.LIMIT"),
    ],
)
def test_a_version_changes_with_a_constant_that_a_workflow_uses(tmp_path, monkeypatch, top, used):
    def version(limit, unused=0):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        sources = {
            "limits": f"LIMIT = {limit}\nUNUSED = {unused}",
            "jobs": f"import os\n{top.format(limit)}\nSEED = os.urandom(8)\ndef job(ctx):\n    return {used}, SEED",
        }
        for name, source in sources.items():
            (file := folder / f"{name}.py").write_text(source)
            monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
            module.__file__ = str(file)
            exec(compile(source, file, "exec"), vars(module))
        return Catalog([workflow(module.job)]).versions["job"]

    assert version(100) == version(100, unused=1) != version(200)


def test_a_run_that_newer_code_cannot_replay_is_finished_by_a_worker_of_its_own_version(engine, fleet):
    old = fleet.up(first_version(fleet.done))
    run = engine.start(fleet.agent)
    fleet.work(old)
    engine.decide("abe", "approve")
    old.sign_off()
    new = fleet.up(second_version(fleet.done))
    fleet.work(new)
    assert Run.objects.get().reason == "code_changed"
    fleet.beat(back := fleet.up(first_version(fleet.done)), new)
    operating.resume(engine.cast.opal, run.id, operating.ResumeOptions(), BACKENDS)
    fleet.work(new, back)
    assert output(run) == "old"


def test_the_workers_page_and_doctor_show_the_versions(engine, fleet, signed_in):
    old, new = fleet.up(first_version(fleet.done)), fleet.up(second_version(fleet.done))
    fleet.beat(old, new)
    versions = [worker.catalog.versions["billing"] for worker in (new, old)]
    page = signed_in("opal").get("/workers/").text
    assert ([version in page for version in versions], page.count("Older version")) == ([True, True], 1)
    [warning] = [finding.text for finding in checks.check_workers() if finding.severity is Severity.WARNING]
    assert warning == "New runs of billing go to version {}, on 1 worker, and not to 1 worker with {}.".format(
        *versions
    )


def test_a_decision_during_another_versions_claim_does_not_give_that_version_the_run(engine, fleet):
    """An older worker that could not replay the run would otherwise keep it, and pause it at every resume."""
    old, new = fleet.up(first_version(fleet.done)), fleet.up(second_version(fleet.done))
    run = engine.start(fleet.agent)
    fleet.work(new)
    engine.decide("abe", "approve")
    new.sign_off()
    fleet.beat(old)
    with at("after:run.claimed", lambda: decide(engine.cast.abe, run.approvals.get().id, Answer("retract"))):
        fleet.work(old)
    assert Run.objects.values_list("reason", "version").get() == ("code_changed", new.catalog.versions["billing"])


def test_a_run_that_its_own_version_cannot_replay_goes_to_the_version_in_force(engine, fleet):
    replays = iter([1, 2])
    pay = tool(name="pay", effect="write")(lambda: None)

    @workflow(name="billing")
    def unsteady(ctx):
        return ctx.call(pay) if next(replays) == 1 else None

    old = fleet.up(unsteady)
    engine.start(fleet.agent)
    fleet.work(old)
    new = fleet.up(second_version(fleet.done))
    fleet.beat(old, new)
    engine.decide("abe", "approve")
    fleet.work(old)
    assert Run.objects.values_list("reason", "version").get() == ("code_changed", new.catalog.versions["billing"])
