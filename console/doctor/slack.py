"""The check of Slack: the tokens, the app's scopes, and whether a click can reach Sayso. It posts no message."""

import ssl
import time
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import urlsplit

from django.conf import settings
from django.urls import reverse

from approvals.models import SlackAccount
from approvals.notifications.channels.common import Undelivered
from approvals.notifications.channels.slack import SlackError, calling, is_set_up
from approvals.slack.manifest import SCOPES
from console.doctor.findings import Finding, Severity, cause_of, is_local
from sayso.text import counted

_SECONDS = 5
_BAD_TOKEN = ("invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive", "missing_scope")
_BOT_TOKEN = "Set SAYSO_SLACK_BOT_TOKEN to the token on the app's page OAuth & Permissions. If need be, reinstall it."
_APP_TOKEN = "On the app's page Basic Information, make a token with connections:write for SAYSO_SLACK_APP_TOKEN."
_FIXES = {
    "too_many_websockets": "Slack allows ten connections. Leave SAYSO_SLACK_APP_TOKEN to at most nine web processes.",
    "link_disabled": "Turn on Socket Mode in the app's settings.",
    "ratelimited": "Try again in a minute.",
}


def check_slack() -> Iterator[Finding]:
    if not is_set_up():
        yield Finding(Severity.SKIPPED, "SAYSO_SLACK_BOT_TOKEN is not set, so nothing is sent to Slack.")
        return
    try:
        with calling(_SECONDS) as slack:
            app = slack.auth_test()
    except Undelivered as failure:
        yield _explain(failure, _BOT_TOKEN)
        return
    if app.get("is_enterprise_install"):
        fix = "Install it in one workspace, and set SAYSO_SLACK_BOT_TOKEN to that token."
        yield Finding(Severity.FAILED, "The app is installed in a whole organisation.", fix)
        return
    granted = next((value for name, value in app.headers.items() if name.lower() == "x-oauth-scopes"), "")
    if missing := sorted(set(SCOPES) - set(granted.replace(",", " ").split())):
        fix = "Give the app the manifest that `sayso slack manifest` prints, and reinstall it."
        yield Finding(Severity.FAILED, f"The app lacks the scopes {', '.join(missing)}.", fix)
    else:
        yield Finding(Severity.OK, f"The app is installed in {app['team']}, with every scope. No message was sent.")
    if settings.SAYSO_SLACK_APP_TOKEN:
        yield _check_socket()
    if settings.SAYSO_SLACK_SIGNING_SECRET:
        yield _check_requests()
    if strays := SlackAccount.objects.exclude(workspace=app["team_id"]).count():
        fix = "Put the former token back, or have those people unlink Slack and link it again under My account."
        yield Finding(Severity.WARNING, f"Another workspace has {counted(strays, 'linked account')}.", fix)


def _explain(failure: Undelivered, bad_token: str) -> Finding:
    code = failure.code if isinstance(failure, SlackError) else ""
    otherwise = "Let this host reach slack.com and its subdomains on port 443, through HTTPS_PROXY if it must."
    is_refused = code in (*_BAD_TOKEN, "not_allowed_token_type")
    return Finding(Severity.FAILED, str(failure), bad_token if is_refused else _FIXES.get(code, otherwise))


def _check_socket() -> Finding:
    from approvals.slack.socket_mode import MAX_CONNECTIONS, Connection

    with closing(Connection()) as link:
        try:
            link.open()
        except Undelivered as failure:
            return _explain(failure, _APP_TOKEN)
    if not link.others:
        fix = "Start `sayso serve` or `sayso web` with SAYSO_SLACK_APP_TOKEN, or read its log."
        return Finding(Severity.FAILED, "Socket Mode works, but no process is connected, so no click arrives.", fix)
    return Finding(Severity.OK, f"Socket Mode works, and the app has {link.others} of {MAX_CONNECTIONS} connections.")


def _check_requests() -> Finding:
    """Send the console a request that is signed as Slack signs one. Only Slack knows whether the secret is right."""
    import httpx
    from slack_sdk.signature import SignatureVerifier

    site = settings.SAYSO_PUBLIC_URL
    is_near = is_local(urlsplit(site).hostname)
    if not site or not (site.startswith("https:") or is_local(urlsplit(settings.SAYSO_SLACK_API_URL).hostname)):
        fix = "Set SAYSO_PUBLIC_URL to one, or use Socket Mode, with SAYSO_SLACK_APP_TOKEN in place of the secret."
        return Finding(Severity.FAILED, "Slack sends signed requests only to a public HTTPS address.", fix)
    url, body, now = site + reverse("slack_interactions"), "ssl_check=1", str(int(time.time()))
    signature = SignatureVerifier(settings.SAYSO_SLACK_SIGNING_SECRET).generate_signature(timestamp=now, body=body)
    headers = {
        "Content-Type": "application/x-www-form-urlencoded",
        "X-Slack-Request-Timestamp": now,
        "X-Slack-Signature": str(signature),
    }
    fix = "Give every web process this SAYSO_SLACK_SIGNING_SECRET, and have the proxy pass the request on unchanged."
    try:
        with httpx.Client(timeout=_SECONDS, verify=ssl.create_default_context(), trust_env=not is_near) as client:
            status = client.post(url, content=body, headers=headers).status_code
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        return Finding(Severity.FAILED, f"{url} does not answer: {cause_of(error)}.", "See the address above.")
    if status != 200:
        return Finding(Severity.FAILED, f"{url} answers a signed request with {status}.", fix)
    return Finding(Severity.OK, f"{url} takes signed requests. Send /sayso in Slack to test the secret itself.")
