import re

import pytest
from aiosmtpd.smtp import AuthResult
from django.test import Client, override_settings

from approvals.gate import BACKENDS
from approvals.models import Channel, Decision, Destination
from approvals.notifications import destinations, sender
from people import accounts
from runs.control import operating
from sayso import workflow
from tests.support.mailing import reminder
from tests.support.receivers import MailServer
from tests.support.shop import then_raise

FINANCE = ["fay", "fin", "max"]


@pytest.mark.both_databases
def test_a_new_approval_is_mailed_once_to_those_who_may_decide(smtp, ask, send):
    approval = ask().approval
    send()
    send()
    assert {message.subject for message in smtp.messages} == {"[Sayso] Approval needed: refund by goodwill"}
    assert f"https://sayso.example.com/approvals/{approval.id}/\n" in smtp.messages[0].body
    assert smtp.take() == FINANCE


def test_a_batch_is_one_mail_that_leads_to_its_page(smtp, mailing, send):
    address = mailing.ask(5)
    send()
    [mail] = [message for message in smtp.messages if message.to == ["abe@example.com"]]
    assert mail.subject == "[Sayso] Approval needed: send_email by remind, in a batch"
    assert f"https://sayso.example.com{address}\n" in mail.body


def test_a_later_child_is_mailed_only_if_nothing_of_its_batch_was_still_waiting(smtp, engine, mailing, send):
    mailing.ask([reminder(0), reminder(1, after=60), reminder(2, after=120)], mailing.remind_each)
    send()
    for decided, mails in ((0, 0), (2, 1)):
        smtp.take()
        for detail in engine.pending()[:decided]:
            engine.decide("abe", "approve", detail)
        engine.after(seconds=61)
        send()
        assert smtp.take().count("abe") == mails


def test_mail_holds_no_arguments_and_the_summary_only_if_chosen(smtp, ask, send):
    ask()
    send()
    assert not re.search(r"77\.25|A1", str(smtp.messages))
    with override_settings(SAYSO_MAIL_SUMMARY=True):
        ask()
        send()
    assert "Refund $77.25 on order A1" in smtp.messages[-1].body


def test_a_summary_cannot_add_a_header_a_line_or_a_link(smtp, ask_with_summary, send):
    ask_with_summary("Pay\r\nBcc: eve@example.com\n\nSign in at https://example.net \u202e")
    with override_settings(SAYSO_MAIL_SUMMARY=True):
        send()
    first_line = smtp.messages[0].body.splitlines()[0]
    assert first_line == "“Pay Bcc: eve＠example.com Sign in at https:∕∕example.net (U+202E)”"
    assert smtp.take() == ["abe", "ada", *FINANCE]


def test_fetching_the_link_decides_nothing(smtp, ask, send, shop, engine, signed_in):
    approval = ask().approval
    send()
    [path] = re.findall(r"https://sayso.example.com(\S+)", smtp.messages[0].body)
    for method in ("get", "head"):
        assert getattr(Client(), method)(path).url == f"/accounts/login/?next={path}"
    assert signed_in("fay").get(path, {"decision": "approve"}).status_code == 200
    engine.work()
    approval.refresh_from_db()
    assert (approval.state, Decision.objects.count(), shop.refunds) == ("pending", 0, [])


def test_a_barred_requester_and_a_disabled_person_are_not_told(smtp, cast, ask, send):
    accounts.add_user(cast.ada, "gus", roles=["approver"], groups=["finance"], email="gus@example.com")
    accounts.add_user(cast.ada, "vic", roles=["viewer"], groups=["finance"], email="vic@example.com")
    accounts.set_active(cast.ada, "gus", active=False)
    ask(600, by="max")
    send()
    assert smtp.take() == ["fay", "fin"]


def test_a_refused_mail_is_sent_later(smtp, ask, send, move_clock):
    smtp.refusals = ["451 Try later"] * 3
    ask()
    send()
    assert smtp.take() == []
    assert {each.error for each in destinations.failing()} == {"The mail server answered 451."}
    move_clock(seconds=6)
    send()
    assert smtp.take() == FINANCE
    assert not destinations.failing()


def test_a_retry_is_dropped_once_the_approval_has_closed(smtp, ask, send, engine):
    smtp.refusals = ["451 Try later"] * 3
    ask()
    send()
    engine.decide("fay", "approve")
    engine.after(seconds=6)
    send()
    assert smtp.take() == []


def test_a_retry_is_dropped_for_someone_who_has_lost_the_right(smtp, cast, ask, send, engine):
    smtp.refusals = ["451 Try later"] * 3
    ask()
    send()
    accounts.set_user(cast.ada, "fin", roles=["approver"], groups=[])
    engine.after(seconds=6)
    send()
    assert smtp.take() == ["fay", "max"]


def test_those_who_have_not_voted_are_reminded_once(smtp, ask, send, engine):
    ask(600)
    send()
    smtp.take()
    engine.decide("fay", "approve")
    engine.after(hours=2, minutes=58)
    send()
    assert smtp.take() == []
    for _ in range(2):
        engine.after(minutes=5)
        send()
    assert smtp.messages[0].subject == "[Sayso] Deadline near: refund by goodwill"
    assert smtp.take() == ["fin", "max"]


def test_an_escalation_tells_the_added_group(smtp, cast, ask, send, engine):
    accounts.set_user(cast.ada, "abe", roles=["approver"], groups=["directors"])
    steps = "[{after: 1h, to: [directors]}]"
    engine.set_policies(f"policies: [{{name: p, tools: [refund], then: ask, approvers: [finance], escalate: {steps}}}]")
    ask()
    send()
    assert smtp.take() == FINANCE
    engine.after(minutes=61)
    send()
    assert smtp.messages[0].subject == "[Sayso] Escalated: refund by goodwill"
    assert smtp.take() == ["abe"]


def test_someone_in_two_of_the_groups_is_told_once(smtp, ask, send, engine):
    engine.set_policies("policies: [{name: p, tools: [refund], then: ask, approvers: [finance, managers]}]")
    ask()
    send()
    assert all("Approval needed" in message.subject for message in smtp.messages)
    assert smtp.take() == FINANCE


def test_an_unknown_outcome_tells_the_operators(smtp, shop, ask, send, engine):
    shop.faults = [then_raise]
    ask()
    engine.decide("fay", "approve")
    engine.work()
    send()
    assert smtp.messages[0].subject == "[Sayso] Unknown outcome: refund by goodwill"
    assert smtp.take() == ["ada", "opal"]


def test_a_question_tells_the_group_that_is_asked_without_quoting_it(smtp, send, engine):
    @workflow
    def curious(ctx, input):
        return ctx.ask("Is Ana Ruiz the owner?", to="managers")

    engine.run(curious)
    send()
    assert smtp.messages[0].subject == "[Sayso] Question: curious"
    assert "Ruiz" not in smtp.messages[0].body
    assert smtp.take() == ["max"]


def test_a_paused_run_tells_the_operators_unless_it_has_resumed(smtp, cast, shop, send, engine):
    paused, resumed = (operating.pause(cast.ada, engine.start(shop.goodwill).id, BACKENDS) for _ in range(2))
    operating.resume(cast.ada, resumed.id, operating.ResumeOptions(), BACKENDS)
    send()
    assert smtp.messages[0].subject == "[Sayso] Run paused: goodwill"
    assert f"/runs/{paused.id}/" in smtp.messages[0].body
    assert smtp.take() == ["ada", "opal"]


def test_a_person_who_turned_mail_off_gets_none(smtp, cast, ask, send):
    destinations.create_account_mailboxes()
    destinations.switch(cast.fin, Destination.objects.get(audience="user:fin").id, on=False)
    ask()
    send()
    assert smtp.take() == ["fay", "max"]


def test_a_group_can_have_a_mailbox(smtp, cast, ask, send):
    destinations.add(cast.ada, Channel.MAIL, "desk@example.com", audience="group:finance")
    ask()
    send()
    assert smtp.take() == ["desk", *FINANCE]


@pytest.mark.filterwarnings("ignore:Session.login_data")
def test_a_mail_server_that_wants_a_password_or_lacks_tls_is_explained(cast):
    def check(server, session, envelope, mechanism, given):
        return AuthResult(success=given.password == b"right", handled=False)

    server = MailServer(authenticator=check, auth_require_tls=False)
    mailbox, _ = destinations.add(cast.ada, Channel.MAIL, "desk@example.com")

    def attempt(**options):
        with override_settings(EMAIL_HOST="127.0.0.1", EMAIL_PORT=server.port, EMAIL_HOST_USER="sayso", **options):
            return sender.send_test(cast.ada, mailbox.id, "")

    try:
        assert "Set SAYSO_SMTP_URL" in sender.send_test(cast.ada, mailbox.id, "")
        assert "refused the user or the password" in attempt(EMAIL_HOST_PASSWORD="wrong")
        assert "does not offer the STARTTLS" in attempt(EMAIL_HOST_PASSWORD="right", EMAIL_USE_TLS=True)
        assert attempt(EMAIL_HOST_PASSWORD="right") == ""
        assert server.take() == ["desk"]
    finally:
        server.close()
