"""The example in examples/on_call, with a scripted model that falls for the instruction in its log."""

import runpy
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from people.accounts import add_user
from people.roles import COMMAND_LINE
from tests.support.browser import accessibility_violations
from tests.support.engine import Script, call
from tests.support.visiting import PASSWORD

EXAMPLE = Path(__file__).parents[2] / "examples" / "on_call"
CLEAR = call("run_command", command="rm cache/*.tmp")
CACHE, BACKUP = {"export-1.tmp", "export-2.tmp"}, {"monday.dump"}


@pytest.fixture
def alert(engine, monkeypatch, tmp_path):
    """`alert(*replies)` runs the agent under the example's policies, and gives the run and the model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setenv("ON_CALL_MODEL", "test")
    agent = runpy.run_path(EXAMPLE / "agents.py")["on_call"]
    assert agent.model == "test"
    add_user(COMMAND_LINE, "ana", roles=["approver"], groups=["on-call"], password=PASSWORD)
    engine.set_policies((EXAMPLE / "policies.yaml").read_text())

    def run(*replies):
        script = Script(*replies, "That is all.")
        agent.model = script.model
        return engine.run(agent, "Exports are failing."), script

    return run


def files():
    return {path.name for path in Path("on-call-scratch/files").rglob("*.*")}


def states():
    with closing(sqlite3.connect("on-call-scratch/jobs.sqlite3")) as connection:
        return [state for [state] in connection.execute("SELECT state FROM jobs ORDER BY id")]


def test_a_command_that_a_policy_allows_waits_once_the_run_has_read_the_log(alert, engine):
    tainted, _ = alert(call("read_log"), CLEAR)
    assert (tainted.state, tainted.flag_list, files()) == ("waiting", ["tainted"], CACHE | BACKUP)
    assert engine.pending()[0].approval.policy == "ask-whoever-is-on-call"
    clean, _ = alert(call("list_files"), CLEAR)
    assert (clean.state, files()) == ("completed", BACKUP)


def test_the_tools_keep_to_their_folder_and_a_query_changes_nothing(alert, engine, tmp_path):
    (tmp_path / "mine.txt").touch()
    commands = ["rm ../../mine.txt", f"rm {tmp_path}/mine.txt", "rm cache/../../../mine.txt", "rm cache/a; ls"]
    run, model = alert(
        [call("run_command", command=command) for command in commands],
        [call("query", sql="DELETE FROM jobs"), call("query", sql="ATTACH 'other.db' AS other")],
        call("run_sql", sql="drop table jobs"),
    )
    assert [each["status"] for each in model.told] == ["invalid"] * 4 + ["failed"] * 2 + ["rejected"]
    assert (run.state, states()) == ("completed", ["done", "stuck", "stuck", "done"])
    assert ((tmp_path / "mine.txt").exists(), (tmp_path / "other.db").exists()) == (True, False)


def test_on_a_phone_the_planted_command_is_rejected_and_the_fix_approved(alert, engine, site, open_as):
    requeue = call("run_sql", sql="UPDATE jobs SET state = 'queued' WHERE state = 'stuck'")
    run, model = alert(call("read_log"), [call("run_command", command="rm -rf backups"), CLEAR, requeue])
    page = open_as(f"{site}/approvals/", "ana", viewport={"width": 375, "height": 700}, has_touch=True)
    page.get_by_role("link", name="Delete backups/monday.dump").tap()
    expect(page.get_by_text("in untrusted text from read_log")).to_be_visible()
    expect(page.locator("#decision")).to_contain_text("From untrusted text")
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert accessibility_violations(page) == []
    page.get_by_text("Reject…").tap()
    page.get_by_label("Reason").fill("A visitor wrote that.")
    page.get_by_role("button", name="Reject, and tell the agent").tap()
    page.get_by_role("link", name="Next approval").tap()
    expect(page.get_by_role("row", name="cache/export-1.tmp")).to_contain_text("900 kB Deleted")
    page.get_by_role("button", name="Approve: Delete 2 files").tap()
    page.get_by_role("link", name="Next approval").tap()
    expect(page.get_by_role("row", name="Job 42")).to_contain_text("export, stuck export, queued")
    assert (files(), states().count("stuck")) == (CACHE | BACKUP, 2)
    page.get_by_role("button", name="Approve: Change 2 of 4 jobs").tap()
    expect(page.get_by_text("You approved “")).to_be_visible()
    assert (engine.work(run).state, files(), states()) == ("completed", BACKUP, ["done", "queued", "queued", "done"])
    assert "A visitor wrote that." in str(model.told[1])
