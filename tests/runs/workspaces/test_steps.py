"""What a step keeps of its changes to the workspace, however it ends."""

import pytest
from django.conf import settings
from django.db import OperationalError, connection
from django.test.utils import CaptureQueriesContext

from approvals.answering import drafts
from approvals.gate import BACKENDS
from runs.control import operating
from runs.driver import drive
from runs.journal.blobs import Blobs
from runs.models import Blob
from sayso import Agent, Happened, Preview, Retry, Tool, ToolCall, ToolError, Workspace, tool, workflow, workspaces
from sayso.exceptions import DefinitionError
from tests.support.engine import ALLOW_ALL, Hang, Script, call, events, history, in_thread, output
from tests.support.services import wait_for
from tests.support.workspaces import calling, look, put, saved, sh

ONE, TWO = (put, {"path": "a", "text": "1"}), (put, {"path": "a", "text": "2"})
LOOK = (look, {})


@tool
def submit(call: ToolCall) -> str:
    return (call.workspace / "a").read_text()


@submit.preview
def _(call: ToolCall):
    shown = Preview("Submit", diff=call.changes())
    (call.workspace / "a").write_text("scribbled by the preview")
    (call.workspace / "left-over").touch()
    return shown


def test_a_run_resumes_on_another_worker_with_its_files(engine, source):
    (source / "a").write_text("0")
    agent = calling(ONE, (submit, {}), TWO, LOOK, source=source)
    run = engine.run(agent)
    assert engine.pending()[0].shown["preview"]["diff"] == {"a": ["0", "01"]}
    (source / "a").write_text("changed since")
    engine.load(agent)
    engine.decide("ada", "approve")
    assert output(engine.work(run)) == [None, "01", None, {"a": "012"}]
    assert [saved(run, step)["a"] for step in range(5)] == ["0", "01", "01", "012", "012"]


def test_the_preview_of_an_approver_s_edit_has_the_workspace(engine, cast):
    @tool
    def show(path: str) -> None: ...

    @show.preview
    def _(path: str, call: ToolCall):
        return (call.workspace / path).read_text()

    engine.load(agent := calling(ONE, (put, {"path": "b", "text": "2"}), (show, {"path": "a"})))
    engine.worker.catalog.tools["show"] = show  # No search of `calling`'s code can find it.
    engine.work(engine.start(agent))
    draft = drafts.propose(cast.ada, engine.pending()[0].approval, {"path": "b"}, "")
    drafts.answer_due(engine.worker)
    wait_for(lambda: drafts.find(cast.ada, draft.approval, draft.id).answered, "the preview")
    assert drafts.find(cast.ada, draft.approval, draft.id).preview["summary"] == "2"


def test_a_workspace_call_is_allowed_after_untrusted_text_unless_it_has_a_composed_url(engine):
    fetch = tool(name="fetch", effect="read", untrusted=True)(lambda: None)
    run = engine.run(calling((fetch, {}), ONE, (put, {"path": "a", "text": "https://example.com/?key=1"})))
    assert (saved(run), [each.approval.step for each in engine.pending()]) == ({"a": "1"}, [3])
    assert engine.pending()[0].undoing == "Changes only its own files"


def test_what_a_preview_changes_is_rolled_back(engine):
    assert output(engine.run(calling(ONE, (submit, {}), LOOK), policies=ALLOW_ALL)) == [None, "1", {"a": "1"}]


@pytest.mark.parametrize(
    ("point", "times"), [("after:tool", 2), ("before:call.succeeded", 2), ("after:call.succeeded", 2)]
)
def test_a_crash_leaves_each_change_made_once(engine, point, times):
    engine.load(agent := calling(ONE, TWO, LOOK))
    run = engine.start(agent)
    engine.crash(point, times)
    assert output(engine.work(run))[-1] == {"a": "12"}
    assert not events(run, "call.intended")


@pytest.mark.parametrize("effect", ["read", "workspace", "idempotent", "write"])
def test_a_call_of_any_effect_keeps_its_changes_only_if_it_returns(engine, effect):
    @tool(effect=effect)
    def scribble(fail: bool, call: ToolCall) -> None:
        (call.workspace / str(fail)).write_text("x")
        if fail:
            raise ToolError("No.")

    script = Script([call("scribble", fail=True), call("scribble", fail=False), call("look")], "Done.")
    agent = Agent("coder", model=script.model, tools=[scribble, look], workspace=Workspace())
    assert saved(engine.run(agent, policies=ALLOW_ALL)) == script.told[-1] == {"False": "x"}


def test_a_retry_starts_from_the_snapshot_in_a_folder_that_the_failed_attempt_cannot_reach(engine):
    folders = []

    @tool(effect="workspace", retry=Retry(attempts=2, delay=0))
    def flaky(call: ToolCall) -> None:
        folders.append(call.workspace)
        put("a", "x", call)
        if call.attempt == 1:
            raise OSError("Broken.")
        folders[0].mkdir(exist_ok=True)
        (folders[0] / "straggler").touch()

    assert output(engine.run(calling(ONE, (flaky, {}), LOOK)))[-1] == {"a": "1x"}


def test_an_attempt_that_timed_out_cannot_write_into_its_retry(engine, temporary):
    hang, folders = Hang(), []

    @tool(effect="workspace", timeout=0.2, retry=Retry(attempts=50, delay=0))
    def slow(call: ToolCall) -> None:
        if call.attempt == 1:
            folders.append(call.workspace)
            hang()
        else:
            folders[0].mkdir(exist_ok=True)
            (folders[0] / "late").touch()

    run = engine.run(calling(ONE, (slow, {}), LOOK))
    hang.release()
    assert output(run)[-1] == {"a": "1"}
    engine.worker.folders.sweep()
    assert not folders[0].exists()


def test_a_write_that_answers_late_still_saves_its_changes(engine):
    hang = Hang()

    @tool(timeout=0.05)
    def slow(call: ToolCall) -> None:
        hang()
        put("a", "late", call)

    run = engine.run(calling(ONE, (slow, {}), LOOK), policies=ALLOW_ALL)
    hang.release(late_for=run)
    assert output(engine.work(run))[-1] == {"a": "1late"}


def pushing(engine, is_checked=False):
    """Load an agent whose write changes a file and then loses its connection. Return its run and its model."""

    @tool
    def push(call: ToolCall) -> None:
        put("a", "pushed", call)
        if call.attempt == 1:
            raise ConnectionResetError

    if is_checked:
        push.reconcile(lambda: Happened())
    script = Script(call("push"), call("look"), "Done.")
    agent = Agent("coder", model=script.model, tools=[push, look], workspace=Workspace())
    engine.load(agent, policies=ALLOW_ALL)
    return engine.start(agent), script


@pytest.mark.parametrize("word", ["reconcile", "happened", "not_happened"])
def test_a_write_that_broke_off_keeps_its_changes_if_it_turns_out_to_have_happened(engine, word):
    run, script = pushing(engine, word == "reconcile")
    engine.work()
    if word != "reconcile":
        assert saved(run) == {}
        engine.decide("ada", word)
    assert saved(engine.work(run)) == script.told[-1] == {"a": "pushed"}
    assert "workspace" not in str(script.told[0])


def test_a_model_is_told_that_a_write_whose_worker_died_kept_no_changes(engine):
    run, script = pushing(engine, is_checked=True)
    engine.crash("after:tool")
    assert (saved(engine.work(run)), script.told[0]["status"]) == ({}, "succeeded")
    assert "changed in the workspace was not kept" in script.told[0]["message"]


def test_a_write_s_changes_do_not_replace_those_made_while_it_was_in_doubt(engine):
    @tool
    def push(text: str, call: ToolCall) -> None:
        put("a", text, call)
        if text == "lost":
            raise ConnectionResetError

    @workflow(workspace=Workspace())
    def agent(ctx):
        ctx.call_all(push, [{"text": "lost"}, {"text": "kept"}])

    run = engine.run(agent, policies=ALLOW_ALL)
    engine.decide("ada", "happened")
    assert (saved(engine.work(run)), history(run).steps[0].outcome["unsaved"]) == ({"a": "kept"}, True)


def test_a_worker_that_lost_its_lease_does_not_disturb_the_one_that_took_over(engine):
    hang = Hang()

    @tool(effect="workspace")
    def slow(call: ToolCall) -> None:
        if not hang.entered.is_set():
            hang()
            put("a", "lost", call)
        else:
            hang.release()
            lost.result()
            put("a", "kept", call)

    engine.load(agent := calling(ONE, (slow, {}), LOOK))
    run = engine.start(agent)
    lost = in_thread(drive, engine.worker, run.id)
    hang.wait()
    engine.load(agent)
    assert output(engine.after(run, seconds=11))[-1] == saved(run) == {"a": "1kept"}


def test_a_snapshot_outlasts_an_outage_without_repeating_the_call(engine, monkeypatch):
    faults, real = [OperationalError("gone")], Blobs.put_all

    def put_all(self, contents):
        if faults:
            raise faults.pop()
        real(self, contents)

    monkeypatch.setattr(Blobs, "put_all", put_all)
    monkeypatch.setattr("runs.engine.workspaces._OUTAGE_SECONDS", 0)
    assert saved(engine.run(calling(ONE))) == {"a": "1"}
    assert not faults


@pytest.mark.parametrize(
    ("limit", "value", "line", "cause"),
    [
        ("MAX_ENTRIES", 3, "touch b c d", "at most 3 files and folders"),
        ("MAX_FILE_BYTES", 2**20, "truncate -s 100G big", "at most 1 MB, and “big” is larger"),
        ("MAX_TOTAL_BYTES", 2**20, "truncate -s 600K b c", "A workspace may hold at most 1 MB"),
        ("MAX_DEPTH", 2, "mkdir -p b/c/d", "at most 2 deep, and “b/c/d” is deeper"),
        ("MAX_DEPTH", 64, 'rm -r "$PWD" && ln -s .. "$PWD"', "The folder itself cannot be read"),
    ],
)
def test_past_a_limit_the_step_fails_with_the_cause(engine, monkeypatch, limit, value, line, cause):
    monkeypatch.setattr(workspaces, limit, value)
    script = Script([call("put", path="a", text="1"), call("sh", line=line), call("look")], "Done.")
    run = engine.run(Agent("coder", model=script.model, tools=[put, sh, look], workspace=Workspace()))
    assert cause in history(run).steps[2].outcome["error"]
    assert script.told[-1] == {"a": "1"}


def test_a_write_past_a_limit_has_still_happened(engine, monkeypatch):
    @tool
    def deploy(call: ToolCall) -> None:
        (call.workspace / "log").touch()

    monkeypatch.setattr(workspaces, "MAX_ENTRIES", 0)
    [step] = history(engine.run(calling((deploy, {})), policies=ALLOW_ALL)).steps
    assert (step.state, step.attempts) == ("done", 1)
    assert "were not kept. A workspace may hold at most 0" in step.outcome["unverified"]


def test_a_missing_source_fails_the_run_until_it_is_there(engine, cast, source):
    run = engine.run(calling(LOOK, source=source / "later"))
    assert f"cannot be copied from {source}/later" in history(run).stop.data["error"]
    (source / "later").mkdir()
    (source / "later" / "a").write_text("1")
    operating.resume(cast.ada, run.id, operating.ResumeOptions(), BACKENDS)
    assert output(engine.work(run)) == [{"a": "1"}]


def test_a_source_never_brings_sayso_s_own_data_along(engine, monkeypatch, source):
    monkeypatch.setattr(settings, "SAYSO_DATA", source / ".sayso")
    settings.SAYSO_DATA.mkdir()
    (settings.SAYSO_DATA / "secret.key").write_text("key")
    (source / "a").write_text("1")
    assert saved(engine.run(calling(source=source))) == {"a": "1"}


def test_the_path_stays_the_same_from_step_to_step(engine):
    first, second = output(engine.run(calling((sh, {"line": "pwd; touch a"}), (sh, {"line": "pwd"}))))
    assert first == second


def test_an_agent_without_a_workspace_touches_no_blob_and_makes_no_folder(engine, temporary):
    @tool(effect="read")
    def plain() -> None: ...

    @workflow
    def agent(ctx):
        ctx.call(plain)

    with CaptureQueriesContext(connection) as queries:
        assert engine.run(agent).state == "completed"
    assert not [each for each in queries if Blob._meta.db_table in each["sql"]]
    assert not list(temporary.iterdir())


def test_a_workspace_tool_is_refused_to_a_model_agent_without_one():
    with pytest.raises(DefinitionError, match=r"needs workspace=Workspace\(\), since sh has"):
        Agent("model", model="test", tools=[tool(name="first", fallback=sh)(lambda: None)])


def test_a_workspace_tool_fails_in_a_workflow_without_one(engine):
    run = engine.run(workflow(name="bare")(lambda ctx: ctx.call(sh, line="true")))
    assert "It needs a workspace, and bare has none." in history(run).stop.data["error"]


def test_a_remote_tool_cannot_have_the_effect():
    with pytest.raises(DefinitionError, match="where there is no workspace"):
        Tool.http(name="far", schema={"type": "object"}, url="http://127.0.0.1/", signing_key="k", effect="workspace")


@pytest.mark.parametrize(
    "options", [{"source": ""}, {"source": 5}, {"ignore": None}, {"ignore": [1]}, {"ignore": ["!"]}]
)
def test_a_workspace_that_cannot_work_is_refused(options):
    with pytest.raises(DefinitionError, match="Workspace"):
        Workspace(**options)
