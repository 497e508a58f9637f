"""What `sayso doctor` finds when things are wrong. `test_deployment` has it find nothing."""

import re

import pytest
from django.db import connection
from django.test import override_settings

from console import environment
from console.doctor import checks
from console.doctor.findings import Severity
from runs import clock, holds
from runs.models import Run, Worker
from tests.support import databases
from tests.support.api import problem
from tests.support.processes import Installation
from tests.support.services import JsonServer, closed_port
from tests.support.shop import Shop


def faults():
    bad = [
        (subject, found)
        for subject, found in checks.run_checks()
        if found.severity in (Severity.FAILED, Severity.WARNING)
    ]
    return "\n".join(f"{subject}: {found.text} {found.fix}" for subject, found in bad)


def test_every_wrong_setting_and_dead_service_is_named_in_one_go(tmp_path):
    with closed_port() as port, Installation(tmp_path) as site:
        wrong = {
            "SAYSO_DATABASE_URL": f"postgresql://me:hunter2@127.0.0.1:{port}/x",
            "SAYSO_REDIS_URL": f"redis://:hunter2@127.0.0.1:{port}/0",
            "SAYSO_SMTP_URL": f"smtp://me:hunter2@127.0.0.1:{port}",
            "SAYSO_MAIL_FROM": "sayso@sayso.test",
            "SAYSO_PUBLIC_URL": f"http://127.0.0.1:{port}",
            "SAYSO_OIDC_ISSUER": "nowhere",
            "SAYSO_OIDC_CLIENT_ID": "sayso",
            "SAYSO_LEASE_SECONDS": "soon",
            "SAYSO_SECRET_KEY": environment.new_key(),
        }
        done = site.attempt("doctor", **wrong)

    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (1, "", [])
    assert re.search("FAILED +settings +SAYSO_LEASE_SECONDS", done.stdout)
    assert re.search("FAILED +settings +.*SAYSO_ENCRYPTION_KEYS must be set", done.stdout)
    assert done.stdout.count("SAYSO_OIDC_ISSUER") == 1
    for subject, name in {"database": "DATABASE", "broker": "REDIS", "mail": "SMTP", "address": "PUBLIC"}.items():
        assert re.search(f"FAILED +{subject} .*refused.*\n +Fix: .*SAYSO_{name}_URL", done.stdout), done.stdout
    assert re.search("skipped +keys", done.stdout)
    assert "hunter2" not in done.stdout


def test_lost_keys_stranded_runs_a_wrong_clock_and_a_stranger_at_the_address(engine, move_clock, tmp_path):
    shop = Shop()
    engine.load(shop.goodwill)
    run = engine.start(shop.goodwill)
    with override_settings(SAYSO_DATA=tmp_path, SAYSO_LEASE_SECONDS=3600):
        engine.load(shop.goodwill)
        assert faults() == ""

        holds.hold(engine.cast.opal, holds.EVERYTHING)
        Run.objects.update(wrapped_key=b"lost" + bytes(run.wrapped_key)[4:])
        Worker.objects.update(agents=["another"])
        move_clock(seconds=-600)
        Run.objects.update(due_at=clock.now())
        with JsonServer() as stranger, override_settings(SAYSO_PUBLIC_URL=stranger.url):
            found = faults()
        for words in (
            "keys: No key",
            "clock: .*NTP",
            "Runs of goodwill",
            "release --all",
            "not with Sayso's sign-in page",
        ):
            assert re.search(words, found), found
        move_clock(days=1)
        assert "None is alive. Start one with `sayso serve" in faults()


@pytest.mark.parametrize("db", ["postgresql"], indirect=True)
def test_a_read_only_database_is_named_by_the_doctor_and_the_api(engine, api, postgres):
    engine.load(Shop().goodwill)
    rae = api("rae")
    postgres.execute(f"ALTER DATABASE {connection.settings_dict['NAME']} SET default_transaction_read_only = on")
    databases.release()
    assert "read-only" in problem(rae.post("/runs", {"agent": "goodwill", "input": 5}), 503)
    with override_settings(SAYSO_EMBEDDED=False):
        assert "database: The database is read-only. It may be a standby" in faults()
