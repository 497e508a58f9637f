"""The commands, as a person types them."""

import json
import signal
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import httpx

from tests.support.processes import Installation, refusal
from tests.support.services import wait_for

MANAGE = Path(__file__).resolve().parents[3] / "manage.py"


def test_run_follows_the_steps_and_exits_by_the_outcome(embedded, bank):
    embedded.start()
    ada = embedded.ada
    done = embedded.attempt("run", "notes", "-", "--as=ada", "--label=team:books", input='["A"]')
    assert (done.returncode, json.loads(done.stdout)) == (0, ["note A done"])
    assert [run["requester"] for run in ada.every("/runs", label="team:books")] == ["ada"]

    failed = embedded.attempt("run", "broken", "")
    assert (failed.returncode, failed.stdout) == (1, "")
    assert "out of order" in failed.stderr

    following = embedded.spawn("run", "payout", "B")
    wait_for(lambda: "Decide at" in following.log.read_text(), "the approval's address")
    [approval] = ada.every("/approvals")
    assert f"{embedded.url}/approvals/{approval['id']}/" in following.log.read_text()
    following.send_signal(signal.SIGINT)
    assert following.wait(60) == 130
    ada.decide(approval, "reject", reason="too much")
    assert ada.await_output(approval["run"]) == "not paid: too much"
    assert bank.ledger == ["note A", "balance B", "note B"]


def test_mistakes_change_nothing_while_the_server_runs(embedded, bank):
    embedded.start()
    ada = embedded.ada
    approval = ada.await_approval(ada.start("payout", "A"))
    (embedded.folder / "bad.yaml").write_text("policies:\n  - name: x\n    then: alow\n")
    before = embedded.sayso("audit", "verify")

    assert "'payout'" in refusal(embedded, "run", "payuot", "A")
    assert "--context" in refusal(embedded, "run", "payout", "A", "--context=[")
    assert "'pay'" in refusal(embedded, "hold", "pya")
    assert "'approver'" in refusal(embedded, "user", "add", "abe", "--role=aprover")
    assert "no user 'abe'" in refusal(embedded, "token", "add", "abe")
    imported = embedded.attempt("policy", "import", "bad.yaml")
    assert imported.returncode == 1
    assert "line 3" in imported.stderr
    edit = ada.client.post(f"/approvals/{approval['id']}/decisions", json={"decision": "edit", "args": {"ref": [1]}})
    assert (edit.status_code, "ref" in edit.json()["detail"]) == (422, True)

    assert embedded.sayso("audit", "verify") == before
    assert bank.ledger == ["balance A", "note A"]


def test_people_and_tokens_change_at_once_for_the_running_server(embedded):
    embedded.start()
    token = (embedded.sayso("user", "add", "val", "--role=viewer"), embedded.sayso("token", "add", "val"))[1]
    val = embedded.api(token)
    assert val.post("/runs", json={"agent": "notes", "input": []}).status_code == 403

    embedded.sayso("user", "set", "val", "--role=requester", "--group=books")
    assert val.post("/runs", json={"agent": "notes", "input": []}).status_code == 201
    embedded.sayso("user", "disable", "val")
    assert val.get("/runs").status_code == 401


def test_audit_names_the_altered_event(embedded):
    embedded.start()
    run = embedded.ada.start("notes", ["A"])
    embedded.ada.await_output(run)
    with closing(sqlite3.connect(embedded.folder / "data/sayso.sqlite3", timeout=30)) as database, database:
        database.execute("UPDATE runs_event SET actor = 'someone' WHERE seq = 3")

    done = embedded.attempt("audit", "verify")

    assert done.returncode == 1
    assert f"Event 3 of run {run}" in done.stdout


def test_first_commands_may_race_on_a_new_data_folder(blank):
    started = [blank.spawn("user", "add", name) for name in ("ann", "bob")] + [blank.spawn("migrate")]

    assert [process.wait(120) for process in started] == [0] * 3, [each.log.read_text() for each in started]
    assert blank.sayso("user", "list").split()[-2:] == ["ann", "bob"]
    assert blank.sayso("audit", "verify").startswith("Intact")
    assert [
        path.name for path in [blank.folder / "data", *blank.folder.glob("data/*.key")] if path.stat().st_mode & 0o77
    ] == []


def test_output_is_utf8_under_an_ascii_locale(embedded):
    embedded.sayso("user", "add", "zoë")

    assert "zoë" in embedded.sayso("user", "list", LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0")


def test_help_and_keys_leave_nothing_behind(blank):
    assert "serve" in blank.sayso()
    assert "--concurrency" in blank.sayso("serve", "--help")
    assert len(blank.sayso("keys", "generate", SAYSO_DATABASE_URL="postgresql://127.0.0.1:1/x")) == 44
    assert list(blank.folder.iterdir()) == []


def test_manage_py_works_as_in_any_django_project(tmp_path):
    with Installation(tmp_path, command=sys.executable) as project:
        assert "no issues" in project.sayso(MANAGE, "check")
        password = {"DJANGO_SUPERUSER_PASSWORD": "correct horse"}
        project.sayso(MANAGE, "createsuperuser", "--noinput", "--username=root", **password)
        assert "['admin']" in project.sayso(MANAGE, "shell", "-c", "print(User.objects.get().roles)")
        assert "1 event in all" in project.sayso(MANAGE, "audit", "verify")

        server = project.spawn(MANAGE, "runserver", "--noreload", project.port, PYTHONUNBUFFERED="1")
        wait_for(lambda: "Quit the server" in server.log.read_text() or server.poll() is not None, "runserver")
        for path in ("/accounts/login/", "/static/console/sayso.css"):
            assert httpx.get(project.url + path, trust_env=False, timeout=60).status_code == 200


def test_a_command_in_the_wrong_folder_says_that_it_made_a_new_installation(tmp_path):
    with Installation(tmp_path) as site:
        del site.env["SAYSO_DATA"]
        first, second = site.attempt("audit", "verify"), site.attempt("audit", "verify")
    assert "made a new installation" in first.stderr
    assert (first.returncode, second.returncode, "installation" in second.stderr) == (0, 0, False)
