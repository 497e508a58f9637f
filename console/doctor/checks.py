"""The checks of `sayso doctor`.

Each check yields findings. One that calls another server does so as Sayso itself does, and sends no message.
"""

import os
import secrets
import smtplib
import ssl
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import urlsplit

from django.conf import settings
from django.core.mail.backends.smtp import EmailBackend
from django.db import DatabaseError, connection, transaction
from django.db.models import Max
from django.urls import reverse

from console import environment, left_out
from console.database import is_behind, reach_postgresql, refuse_if_half_restored, refuse_if_moved
from console.doctor.findings import Finding, Severity, cause_of, is_local
from console.doctor.mistakes import set_aside
from console.doctor.slack import check_slack
from console.operations import key_rotation
from console.processes.web import console_url
from people import teams
from people.keys import ids, keyring
from people.models import AdminEvent, Passkey
from people.signin.relying_party import host_name, unsuitable_address
from runs import clock, holds
from runs.broker import celery_app
from runs.database import Outage, is_data_folder_full, outage_of
from runs.models import Hold, PublishedAgent, Run, Worker
from runs.redaction.patterns import slow_patterns
from runs.selectors import listing
from runs.sweeper import attended_agents
from sayso.exceptions import Refusal
from sayso.name_clashes import possible_clashes
from sayso.text import counted

_SKEW = timedelta(seconds=5)
_SHORTEST_SECRET = 32


def check_packages() -> Iterator[Finding]:
    """Warn of name clashes. One that stops Sayso from loading has been reported by `sayso.launcher`."""
    for clash in possible_clashes(Path.cwd()):
        yield Finding(Severity.WARNING, clash.cause, clash.fix)


def check_database() -> Iterator[Finding]:
    name = connection.settings_dict["NAME"]
    if settings.SAYSO_EMBEDDED:
        refuse_if_moved(settings.SAYSO_DATA)
        nearest = next(each for each in (Path(name), *Path(name).parents) if os.path.lexists(each))
        if not os.access(nearest, os.W_OK) or (nearest != Path(name) and not nearest.is_dir()):
            yield Finding(
                Severity.FAILED, f"{nearest} cannot be used.", "Set SAYSO_DATA to a folder that you can write."
            )
            return
        if nearest != Path(name):
            yield Finding(Severity.SKIPPED, f"There is none in {settings.SAYSO_DATA} yet. `sayso serve` makes it.")
            return
        if is_data_folder_full():
            yield Finding(Severity.FAILED, f"The disk of {settings.SAYSO_DATA} is full.", Outage.DISK_FULL.advice)
            return
    else:
        reach_postgresql()
    refuse_if_half_restored()
    if is_behind():
        yield Finding(Severity.FAILED, "It is not set up for this version of Sayso.", "Run `sayso migrate`.")
    elif settings.SAYSO_EMBEDDED:
        yield Finding(Severity.OK, f"SQLite, in {name}.")
    else:
        _try_writing()
        yield from _check_postgresql()


def _check_postgresql() -> Iterator[Finding]:
    link, options = connection.connection, connection.settings_dict["OPTIONS"]
    transport = "over TLS" if link.pgconn.ssl_in_use else "without TLS"
    place = f"{'behind a pooler ' if link.is_behind_pooler else ''}at {link.info.host}"
    yield Finding(Severity.OK, f"PostgreSQL {link.info.server_version // 10_000} {place}, {transport}.")
    if not is_local(link.info.host) and options.get("sslmode", os.environ.get("PGSSLMODE")) != "verify-full":
        fix = "Unless the network is private, add ?sslmode=verify-full&sslrootcert=FILE to SAYSO_DATABASE_URL."
        yield Finding(Severity.WARNING, "Nothing proves that the server is the right one.", fix)
    with connection.cursor() as cursor:
        for name in ("fsync", "synchronous_commit"):
            cursor.callproc("current_setting", [name])
            if cursor.fetchone()[0] == "off":
                text = f"{name} is off, so after a crash a write may be forgotten and repeated."
                yield Finding(Severity.WARNING, text, f"Set {name} = on in postgresql.conf.")


def _try_writing() -> None:
    """Raise a database error if PostgreSQL has no room for a megabyte, or is read-only. Nothing is kept."""
    with transaction.atomic(), connection.cursor() as cursor:
        name = f"sayso_doctor_{secrets.token_hex(4)}"
        cursor.execute(f"CREATE UNLOGGED TABLE {name} AS SELECT generate_series(1, 30000)")
        transaction.set_rollback(True)


def explain_database_error(error: DatabaseError) -> Finding:
    """Explain a database error."""
    if (outage := outage_of(error)) is not Outage.UNREACHABLE:
        return Finding(Severity.FAILED, outage, outage.advice)
    cause = cause_of(error)
    if settings.SAYSO_EMBEDDED:
        return Finding(
            Severity.FAILED, f"It cannot be used: {cause}.", "Check SAYSO_DATA, or `sayso restore` a backup."
        )
    if "certificate" in cause:
        fix = "In SAYSO_DATABASE_URL, give the issuer's certificate as sslrootcert, and a host that the server's names."
    else:
        fix = "Start PostgreSQL, or correct the host, user, password and database in SAYSO_DATABASE_URL."
        fix += " If it stopped by itself, read its log: it does so when the disk of its write-ahead log is full."
    return Finding(Severity.FAILED, f"It does not answer: {cause}.", fix)


def check_keys() -> Iterator[Finding]:
    key_file = settings.SAYSO_DATA / "encryption.key"
    if not settings.SAYSO_ENCRYPTION_KEYS:
        yield Finding(Severity.FAILED, "The key is missing.", f"Restore {key_file}, or set SAYSO_ENCRYPTION_KEYS.")
        return
    keyring()
    usage, given = key_rotation.usage(), ids()
    if lost := sum(count for key_id, count in usage.items() if key_id not in given):
        fix = "Add the retired key to SAYSO_ENCRYPTION_KEYS, after a comma, and run `sayso keys rotate`."
        yield Finding(Severity.FAILED, f"No key opens some of the runs ({lost:,}).", fix)
    else:
        yield Finding(Severity.OK, "They fit the database and its runs.")
    if 0 < len(environment.text("SAYSO_SECRET_KEY")) < _SHORTEST_SECRET:
        yield Finding(Severity.WARNING, "SAYSO_SECRET_KEY is short.", "Replace it with one from `sayso keys generate`.")
    if settings.SAYSO_EMBEDDED and key_file.exists() and key_file.stat().st_mode & 0o077:
        yield Finding(Severity.WARNING, "Other users may be able to read the key.", f"chmod 600 {key_file}")


def check_redaction() -> Iterator[Finding]:
    for pattern in slow_patterns():
        fix = "Add one without look-around or back-references, and remove this one with `sayso redact remove`."
        yield Finding(
            Severity.WARNING, f"RE2 cannot run the pattern {pattern}, so it may hide all of a long text.", fix
        )


def check_clock() -> Iterator[Finding]:
    now, fix = clock.now(), "Keep time with NTP on every host, as with `timedatectl set-ntp true`."
    skew = abs(now - datetime.now(UTC))
    times = [Run.objects.aggregate(at=Max("updated_at")), AdminEvent.objects.aggregate(at=Max("at"))]
    latest = max([each["at"] for each in times if each["at"]], default=now)
    if skew > _SKEW:
        text = f"This host is {skew.total_seconds():,.0f} seconds from the database. Sign-in codes and webhooks suffer."
        yield Finding(Severity.FAILED, text, fix)
    elif latest > clock.now() + _SKEW:
        yield Finding(Severity.FAILED, f"It has gone back: an event is dated {latest:%Y-%m-%d %H:%M:%S} UTC.", fix)
    else:
        yield Finding(Severity.OK, "It agrees with the database.")


def check_workers() -> Iterator[Finding]:
    start = "sayso serve AGENTS" if settings.SAYSO_EMBEDDED else "sayso worker AGENTS"
    agents = attended_agents()
    if alive := Worker.objects.alive(clock.now()).count():
        yield Finding(Severity.OK, f"{alive} alive, with the agents: {', '.join(sorted(agents))}.")
        yield from _check_versions()
        troubled = Worker.objects.alive(clock.now()).exclude(problem="")
        for problem, count in sorted(Counter(troubled.values_list("problem", flat=True)).items()):
            yield Finding(
                Severity.WARNING, f"An application's tools may be out of date on {counted(count, 'worker')}.", problem
            )
        due = Run.objects.filter(listing.due(clock.now())).exclude(agent__in=agents)
        for agent in due.values_list("agent", flat=True).distinct().order_by("agent"):
            text = f"Runs of {agent} are due, and no worker has that agent."
            yield Finding(Severity.FAILED, text, f"Name its file in `{start}`, or cancel those runs.")
    else:
        yield Finding(Severity.FAILED, "None is alive.", f"Start one with `{start}`.")
    for name in Hold.objects.values_list("name", flat=True).order_by("name"):
        fix = f"When it may go on: sayso release {holds.release_argument(name)}"
        yield Finding(Severity.WARNING, f"There is a hold on {name}.", fix)


def check_teams() -> Iterator[Finding]:
    for team, agents in teams.without_group().items():
        text = f"There is no group {team}, so only admins and auditors see the runs of {', '.join(agents)}."
        yield Finding(Severity.FAILED, text, "Add the group and its members under People, or correct the team's name.")
    yield from (Finding(Severity.WARNING, *each) for each in left_out.warnings())


def _check_versions() -> Iterator[Finding]:
    up: dict[str, Counter[str]] = defaultdict(Counter)
    for versions in Worker.objects.alive(clock.now()).values_list("versions", flat=True):
        for agent, report in versions.items():
            up[agent][report["version"]] += 1
    in_force = dict(PublishedAgent.objects.filter(name__in=up).values_list("name", "version"))
    if same := [f"{agent} {in_force[agent]}" for agent in sorted(in_force) if set(up[agent]) == {in_force[agent]}]:
        yield Finding(Severity.OK, f"Versions: {', '.join(same)}.")
    for agent, version in sorted(in_force.items()):
        if older := [f"{counted(n, 'worker')} with {each}" for each, n in up[agent].items() if each != version]:
            text = (
                f"New runs of {agent} go to version {version}, on {counted(up[agent][version], 'worker')}, and not to"
            )
            fix = "Restart the others with today's agent file. To roll back, stop every worker of the newer version."
            yield Finding(Severity.WARNING, f"{text} {' or '.join(older)}.", fix)


_SECONDS = 5
_PRIVATE_CA = "Use a name that the certificate has. For a private CA, name its certificate in SSL_CERT_FILE."


def check_broker() -> Iterator[Finding]:
    if not settings.SAYSO_REDIS_URL:
        if settings.SAYSO_EMBEDDED:
            yield Finding(Severity.OK, "In memory.")
        else:
            yield Finding(Severity.WARNING, "There is none, so workers poll the database.", "Set SAYSO_REDIS_URL.")
        return
    url = urlsplit(settings.SAYSO_REDIS_URL)
    try:
        with celery_app().connection_for_write() as link:
            role = link.default_channel.client.execute_command("ROLE")[0]
    except Exception as error:  # kombu and redis-py each have errors of their own, and let those of `ssl` through.
        fix = "Start Redis, or correct the scheme, host, password and database number in SAYSO_REDIS_URL."
        if "certificate" in str(error).lower():
            fix = "In SAYSO_REDIS_URL, give the issuer's certificate as ssl_ca_certs, and a host that Redis's names."
        yield Finding(Severity.FAILED, f"Redis does not answer: {cause_of(error)}.", fix)
        return
    if role == b"master":
        yield Finding(Severity.OK, f"Redis at {url.hostname}, {'over' if url.scheme == 'rediss' else 'without'} TLS.")
    else:
        yield Finding(Severity.FAILED, "This Redis is a replica.", "Point SAYSO_REDIS_URL at the primary.")


def check_mail() -> Iterator[Finding]:
    if not settings.EMAIL_HOST:
        yield Finding(Severity.SKIPPED, "SAYSO_SMTP_URL is not set, so no mail is sent.")
        return
    try:
        with EmailBackend(timeout=_SECONDS) as server:
            assert server.connection
            server.connection.ehlo_or_helo_if_needed()
    except smtplib.SMTPAuthenticationError:
        fix = "Correct the user and the password in SAYSO_SMTP_URL, percent-encoded."
        yield Finding(Severity.FAILED, "The server refuses the sign-in.", fix)
    except (OSError, UnicodeError) as error:
        fix = "Check the host and the port in SAYSO_SMTP_URL, and its scheme: smtp+tls:// for 587, smtps:// for 465."
        fix = _PRIVATE_CA if isinstance(error, ssl.SSLCertVerificationError) else fix
        yield Finding(Severity.FAILED, f"{settings.EMAIL_HOST} cannot be used: {cause_of(error)}.", fix)
    else:
        yield Finding(Severity.OK, f"{settings.EMAIL_HOST} answers. No mail was sent.")


def check_address() -> Iterator[Finding]:
    import httpx

    if not (url := console_url()):
        if settings.SAYSO_EMBEDDED:
            yield Finding(Severity.SKIPPED, "SAYSO_PUBLIC_URL is not set, and no console has been started.")
        else:
            fix = "Set SAYSO_PUBLIC_URL to the address that people use, for every process."
            yield Finding(Severity.WARNING, "It is not set, so links in notifications may lead nowhere.", fix)
        return
    host, fix = urlsplit(url).hostname, "Start the console, and check SAYSO_PUBLIC_URL, its DNS name and the proxy."
    try:
        trust = {"verify": ssl.create_default_context(), "trust_env": not is_local(host)}
        page = httpx.get(url + reverse("account_login"), timeout=_SECONDS, **trust)  # type: ignore[arg-type]
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        fix = _PRIVATE_CA if "CERTIFICATE_VERIFY_FAILED" in str(error) else fix
        yield Finding(Severity.FAILED, f"{url} does not answer: {cause_of(error)}.", fix)
        return
    if page.status_code == 400:
        fix = "Give the web process the same SAYSO_PUBLIC_URL, and have the proxy pass on the Host header."
    if page.status_code != 200 or settings.CSRF_COOKIE_NAME not in page.headers.get("Set-Cookie", ""):
        yield Finding(Severity.FAILED, f"{url} answers {page.status_code}, and not with Sayso's sign-in page.", fix)
    elif url.startswith("http:") and not is_local(host):
        fix = "Put a proxy with TLS in front, and start SAYSO_PUBLIC_URL with https://."
        yield Finding(Severity.WARNING, f"{url} answers, but passwords and tokens travel in clear.", fix)
    else:
        yield Finding(Severity.OK, f"{url} answers.")


def check_passkeys() -> Iterator[Finding]:
    made_for = Counter(Passkey.objects.filter(user__is_active=True).values_list("rp_id", flat=True))
    if problem := unsuitable_address():
        fix = "Give SAYSO_PUBLIC_URL an HTTPS address with a host name."
        yield Finding(Severity.WARNING, problem, fix) if made_for else Finding(Severity.SKIPPED, problem)
        return
    yield Finding(Severity.OK, f"They work at {host_name()}, which has {made_for.pop(host_name(), 0) or 'none yet'}.")
    for host, count in sorted(made_for.items()):
        fix = "Put SAYSO_PUBLIC_URL back, or have their owners replace them. `sayso user reset-passkeys` lets one in."
        yield Finding(Severity.WARNING, f"{counted(count, 'passkey')} made for {host} cannot be used here.", fix)


_CHECKS: dict[str, tuple[Callable[[], Iterator[Finding]], tuple[str, ...]]] = {
    "packages": (check_packages, ()),
    "database": (check_database, ("SAYSO_DATABASE_URL", "SAYSO_DATA")),
    "keys": (check_keys, ("database", "SAYSO_ENCRYPTION_KEYS", "SAYSO_SECRET_KEY")),
    "redaction": (check_redaction, ("keys",)),
    "clock": (check_clock, ("database",)),
    "workers": (check_workers, ("database",)),
    "teams": (check_teams, ("database",)),
    "broker": (check_broker, ("SAYSO_REDIS_URL",)),
    "mail": (check_mail, ("SAYSO_SMTP_URL",)),
    "address": (check_address, ("SAYSO_PUBLIC_URL", "SAYSO_DATA")),
    "passkeys": (check_passkeys, ("database", "SAYSO_PUBLIC_URL")),
    "slack": (check_slack, ("database", "SAYSO_SLACK_BOT_TOKEN", "SAYSO_SLACK_API_URL")),
}


def run_checks() -> Iterator[tuple[str, Finding]]:
    """Run the checks in order, and yield each finding with its subject. Skip a check if what it needs is unsound."""
    for mistake in dict.fromkeys(set_aside.values()):
        yield "settings", Finding.refused(mistake)
    if not set_aside:
        yield "settings", Finding(Severity.OK, "They are well formed.")
    unsound = set(set_aside)
    for subject, (check, needs) in _CHECKS.items():
        lacking = [need for need in needs if need in unsound]
        for finding in [Finding(Severity.SKIPPED, f"See {_place(lacking[0])}.")] if lacking else _run_check(check):
            if finding.severity in (Severity.FAILED, Severity.SKIPPED):
                unsound.add(subject)
            yield subject, finding


def _place(need: str) -> str:
    return f"the {need} above" if need in _CHECKS else f"{need} above"


def _run_check(check: Callable[[], Iterator[Finding]]) -> Iterator[Finding]:
    """Run one check, and turn an error that it raises into a finding."""
    try:
        yield from check()
    except Refusal as refusal:
        yield Finding.refused(str(refusal))
    except DatabaseError as error:
        yield explain_database_error(error)
