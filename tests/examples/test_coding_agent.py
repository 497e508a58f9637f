"""The example in examples/coding_agent: the whole job on a real server, and its tools and case in a sandbox."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from sayso.testing import call, sandbox

EXAMPLE = Path(__file__).parents[2] / "examples" / "coding_agent"
MIGRATION = "migrations/0002_priority.sql"
# The edit of tests.py would add its test twice if it were made again without being rolled back.
AGENTS = """
import os, pathlib, sys
sys.path.insert(0, {example!r})
import script
from agents import coder

script.SECONDS_TO_THINK = 0

def write_bytes(file, data, write=pathlib.Path.write_bytes):
    write(file, data)
    if file.name == "tests.py" and not os.path.exists("killed"):
        write(pathlib.Path("killed"), data)
        os.kill(os.getpid(), 9)

pathlib.Path.write_bytes = write_bytes
"""


def test_the_job_takes_two_decisions_through_a_kill_and_can_be_forked_from_the_middle(embedded):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=embedded.folder / "coding-scratch", text=True)

    subprocess.run([sys.executable, EXAMPLE / "repository.py"], cwd=embedded.folder, check=True)
    (embedded.folder / "dying.py").write_text(AGENTS.format(example=str(EXAMPLE)))
    embedded.sayso("user", "set", "ada", "--role=admin", "--group=reviewers")
    embedded.sayso("policy", "import", EXAMPLE / "policies.yaml")
    server, ada = embedded.launch("serve", "dying.py"), embedded.ada
    run = ada.start("coder", "Give tasks a priority.")
    assert server.wait(60) == -9
    embedded.launch("serve", "dying.py")

    draft = ada.await_approval(run)
    diff = dict(draft["preview"]["diff"])
    assert sorted(diff) == [MIGRATION, "store.py", "tests.py", "todo.py"]
    ada.decide(draft, "revise", reason="The migration drops everyone's tasks.")
    ada.decide(ada.await_approval(run))
    branch = ada.await_output(run).split()[-1].rstrip(".")

    assert ada.event_types(run).count("approval.decided") == ada.event_types(run).count("approval.opened") == 2
    assert git("diff", "--name-only", "main", branch).split() == sorted(diff)
    assert git("show", f"{branch}:{MIGRATION}").startswith("ALTER TABLE")
    assert git("show", f"{branch}:tests.py").count("    def test_") == 3
    assert (git("status", "--short"), git("branch", "--show-current")) == ("", "main\n")
    tested = [e["data"]["result"] for e in ada.every(f"/runs/{run}/events") if e["tool"] == "run_tests"]
    assert [each["exit_code"] for each in tested] == [1, 0, 0]

    edits = [event["step"] for event in ada.every(f"/runs/{run}/events") if event["tool"] == "edit_file"]
    fork = ada.post(f"/runs/{run}/fork", step=edits[2])["id"]
    assert ada.await_approval(fork)["preview"]["diff"] == draft["preview"]["diff"]
    assert len(git("branch", "--list", "agent/*").split()) == 1


@pytest.fixture
def coder(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    for name in ("script", "repository"):  # Other examples have modules with the same names.
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]
    return runpy.run_path(EXAMPLE / "agents.py")["coder"]


def test_its_case_passes_under_its_policies(coder):
    with sandbox() as sayso:
        sayso.policies(EXAMPLE / "policies.yaml")
        sayso.check(EXAMPLE / "cases", coder)


def test_its_tools_keep_to_the_project_and_any_other_command_waits(coder, tmp_path):
    (source := tmp_path / "source").mkdir()
    (source / "out").symlink_to(tmp_path)
    writes = [call("write_file", path=path, text="x") for path in (f"{tmp_path}/x", "out/x", ".git/config")]
    with sandbox() as sayso:
        sayso.policies(EXAMPLE / "policies.yaml")
        run = sayso.run(coder, "Go", model=[writes, call("run_command", command="git diff; touch y")], workspace=source)
        assert [each.state for each in run.calls] == ["failed", "failed", "failed", "waiting"]
        assert (run.changed, (tmp_path / "x").exists()) == ([], False)
