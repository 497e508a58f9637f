"""Mail to a server that takes it only over TLS and after a sign-in, set up as an admin would: by `SAYSO_SMTP_URL`."""

import runpy
from contextlib import closing

import pytest
from aiosmtpd.smtp import AuthResult
from django.test import override_settings

from approvals.models import Channel
from approvals.notifications import destinations, sender
from console import settings
from console.doctor import checks
from console.doctor.checks import Severity
from tests.support.certificates import Certificates
from tests.support.receivers import MailServer

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH while not requiring TLS")


@pytest.fixture(params=["smtp+tls", "smtps"])
def secure(request, tmp_path, monkeypatch):
    """The server. Its `sign_ins` has the password of each, and whether TLS was in use."""
    tls, sign_ins = Certificates(tmp_path), []

    def check(server, session, envelope, mechanism, given):
        sign_ins.append((given.password, server.transport.get_extra_info("ssl_object") is not None))
        return AuthResult(success=True)

    if request.param == "smtps":
        options = {"ssl_context": tls.serving(), "auth_require_tls": False}
    else:
        options = {"tls_context": tls.serving(), "require_starttls": True}
    with closing(MailServer(authenticator=check, auth_required=True, **options)) as server:
        monkeypatch.setenv("SAYSO_SMTP_URL", f"{request.param}://sayso:p%40ss@127.0.0.1:{server.port}")
        monkeypatch.setenv("SAYSO_MAIL_FROM", "Sayso <sayso@example.com>")
        found = runpy.run_path(settings.__file__)
        with override_settings(**{name: value for name, value in found.items() if "EMAIL" in name}):
            server.issuer, server.sign_ins = tls.issuer, sign_ins
            yield server


def test_a_notice_is_mailed_over_tls(secure, cast, ask, send, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", secure.issuer)
    destinations.add(cast.ada, Channel.MAIL, "desk@example.com", audience="group:finance")
    ask()
    send()
    assert [(each.to, each.subject) for each in secure.messages] == [
        (["desk@example.com"], "[Sayso] Approval needed: refund by goodwill")
    ]
    assert secure.sign_ins == [(b"p@ss", True)]
    assert [finding.severity for finding in checks.check_mail()] == [Severity.OK]


def test_a_server_under_an_unknown_authority_gets_neither_the_password_nor_the_mail(secure, cast):
    mailbox, _ = destinations.add(cast.ada, Channel.MAIL, "desk@example.com")
    assert "certificate that cannot be verified" in sender.send_test(cast.ada, mailbox.id, "")
    assert secure.sign_ins == secure.messages == []
