"""The example in examples/collections: a Django project in an environment of its own, and Sayso in this one."""

import runpy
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
from runs.models import Run
from runs.schedules.sweeper import ScheduleSweeper
from tests.support.caller import Caller
from tests.support.engine import output
from tests.support.services import free_port, wait_for
from tests.support.visiting import PASSWORD

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "collections"
SIGNING_KEY = "a key of over sixteen bytes"
SLOW_MAIL = """
import pathlib, time
from django.core.mail.backends.filebased import EmailBackend

class Backend(EmailBackend):
    def send_messages(self, messages):
        sent = super().send_messages(messages)
        if "INV-1030" in messages[0].subject:
            (held := pathlib.Path("held")).touch()
            while held.exists():
                time.sleep(0.02)
        return sent
"""
"""A mail server that takes one reminder and then does not answer until the test lets it."""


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

    def sql(self, query):
        with closing(sqlite3.connect(self.folder / "db.sqlite3", timeout=30, isolation_level=None)) as database:
            return {value for (value,) in database.execute(query)}

    @property
    def reminded(self):
        return self.sql("select invoice_id from billing_reminder where sent_at is not null")

    @property
    def closed(self):
        return self.sql("select number from billing_invoice where closed_at is not null")

    @property
    def escalated(self):
        return self.sql("select invoice_id from approvals_escalation")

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
    for name, value in project.variables.items():
        monkeypatch.setenv(name, value)
    clock.shift += datetime.fromisoformat("2031-03-06T06:00Z") - clock.now()
    defined = runpy.run_path(str(EXAMPLE / "agents.py"))  # Importing it would hide the `agents` of OpenAI's SDK.
    engine.load(defined["collections"], defined["chase_invoice"])
    engine.set_policies((EXAMPLE / "policies.yaml").read_text())
    (sweeper := ScheduleSweeper(engine.worker)).sweep()

    project.sql("update billing_invoice set due_on = '2999-01-01' where number > 'INV-1007'")
    at(6, "07:00")
    thursdays = waiting()
    assert (set(thursdays), len({each.approval.batch for each in thursdays.values()})) == (numbers(1001, 1007), 1)

    project.sql("update billing_invoice set due_on = '2020-01-01' where number = 'INV-1008'")
    at(7, "07:00")  # Nobody has reviewed Thursday's yet.
    assert (set(waiting()), len(engine.pending()), project.mail()) == (numbers(1001, 1008), 8, [])

    project.pay("INV-1002", "INV-1003", "INV-1003")
    engine.decide("fay", "reject", thursdays.pop("INV-1001"), reason="They have promised to pay")
    engine.decide("fay", "reject", thursdays.pop("INV-1002"), reason="They say that they have paid")
    for approval in thursdays.values():
        engine.decide("fay", "approve", approval)
    engine.work()
    assert (project.reminded, project.closed, project.escalated) == (numbers(1004, 1007), numbers(1002, 1003), set())

    at(8, "12:00")
    project.pay("INV-1004")
    project.sql("update billing_invoice set paid_at = datetime() where number = 'INV-1005'")  # Its signal is lost.
    at(10, "06:59")
    assert (project.closed, project.escalated) == (numbers(1002, 1004), set())

    at(10, "07:05")
    assert (project.closed, project.escalated) == (numbers(1002, 1005), numbers(1006, 1007))
    thursday, friday, monday = Run.objects.filter(agent="collections").order_by("id")
    assert output(thursday) == {"put off": 1, "closed": 4, "escalated": 2}
    assert (friday.state, set(waiting()), output(monday)) == ("waiting", {"INV-1008"}, {})

    # The project goes by the real clock, so a week passes for it like this.
    project.sql("update billing_invoice set taken_at = datetime(taken_at, '-7 days') where number < 'INV-1008'")
    at(13, "07:00")
    assert (set(waiting()), [invoice for invoice, _ in project.mail()]) == ({"INV-1001"}, sorted(numbers(1004, 1007)))


@pytest.mark.timeout(400)
def test_a_reviewed_batch_is_sent_once_through_a_kill_and_an_early_webhook(project, migrated, open_as):
    sayso, folder = migrated, project.folder
    (folder / "slow_mail.py").write_text(SLOW_MAIL)
    with (folder / "config/settings.py").open("a") as settings:
        settings.write('EMAIL_BACKEND = "slow_mail.Backend"\n')
    sayso.folder = folder
    sayso.env |= project.variables | {"SAYSO_LEASE_SECONDS": "3"}
    sayso.sayso("user", "add", "ada", "--role=admin", "--group=finance", "--password-stdin", input=PASSWORD)
    sayso.sayso("user", "add", "shop", "--role=requester", "--group=billing")
    sayso.sayso("policy", "import", "policies.yaml")
    ada = Caller(sayso.api(sayso.sayso("token", "add", "ada")))
    project.serve(sayso.url, sayso.sayso("token", "add", "shop"))
    server = sayso.launch("serve", "agents.py")
    assert "people" not in server.log.read_text()

    page = open_as(f"{sayso.url}/agents/collections/", "ada")
    page.set_default_timeout(120_000)
    page.get_by_role("button", name="Run now").click()
    wait_for(lambda: len(ada.every("/approvals", state="pending")) == 30, "thirty reminders", timeout=120)
    project.pay("INV-1003")

    page.goto(f"{sayso.url}/approvals/")
    page.get_by_role("link", name="Review 30 together").click()
    page.get_by_role("region", name="INV-1001").get_by_label("Drop").check()
    edited = page.get_by_role("region", name="INV-1002")
    edited.get_by_role("button", name="Edit").click()
    edited.get_by_label("Body").fill("Could you give us a call?")
    page.get_by_role("button", name="Review your edits").click()
    page.get_by_role("button", name="Approve 29").click()
    page.get_by_text("30 of 30 recorded").wait_for()

    wait_for((folder / "held").exists, "the reminder that is being sent", timeout=120)
    project.pay("INV-1030")  # Its run has not begun to wait.
    server.kill()
    server.wait()
    (folder / "held").unlink()
    wait_for(lambda: "INV-1030" in project.reminded, "the project to finish that call")
    sayso.launch("serve", "agents.py")

    def is_waiting_for_payment(run):
        return (run["waiting_on"] or {}).get("kind") == "signal"

    def is_settled():
        runs = ada.every("/runs", agent="chase_invoice")
        return all(run["state"] == "completed" or is_waiting_for_payment(run) for run in runs)

    wait_for(is_settled, "every run to end or to wait for its payment", timeout=120)
    reminded, mail = numbers(1002, 1030) - {"INV-1003"}, project.mail()
    assert [invoice for invoice, _ in mail] == sorted(reminded)
    assert dict(mail)["INV-1002"].strip() == "Could you give us a call?"
    assert (project.reminded, project.closed, project.escalated) == (reminded, {"INV-1003", "INV-1030"}, set())

    project.pay("INV-1020")
    wait_for(lambda: "INV-1020" in project.closed, "a payment to end its own wait")
    assert "INV-1020  Station Road Dental   reminded, paid, closed" in project.manage("invoices")
