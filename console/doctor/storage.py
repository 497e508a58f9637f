"""The checks that read the database."""

import os
import secrets
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from django.conf import settings
from django.db import DatabaseError, connection, transaction
from django.db.models import Max

from console import environment
from console.data import rotation
from console.database import is_behind, reach_postgresql, refuse_if_half_restored, refuse_if_moved
from console.doctor.findings import Finding, Verdict, cause_of, is_local
from people.keys import ids, keyring
from people.models import AdminEvent
from runs import clock
from runs.control import holds
from runs.engine.sweeper import attended_agents
from runs.hiding import redaction
from runs.models import Hold, PublishedAgent, Run, Worker
from runs.outages import Outage, is_data_folder_full, outage_of
from sayso.words import counted

_SKEW = timedelta(seconds=5)
_SHORTEST_SECRET = 32


def database() -> Iterator[Finding]:
    name = connection.settings_dict["NAME"]
    if settings.SAYSO_EMBEDDED:
        refuse_if_moved(settings.SAYSO_DATA)
        nearest = next(each for each in (Path(name), *Path(name).parents) if os.path.lexists(each))
        if not os.access(nearest, os.W_OK) or (nearest != Path(name) and not nearest.is_dir()):
            yield Finding(
                Verdict.FAILED, f"{nearest} cannot be used.", "Set SAYSO_DATA to a folder that you can write."
            )
            return
        if nearest != Path(name):
            yield Finding(Verdict.SKIPPED, f"There is none in {settings.SAYSO_DATA} yet. `sayso serve` makes it.")
            return
        if is_data_folder_full():
            yield Finding(Verdict.FAILED, f"The disk of {settings.SAYSO_DATA} is full.", Outage.DISK_FULL.advice)
            return
    else:
        reach_postgresql()
    refuse_if_half_restored()
    if is_behind():
        yield Finding(Verdict.FAILED, "It is not set up for this version of Sayso.", "Run `sayso migrate`.")
    elif settings.SAYSO_EMBEDDED:
        yield Finding(Verdict.OK, f"SQLite, in {name}.")
    else:
        _try_writing()
        yield from _postgresql()


def _postgresql() -> Iterator[Finding]:
    link, options = connection.connection, connection.settings_dict["OPTIONS"]
    transport = "over TLS" if link.pgconn.ssl_in_use else "without TLS"
    place = f"{'behind a pooler ' if link.is_behind_pooler else ''}at {link.info.host}"
    yield Finding(Verdict.OK, f"PostgreSQL {link.info.server_version // 10_000} {place}, {transport}.")
    if not is_local(link.info.host) and options.get("sslmode", os.environ.get("PGSSLMODE")) != "verify-full":
        fix = "Unless the network is private, add ?sslmode=verify-full&sslrootcert=FILE to SAYSO_DATABASE_URL."
        yield Finding(Verdict.WARNING, "Nothing proves that the server is the right one.", fix)
    with connection.cursor() as cursor:
        for name in ("fsync", "synchronous_commit"):
            cursor.callproc("current_setting", [name])
            if cursor.fetchone()[0] == "off":
                text = f"{name} is off, so after a crash a write may be forgotten and repeated."
                yield Finding(Verdict.WARNING, text, f"Set {name} = on in postgresql.conf.")


def _try_writing() -> None:
    """Raises a database error if PostgreSQL has no room for a megabyte, or is read-only. Nothing of it is kept."""
    with transaction.atomic(), connection.cursor() as cursor:
        name = f"sayso_doctor_{secrets.token_hex(4)}"
        cursor.execute(f"CREATE UNLOGGED TABLE {name} AS SELECT generate_series(1, 30000)")
        transaction.set_rollback(True)


def unusable(error: DatabaseError) -> Finding:
    if (outage := outage_of(error)) is not Outage.UNREACHABLE:
        return Finding(Verdict.FAILED, outage, outage.advice)
    cause = cause_of(error)
    if settings.SAYSO_EMBEDDED:
        return Finding(Verdict.FAILED, f"It cannot be used: {cause}.", "Check SAYSO_DATA, or `sayso restore` a backup.")
    if "certificate" in cause:
        fix = "In SAYSO_DATABASE_URL, give the issuer's certificate as sslrootcert, and a host that the server's names."
    else:
        fix = "Start PostgreSQL, or correct the host, user, password and database in SAYSO_DATABASE_URL."
        fix += " If it stopped by itself, read its log: it does so when the disk of its write-ahead log is full."
    return Finding(Verdict.FAILED, f"It does not answer: {cause}.", fix)


def keys() -> Iterator[Finding]:
    key_file = settings.SAYSO_DATA / "encryption.key"
    if not settings.SAYSO_ENCRYPTION_KEYS:
        yield Finding(Verdict.FAILED, "The key is missing.", f"Restore {key_file}, or set SAYSO_ENCRYPTION_KEYS.")
        return
    keyring()
    usage, given = rotation.usage(), ids()
    if lost := sum(count for key_id, count in usage.items() if key_id not in given):
        fix = "Add the retired key to SAYSO_ENCRYPTION_KEYS, after a comma, and run `sayso keys rotate`."
        yield Finding(Verdict.FAILED, f"No key opens some of the runs ({lost:,}).", fix)
    else:
        yield Finding(Verdict.OK, "They fit the database and its runs.")
    if 0 < len(environment.text("SAYSO_SECRET_KEY")) < _SHORTEST_SECRET:
        yield Finding(Verdict.WARNING, "SAYSO_SECRET_KEY is short.", "Replace it with one from `sayso keys generate`.")
    if settings.SAYSO_EMBEDDED and key_file.exists() and key_file.stat().st_mode & 0o077:
        yield Finding(Verdict.WARNING, "Other users may be able to read the key.", f"chmod 600 {key_file}")


def patterns() -> Iterator[Finding]:
    for pattern in redaction.slow_patterns():
        fix = "Add one without look-around or back-references, and remove this one with `sayso redact remove`."
        yield Finding(Verdict.WARNING, f"RE2 cannot run the pattern {pattern}, so it may hide all of a long text.", fix)


def clocks() -> Iterator[Finding]:
    now, fix = clock.now(), "Keep time with NTP on every host, as with `timedatectl set-ntp true`."
    skew = abs(now - datetime.now(UTC))
    times = [Run.objects.aggregate(at=Max("updated_at")), AdminEvent.objects.aggregate(at=Max("at"))]
    latest = max([each["at"] for each in times if each["at"]], default=now)
    if skew > _SKEW:
        text = f"This host is {skew.total_seconds():,.0f} seconds from the database. Sign-in codes and webhooks suffer."
        yield Finding(Verdict.FAILED, text, fix)
    elif latest > clock.now() + _SKEW:
        yield Finding(Verdict.FAILED, f"It has gone back: an event is dated {latest:%Y-%m-%d %H:%M:%S} UTC.", fix)
    else:
        yield Finding(Verdict.OK, "It agrees with the database.")


def workers() -> Iterator[Finding]:
    start = "sayso serve AGENTS" if settings.SAYSO_EMBEDDED else "sayso worker AGENTS"
    agents = attended_agents()
    if alive := Worker.objects.filter(alive_until__gt=clock.now()).count():
        yield Finding(Verdict.OK, f"{alive} alive, with the agents: {', '.join(sorted(agents))}.")
        yield from _versions()
        due = Run.objects.filter(due_at__lte=clock.now(), outside=False).exclude(agent__in=agents)
        for agent in due.values_list("agent", flat=True).distinct().order_by("agent"):
            text = f"Runs of {agent} are due, and no worker has that agent."
            yield Finding(Verdict.FAILED, text, f"Name its file in `{start}`, or cancel those runs.")
    else:
        yield Finding(Verdict.FAILED, "None is alive.", f"Start one with `{start}`.")
    for name in Hold.objects.values_list("name", flat=True).order_by("name"):
        fix = f"When it may go on: sayso release {holds.argument(name)}"
        yield Finding(Verdict.WARNING, f"There is a hold on {name}.", fix)


def _versions() -> Iterator[Finding]:
    up: dict[str, Counter[str]] = defaultdict(Counter)
    for versions in Worker.objects.filter(alive_until__gt=clock.now()).values_list("versions", flat=True):
        for agent, report in versions.items():
            up[agent][report["version"]] += 1
    in_force = dict(PublishedAgent.objects.filter(name__in=up).values_list("name", "version"))
    if same := [f"{agent} {in_force[agent]}" for agent in sorted(in_force) if set(up[agent]) == {in_force[agent]}]:
        yield Finding(Verdict.OK, f"Versions: {', '.join(same)}.")
    for agent, version in sorted(in_force.items()):
        if older := [f"{counted(n, 'worker')} with {each}" for each, n in up[agent].items() if each != version]:
            text = (
                f"New runs of {agent} go to version {version}, on {counted(up[agent][version], 'worker')}, and not to"
            )
            fix = "Restart the others with today's agent file. To roll back, stop every worker of the newer version."
            yield Finding(Verdict.WARNING, f"{text} {' or '.join(older)}.", fix)
