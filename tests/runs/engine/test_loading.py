"""A mistake in an agent file gets one line that names the place and the fix, and leaves nothing behind."""

import os
import sys
from pathlib import Path

import pytest

import sayso
from runs.engine.loading import load
from sayso.exceptions import Invalid
from sayso.name_clashes import possible_clashes
from tests.support.processes import refusal

HEAD = "from sayso import Agent, tool, workflow\n"
WORKFLOW = "@workflow\ndef job(ctx): return 'ran'\n"
TOOL = "@tool\ndef pay(ref: str): ...\n"
MISTAKES = {
    "syntax": ("def broken(:\n", ["agents.py, line 2", "SyntaxError"]),
    "exception": ("1 / 0\n", ["agents.py, line 2", "ZeroDivisionError"]),
    "exit": ("raise SystemExit(3)\n", ["agents.py, line 2", "SystemExit"]),
    "missing module": ("import not_there\n", ["agents.py, line 2", "not_there", "Install it"]),
    "no agent": ("", ["agents.py defines no agent", "@workflow"]),
    "two tools with one name": (f"{TOOL}first = pay\n{TOOL}{WORKFLOW}", ["two tools named 'pay'", ".py:2", ".py:5"]),
    "two agents with one name": (f"{WORKFLOW}first = job\n{WORKFLOW}", ["Two agents are named 'job'", "Rename"]),
    "type with no schema": ("class Odd: ...\n@tool\ndef pay(to: Odd): ...\n", ["line 3", "'to'", "schema"]),
    "misspelt option": ("@tool(efect='read')\ndef pay(): ...\n", ["line 2", "'efect'", "effect"]),
    "missing key": ("a = Agent('a', model='openai-chat:gpt-4o')\n", ["agents.py", "Agent 'a'", "OPENAI_API_KEY"]),
    "unknown provider": ("a = Agent('a', model='nobody:x')\n", ["agents.py", "Agent 'a'", "nobody"]),
    "missing extra": (
        "import sys; sys.modules['anthropic'] = None\na = Agent('a', model='anthropic:claude-haiku-4-5')\n",
        ["agents.py", "Agent 'a'", ".[anthropic]"],
    ),
}


@pytest.mark.parametrize(("code", "words"), MISTAKES.values(), ids=MISTAKES)
def test_mistake_is_named_and_nothing_is_made(blank, code, words):
    (blank.folder / "agents.py").write_text(HEAD + code)

    message = refusal(blank, "serve", "agents.py", "--port=0")

    assert [word for word in words if word not in message] == [], message
    assert not (blank.folder / "data").exists()


@pytest.mark.parametrize(
    ("sources", "words"),
    [
        (["lost.py"], "no file lost.py"),
        (["lost.agents"], "no file or module"),
        (["."], "no file"),
    ],
)
def test_missing_source_is_named(blank, sources, words):
    assert words in refusal(blank, "serve", *sources, "--port=0")


def test_neighbour_with_the_name_of_one_of_saysos_packages_is_named(blank):
    (blank.folder / "people.py").write_text("STAFF = []\n")
    (blank.folder / "staffing.py").write_text(HEAD + "from people import STAFF\n" + WORKFLOW)
    (blank.folder / "indirect.py").write_text(HEAD + "import staffing\n")

    for source in ("staffing.py", "indirect.py", "people"):
        assert "people.py has the name of Sayso's own package 'people'" in refusal(blank, "serve", source, "--port=0")


def test_neighbour_with_such_a_name_and_no_init_file_is_named(blank):
    (blank.folder / "people").mkdir()
    (blank.folder / "people/staff.py").write_text("STAFF = []\n")
    (blank.folder / "agents.py").write_text("from people.staff import STAFF\n")

    assert "people has the name of the installed module 'people'" in refusal(blank, "serve", "agents.py", "--port=0")


@pytest.mark.parametrize("inside", [sayso, os], ids=["sayso", "python"])
def test_sayso_or_python_inside_the_folder_is_not_taken_for_the_users_code(inside, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(Path(inside.__file__).parent.parent)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "jobs_elsewhere.py").write_text(HEAD + WORKFLOW)
    (tmp_path / "tools_elsewhere.py").write_text(HEAD + "@tool(efect='read')\ndef pay(): ...\n")

    assert (list(load(["jobs_elsewhere"]).agents), caplog.messages) == (["job"], [])
    with pytest.raises(Invalid, match=r"^tools_elsewhere: .*'efect'"):
        load(["tools_elsewhere"])


def test_neighbour_with_the_name_of_an_installed_module_is_named(blank):
    (blank.folder / "email.py").write_text("SENDER = 'shop'\n")
    (blank.folder / "agents.py").write_text("from email import SENDER\n")

    assert "email.py has the name of the installed module 'email'" in refusal(blank, "serve", "agents.py", "--port=0")


def test_files_may_have_any_name_and_import_their_neighbours(embedded):
    folder = embedded.folder
    (folder / "rates.py").write_text("RATE = 7\n")
    (folder / "runs.py").write_text(HEAD + "from rates import RATE\n@workflow\ndef first(ctx): return RATE\n")
    (folder / "email.py").write_text(HEAD + "@workflow\ndef second(ctx): return 'mailed'\n")
    (folder / "team").mkdir()
    (folder / "team/jobs.py").write_text(HEAD + WORKFLOW)

    embedded.launch("serve", SAYSO_AGENTS="runs.py, email.py team.jobs")

    ada = embedded.ada
    assert [ada.await_output(ada.start(name, "")) for name in ("first", "second", "job")] == [7, "mailed", "ran"]


def test_the_apps_of_a_django_project_beside_the_agent_file_need_no_renaming(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "manage.py").touch()
    (tmp_path / "people.py").touch()
    (tmp_path / "beside.py").write_text("from sayso import workflow\nidle = workflow(lambda ctx: 1, name='idle')")
    assert list(load([str(tmp_path / "beside.py")]).agents) == ["idle"]
    assert (caplog.messages, list(possible_clashes(tmp_path))) == ([], [])
    (tmp_path / "reaching.py").write_text("from people import models")
    with pytest.raises(Invalid, match="reach it with app_tools"):
        load([str(tmp_path / "reaching.py")])
