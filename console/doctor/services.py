"""The checks that call another server, each in the way that Sayso itself does. None sends a message."""

import smtplib
import ssl
from collections.abc import Iterator
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail.backends.smtp import EmailBackend
from django.urls import reverse

from console.doctor.findings import Finding, Verdict, cause_of, is_local
from console.processes.broker import celery_app
from console.processes.web import console_url

_SECONDS = 5
_PRIVATE_CA = "Use a name that the certificate has. For a private CA, name its certificate in SSL_CERT_FILE."


def broker() -> Iterator[Finding]:
    if not settings.SAYSO_REDIS_URL:
        if settings.SAYSO_EMBEDDED:
            yield Finding(Verdict.OK, "In memory.")
        else:
            yield Finding(Verdict.WARNING, "There is none, so workers poll the database.", "Set SAYSO_REDIS_URL.")
        return
    url = urlsplit(settings.SAYSO_REDIS_URL)
    try:
        with celery_app().connection_for_write() as link:
            role = link.default_channel.client.execute_command("ROLE")[0]
    except Exception as error:  # kombu and redis-py each have errors of their own, and let those of `ssl` through.
        fix = "Start Redis, or correct the scheme, host, password and database number in SAYSO_REDIS_URL."
        if "certificate" in str(error).lower():
            fix = "In SAYSO_REDIS_URL, give the issuer's certificate as ssl_ca_certs, and a host that Redis's names."
        yield Finding(Verdict.FAILED, f"Redis does not answer: {cause_of(error)}.", fix)
        return
    if role == b"master":
        yield Finding(Verdict.OK, f"Redis at {url.hostname}, {'over' if url.scheme == 'rediss' else 'without'} TLS.")
    else:
        yield Finding(Verdict.FAILED, "This Redis is a replica.", "Point SAYSO_REDIS_URL at the primary.")


def mail() -> Iterator[Finding]:
    if not settings.EMAIL_HOST:
        yield Finding(Verdict.SKIPPED, "SAYSO_SMTP_URL is not set, so no mail is sent.")
        return
    try:
        with EmailBackend(timeout=_SECONDS) as server:
            assert server.connection
            server.connection.ehlo_or_helo_if_needed()
    except smtplib.SMTPAuthenticationError:
        fix = "Correct the user and the password in SAYSO_SMTP_URL, percent-encoded."
        yield Finding(Verdict.FAILED, "The server refuses the sign-in.", fix)
    except (OSError, UnicodeError) as error:
        fix = "Check the host and the port in SAYSO_SMTP_URL, and its scheme: smtp+tls:// for 587, smtps:// for 465."
        fix = _PRIVATE_CA if isinstance(error, ssl.SSLCertVerificationError) else fix
        yield Finding(Verdict.FAILED, f"{settings.EMAIL_HOST} cannot be used: {cause_of(error)}.", fix)
    else:
        yield Finding(Verdict.OK, f"{settings.EMAIL_HOST} answers. No mail was sent.")


def address() -> Iterator[Finding]:
    import httpx

    if not (url := console_url()):
        if settings.SAYSO_EMBEDDED:
            yield Finding(Verdict.SKIPPED, "SAYSO_PUBLIC_URL is not set, and no console has been started.")
        else:
            fix = "Set SAYSO_PUBLIC_URL to the address that people use, for every process."
            yield Finding(Verdict.WARNING, "It is not set, so links in notifications may lead nowhere.", fix)
        return
    host, fix = urlsplit(url).hostname, "Start the console, and check SAYSO_PUBLIC_URL, its DNS name and the proxy."
    try:
        trust = {"verify": ssl.create_default_context(), "trust_env": not is_local(host)}
        page = httpx.get(url + reverse("account_login"), timeout=_SECONDS, **trust)  # type: ignore[arg-type]
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        fix = _PRIVATE_CA if "CERTIFICATE_VERIFY_FAILED" in str(error) else fix
        yield Finding(Verdict.FAILED, f"{url} does not answer: {cause_of(error)}.", fix)
        return
    if page.status_code == 400:
        fix = "Give the web process the same SAYSO_PUBLIC_URL, and have the proxy pass on the Host header."
    if page.status_code != 200 or settings.CSRF_COOKIE_NAME not in page.headers.get("Set-Cookie", ""):
        yield Finding(Verdict.FAILED, f"{url} answers {page.status_code}, and not with Sayso's sign-in page.", fix)
    elif url.startswith("http:") and not is_local(host):
        fix = "Put a proxy with TLS in front, and start SAYSO_PUBLIC_URL with https://."
        yield Finding(Verdict.WARNING, f"{url} answers, but passwords and tokens travel in clear.", fix)
    else:
        yield Finding(Verdict.OK, f"{url} answers.")
