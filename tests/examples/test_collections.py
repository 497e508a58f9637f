"""The example in examples/collections: a Django project in an environment of its own, and Sayso in this one."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime
from email import message_from_string, policy
from pathlib import Path

import pytest

from people.accounts import add_user
from people.roles import COMMAND_LINE
from people.tokens import add_token
from runs import clock
from runs.engine import loading
from runs.models import Run
from runs.schedules.sweeper import ScheduleSweeper
from tests.support.engine import output
from tests.support.services import free_port, wait_for

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "collections"
SIGNING_KEY = "a key of over sixteen bytes"


def numbers(first, last):
    return {f"INV-{number}" for number in range(first, last + 1)}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """The project's interpreter, which has Django and sayso-client and cannot import Sayso."""
    folder, uv = tmp_path_factory.mktemp("environment"), ROOT / "scripts/uv"
    run(uv, "venv", "--python", sys.executable, folder)
    (locked := folder / "locked.txt").write_text(
        run(uv, "export", "--frozen", "--no-hashes", "--no-emit-local", cwd=ROOT)
    )
    run(uv, "pip", "install", "--python", folder, "--constraint", locked, "django", ROOT / "client")
    found = "from importlib.util import find_spec; print(*map(find_spec, ['sayso', 'runs', 'people', 'celery']))"
    assert run(folder / "bin/python", "-c", found, cwd=folder, env={}).split() == ["None"] * 4
    return folder / "bin/python"


class Project:
    """A copy of the example, set up as its README says. Its database and its mail are the ledger."""

    def __init__(self, python, folder):
        self.python, self.folder, self.port, self.server = python, folder, free_port(), None
        self.variables = {"BILLING_SIGNING_KEY": SIGNING_KEY, "BILLING_URL": f"http://127.0.0.1:{self.port}/sayso/"}
        shutil.copytree(EXAMPLE, folder, ignore=shutil.ignore_patterns(".*", "db.sqlite3*", "sent"))
        self.manage("migrate")
        self.manage("seed")

    def manage(self, *arguments):
        return run(self.python, "manage.py", *arguments, cwd=self.folder, env=self.variables)

    def serve(self, sayso_url, token):
        env, log = self.variables | {"SAYSO_URL": sayso_url, "SAYSO_TOKEN": token}, self.folder / "server.log"
        with log.open("w") as out:
            command = [self.python, "-u", "manage.py", "runserver", "--noreload", str(self.port)]
            self.server = subprocess.Popen(command, cwd=self.folder, env=env, stdout=out, stderr=out)
        wait_for(lambda: self.server.poll() is not None or "Starting" in log.read_text(), "the project's server")
        assert self.server.poll() is None, log.read_text()

    def pay(self, *invoices):
        self.manage("pay", *invoices, "--port", str(self.port))

    def select(self, query):
        with closing(sqlite3.connect(self.folder / "db.sqlite3", timeout=30)) as database:
            return {value for (value,) in database.execute(query)}

    @property
    def reminded(self):
        return self.select("select invoice_id from billing_reminder where sent_at is not null")

    @property
    def closed(self):
        return self.select("select number from billing_invoice where closed_at is not null")

    @property
    def escalated(self):
        return self.select("select invoice_id from approvals_escalation")

    def mail(self):
        """Each message's invoice and text, in the order of the invoices."""
        texts = [text for file in self.folder.glob("sent/*") for text in file.read_text().split("\n" + "-" * 79 + "\n")]
        messages = [message_from_string(text, policy=policy.default) for text in texts if text]
        return sorted((message["subject"].split()[1], message.get_payload()) for message in messages)

    def close(self):
        if self.server:
            self.server.kill()
            self.server.wait()
            print((self.folder / "server.log").read_text())  # pytest shows it if the test failed.


@pytest.fixture
def project(python, tmp_path):
    with closing(Project(python, tmp_path / "collections")) as project:
        yield project


def test_a_week_of_mornings_reminds_each_invoice_once_and_escalates_only_the_unpaid(project, engine, site, monkeypatch):
    def at(day, time):
        """Go to a time in a week of March 2031 whose Thursday is the 6th, and do what is due."""
        clock.shift += datetime.fromisoformat(f"2031-03-{day:02}T{time}Z") - clock.now()
        engine.work()
        sweeper.sweep()
        engine.work()

    def waiting():
        return {each.shown["args"]["invoice"]: each for each in engine.pending()}

    add_user(COMMAND_LINE, "shop", roles=["requester"], groups=["billing"])
    project.serve(site, add_token(COMMAND_LINE, "shop"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name, value in project.variables.items():
        monkeypatch.setenv(name, value)
    clock.shift += datetime.fromisoformat("2031-03-06T06:00Z") - clock.now()
    engine.load(*loading.load([str(EXAMPLE / "agents.py")]).agents.values())
    engine.set_policies((EXAMPLE / "policies.yaml").read_text())
    (sweeper := ScheduleSweeper(engine.worker)).sweep()

    at(6, "07:00")
    thursdays = waiting()
    assert (set(thursdays), len({each.approval.batch for each in thursdays.values()})) == (numbers(1001, 1030), 1)

    at(7, "07:00")  # Nobody has reviewed Thursday's yet.
    assert (set(waiting()), len(engine.pending()), project.mail()) == (numbers(1001, 1035), 35, [])

    project.pay("INV-1003", "INV-1003", "INV-1004")
    engine.decide("fay", "reject", thursdays.pop("INV-1001"), reason="They have promised to pay")
    engine.decide("fay", "reject", thursdays.pop("INV-1004"), reason="They say that they have paid")
    for approval in thursdays.values():
        engine.decide("fay", "approve", approval)
    engine.work()
    reminded, paid = numbers(1002, 1030) - numbers(1003, 1004), numbers(1003, 1004)
    assert (project.reminded, project.closed, project.escalated) == (reminded, paid, set())

    at(8, "12:00")
    project.pay("INV-1030")
    at(10, "06:59")
    assert (project.closed, project.escalated) == (paid | {"INV-1030"}, set())

    at(10, "07:05")
    assert project.escalated == reminded - {"INV-1030"}
    assert [invoice for invoice, _ in project.mail()] == sorted(reminded)
    thursday, friday, monday = Run.objects.filter(agent="collections").order_by("id")
    assert output(thursday) == {"put off": 1, "closed": 3, "escalated": 26}
    assert (friday.state, set(waiting()), output(monday)) == ("waiting", numbers(1031, 1035), {})
