from contextlib import closing

from standardwebhooks import Webhook

from tests.support.processes import Installation
from tests.support.receivers import MailServer
from tests.support.services import wait_for

AGENTS = """
from sayso import tool, workflow

@tool
def pay(amount: int) -> str:
    "Pay."
    return "paid"

@workflow
def payer(ctx, input):
    return ctx.call(pay, amount=5)
"""


def test_a_server_mails_approvers_and_retries_a_webhook_from_the_command_line(tmp_path, receiver):
    (tmp_path / "payments.py").write_text(AGENTS)
    with closing(MailServer()) as smtp, Installation(tmp_path) as sayso:
        secret = sayso.sayso("webhook", "add", receiver.url, "--event", "run.*", "--event", "approval.opened")
        sayso.sayso("user", "add", "ada", "--role", "admin", "--email", "ada@example.com")
        mail = {"SAYSO_SMTP_URL": f"smtp://127.0.0.1:{smtp.port}", "SAYSO_MAIL_FROM": "Sayso <sayso@example.com>"}
        server = sayso.launch("serve", "payments.py", **mail)
        receiver.statuses = [503]
        with sayso.api(sayso.sayso("token", "add", "ada")) as api:
            api.post("/runs", json={"agent": "payer", "input": {}})
            approval = wait_for(lambda: receiver.requests)[0].json["approval"]
            assert f"{sayso.url}/approvals/{approval}/" in wait_for(lambda: smtp.messages)[0].body
            api.post(f"/approvals/{approval}/decisions", json={"decision": "approve"})
        wait_for(lambda: len(receiver.requests) == 3)
        types = [Webhook(secret).verify(each.raw, each.headers)["type"] for each in receiver.requests]
        assert sorted(types) == ["approval.opened", "approval.opened", "run.ended"]
        listed = sayso.sayso("webhook", "list")
        assert "t0ken" not in listed + server.log.read_text()
        assert "Removed" in sayso.sayso("webhook", "remove", listed.splitlines()[1].split()[0])


def test_mail_settings_that_cannot_work_are_refused_at_start(tmp_path):
    for name, variables in {
        "SAYSO_MAIL_FROM": {"SAYSO_SMTP_URL": "smtp://me:hunter2@127.0.0.1"},
        "SAYSO_SMTP_URL": {"SAYSO_SMTP_URL": "smtp://me:hunter2/x@127.0.0.1"},
        "SAYSO_MAIL_SUMMARY": {"SAYSO_MAIL_SUMMARY": "sometimes"},
    }.items():
        refused = Installation(tmp_path).attempt("webhook", "list", **variables)
        assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
        assert name in refused.stderr
        assert "hunter2" not in refused.stderr
