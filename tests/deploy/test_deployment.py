"""The units' commands behind the nginx site, with TLS on every link, through an upgrade. And what TLS refuses."""

import os
import re
import shutil
import socket
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import httpx
import pytest
import yaml
from django.conf import settings
from django.contrib.auth.hashers import PBKDF2PasswordHasher
from django.core.management import load_command_class
from django.db import OperationalError, connection
from django.db.migrations.loader import MigrationLoader
from django.test import override_settings
from sayso_client import Client

from approvals.policies import files, store
from console import database, environment
from console.doctor import checks
from people.accounts import add_user
from people.roles import COMMAND_LINE
from people.tokens import add_token
from runs.broker import celery_app
from sayso.exceptions import Misconfigured
from sayso.name_clashes import OWN_PACKAGES
from tests.deploy.proxy import DEPLOY, Proxy
from tests.support import databases
from tests.support.bank import Bank
from tests.support.caller import Caller
from tests.support.certificates import Certificates
from tests.support.engine import in_thread
from tests.support.files import phone_photo, sent
from tests.support.installations import AGENTS, POLICIES
from tests.support.processes import Installation, await_ready
from tests.support.receivers import MailServer
from tests.support.services import free_port, wait_for
from tests.support.visiting import PASSWORD

NEXT_MIGRATION = """
from django.db import migrations

class Migration(migrations.Migration):
    dependencies = {leaves}
    operations = [migrations.RunSQL("ALTER TABLE runs_run ADD COLUMN added_later integer")]
"""


def started_by(unit, port=""):
    line = re.search("ExecStart=/opt/sayso/bin/sayso (.*)", (DEPLOY / "systemd" / unit).read_text())[1]
    return line.replace("%i", str(port)).replace("/etc/sayso/agents/agents.py", str(AGENTS / "banking.py")).split()


def next_version(site):
    """The variables under which a process is a Sayso with one migration more."""
    for name in (*OWN_PACKAGES, "templates"):
        shutil.copytree(DEPLOY.parent / name, site.folder / "next" / name)
    leaves = MigrationLoader(None).graph.leaf_nodes("runs")
    (site.folder / "next/runs/migrations/9000_next.py").write_text(NEXT_MIGRATION.format(leaves=leaves))
    return {"PYTHONPATH": str(site.folder / "next")}


def test_every_deployed_command_is_one_that_sayso_takes():
    composed = [each["command"] for each in yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()]
    image = yaml.safe_load(re.search("^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.M)[1])
    units = [started_by(unit.name, 8000) for unit in DEPLOY.glob("systemd/*.service")]
    ours = [each for each in [*composed, image, *units] if each[0] not in ("postgres", "redis-server")]

    assert {each[0] for each in ours} == {"migrate", "serve", "web", "worker"}
    for name, *arguments in ours:
        load_command_class("console", name).create_parser("sayso", name).parse_args(arguments)


@pytest.fixture
def deployed(tmp_path, tls, tls_postgres, tls_redis):
    url = f"{tls_postgres.create_database()}?sslmode=verify-full&sslrootcert={tls.issuer}"
    databases.use(environment.postgresql(url, 60))
    database.apply_migrations()
    user = add_user(COMMAND_LINE, "ada", roles=["admin"])
    user.password = PBKDF2PasswordHasher().encode(PASSWORD, "s" * 22, iterations=1)
    user.save()
    store.save(COMMAND_LINE, files.parse(POLICIES))
    token = add_token(COMMAND_LINE, "ada")
    databases.release()
    ports, mail = [free_port(), free_port()], MailServer(tls_context=tls.serving(), require_starttls=True)
    redis_url = f"{tls_redis.url}?ssl_ca_certs={tls.issuer}"
    with (
        Bank() as bank,
        Proxy(tmp_path, tls, ports) as proxy,
        Installation(tmp_path, database_url=url, redis_url=redis_url, BANK_URL=bank.url) as site,
        httpx.Client(base_url=proxy.url, verify=tls.trusting(), trust_env=False, timeout=60) as site.browser,
    ):
        site.env |= {"SAYSO_ENCRYPTION_KEYS": settings.SAYSO_ENCRYPTION_KEYS[0], "SAYSO_PUBLIC_URL": proxy.url}
        site.env |= {"SAYSO_SMTP_URL": f"smtp+tls://127.0.0.1:{mail.port}", "SAYSO_MAIL_FROM": "sayso@sayso.test"}
        site.env["SSL_CERT_FILE"] = tls.issuer
        api = {"base_url": f"{proxy.url}/api/v1", "headers": {"Authorization": f"Bearer {token}"}}
        site.ada = Caller(httpx.Client(**api, verify=tls.trusting(), trust_env=False, timeout=60))
        site.bank, site.proxy, site.ports = bank, proxy, ports
        yield site
    mail.close()


def start(site, number, **variables):
    site.port = site.ports[number]
    commands = (started_by("sayso-web@.service", site.port), started_by("sayso-worker@.service"))
    return [await_ready(process) for process in [site.spawn(*each, **variables) for each in commands]]


def approve_in_the_console(site, approval):
    browser, origin = site.browser, {"Origin": site.proxy.url}
    form = {
        "login": "ada",
        "password": PASSWORD,
        "csrfmiddlewaretoken": browser.get("/accounts/login/").cookies["sayso_csrf"],
    }
    signed_in = browser.post("/accounts/login/", data=form, headers=origin)
    assert all("Secure" in cookie for cookie in signed_in.headers.get_list("Set-Cookie") if "sayso_" in cookie)
    page = f"/approvals/{approval['id']}/"
    assert "Pay invoice A" in browser.get(page).text
    decision = {"decision": "approve", "csrfmiddlewaretoken": browser.cookies["sayso_csrf"]}
    assert browser.post(page, data=decision, headers=origin).status_code == 302


def follow(site, run, waits):
    """Read a run's stream through the proxy, from whichever web process is up."""
    token, seen = site.ada.client.headers["Authorization"].split()[1], []
    with patch("sayso_client.transport._tls", lambda: ssl.create_default_context(cafile=site.env["SSL_CERT_FILE"])):
        client = Client(site.proxy.url, token)
    for event in client.stream(run):
        seen.append(event.kind or event.output)
        waits.set()
    return seen


def test_a_deployment_keeps_its_runs_through_a_rolling_upgrade(deployed, tls_redis):
    site, ada, bank = deployed, deployed.ada, deployed.bank
    old_web, old_worker = start(site, 0)
    waiting = ada.start("payout", "A")
    approval = ada.await_approval(waiting)
    answer = bank.stall("note B")
    writing = ada.start("notes", ["B", "C"])
    assert bank.await_call("note B") == old_worker.pid
    assert {"cmdstat_lpush", "cmdstat_brpop"} <= tls_redis.client.info("commandstats").keys()

    upgraded = next_version(site)
    site.sayso("migrate", **upgraded)
    assert ada.await_output(ada.start("notes", ["between"])) == ["note between done"]
    with override_settings(SAYSO_EMBEDDED=False), pytest.raises(Misconfigured, match=r"A newer version.*9000_next"):
        database.open_database()
    databases.release()
    with ThreadPoolExecutor() as meanwhile:
        polled = meanwhile.submit(wait_for, lambda: ada.get(f"/runs/{writing}", wait=30, until="ended")["output"])
        waits = threading.Event()
        streamed = in_thread(follow, site, waiting, waits)
        assert waits.wait(60), "nginx keeps a stream's events back."
        _, new_worker = start(site, 1, **upgraded)
        old_worker.terminate()
        wait_for(lambda: "Finishing the calls" in old_worker.log.read_text(), "the old worker to drain")
        old_web.terminate()
        assert old_web.wait(60) == 0
        answer.set()
        assert polled.result() == ["note B done", "note C done"]
    assert old_worker.wait(60) == 0
    approve_in_the_console(site, approval)

    assert streamed.result(60) == ["approval", "pay A done"]
    assert ada.await_output(waiting) == "pay A done"
    assert bank.ledger == ["balance A", "note A", "note B", "note between", "note C", "pay A"]
    assert bank.callers["note C"] == bank.callers["pay A"] == new_worker.pid
    assert ada.client.post("/signals", content=b" " * 6_000_000).json()["detail"] == "A request may be at most 5 MB."
    assert ada.client.post("/runs", json={"agent": "notes", "input": [], "files": [sent(phone_photo())]}).is_success
    for link in ("/accounts/password/1/kept-secret/", "/accounts/link/1/kept-secret/"):
        site.browser.get(link)
    wait_for(lambda: "/accounts/link/1/" in site.proxy.log.read_text(), "nginx to log the request")
    assert not re.search("wait=|kept-secret", site.proxy.log.read_text())
    report = site.sayso("doctor", **upgraded)
    for subject in ("database", "keys", "clock", "workers", "broker", "mail", "address"):
        assert re.search(f"^ok +{subject}", report, re.M), report
    assert report.count("over TLS") == 2
    assert "Traceback" not in "".join(process.log.read_text() for process in site.processes)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems name these socket options differently.")
def test_a_silent_database_is_given_up_after_half_a_minute_unless_the_url_says_otherwise(postgres):
    def patience(options):
        databases.use(environment.postgresql(postgres.create_database() + options, 60))
        connection.ensure_connection()
        with socket.socket(fileno=os.dup(connection.connection.fileno())) as link:
            assert link.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            idle, interval, count, unanswered = (
                link.getsockopt(socket.IPPROTO_TCP, each)
                for each in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT, socket.TCP_USER_TIMEOUT)
            )
        return idle + interval * count, unanswered / 1000

    assert [patience(""), patience("?keepalives_idle=45&tcp_user_timeout=60000")] == [(30, 30), (60, 60)]
    databases.release()


def test_sslrootcert_system_trusts_the_hosts_authorities_and_no_other(tmp_path, tls, tls_postgres, monkeypatch):
    url = f"{tls_postgres.create_database()}?sslrootcert=system"
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)

    def connect(address, system_bundle):
        paths = ssl.get_default_verify_paths()._replace(cafile=system_bundle)
        with patch("ssl.get_default_verify_paths", return_value=paths):
            databases.use(environment.postgresql(address, 60))
        database.reach_postgresql()

    connect(url, tls.issuer)
    assert "SSL_CERT_FILE" not in os.environ
    with pytest.raises(OperationalError, match="certificate verify failed"):
        connect(url, Certificates(tmp_path).issuer)
    with pytest.raises(OperationalError, match="does not match host name"):
        connect(url.replace("127.0.0.1", "localhost") + "&hostaddr=127.0.0.1", tls.issuer)
    with pytest.raises(Misconfigured, match="only with sslmode=verify-full"):
        connect(f"{url}&sslmode=require", tls.issuer)
    databases.release()


def test_no_link_trusts_another_authority_or_another_name(tmp_path, tls, tls_postgres, tls_redis, monkeypatch):
    stranger, trusted = Certificates(tmp_path).issuer, tls_postgres.create_database()
    misnamed = trusted.replace("127.0.0.1", "localhost")
    for url, words in [
        (f"{trusted}?sslmode=verify-full&sslrootcert={stranger}", "certificate verify failed"),
        (f"{misnamed}?hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={tls.issuer}", "does not match host name"),
        (f"{trusted}?sslmode=disable", "no encryption"),
    ]:
        databases.use(environment.postgresql(url, 60))
        with pytest.raises(OperationalError, match=words):
            database.reach_postgresql()
    databases.release()

    misnamed = tls_redis.url.replace("127.0.0.1", "localhost")
    for url in (tls_redis.url, f"{tls_redis.url}?ssl_ca_certs={stranger}", f"{misnamed}?ssl_ca_certs={tls.issuer}"):
        monkeypatch.setattr(checks, "celery_app", celery_app.__wrapped__)
        with override_settings(SAYSO_REDIS_URL=url):
            [finding] = checks.check_broker()
        assert ("certificate verify failed" in finding.text, "ssl_ca_certs" in finding.fix) == (True, True), finding

    mail = MailServer(tls_context=tls.serving())
    with override_settings(EMAIL_HOST="127.0.0.1", EMAIL_PORT=mail.port, EMAIL_USE_TLS=True):
        [finding] = checks.check_mail()
    mail.close()
    assert "SSL_CERT_FILE" in finding.fix


def test_nginx_logs_no_search_even_while_sayso_is_down(tmp_path, tls):
    with Proxy(tmp_path, tls, [free_port(), free_port()]) as proxy:
        with httpx.Client(verify=tls.trusting(), trust_env=False) as client:
            answer = client.get(f"{proxy.url}/search/?q=ruiz", headers={"Referer": f"{proxy.url}/runs/?q=ruiz"})
        wait_for(lambda: "/search/ 502" in proxy.log.read_text(), "nginx to log the request")
    assert answer.status_code == 502
    assert "ruiz" not in "".join(log.read_text() for log in tmp_path.glob("*.log"))
