"""A wrong setting, option or database gets one line that says what to do."""

import socket

import pytest

from console.environment import new_key
from tests.support.installations import AGENTS
from tests.support.processes import KEYS, Installation, refusal
from tests.support.services import free_port


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("SAYSO_LEASE_SECONDS", "soon", "SAYSO_LEASE_SECONDS must be a number"),
        ("SAYSO_DATABASE_URL", "mysql://127.0.0.1/x", "postgresql://"),
        ("SAYSO_DATABASE_URL", "postgresql://127.0.0.1:1/x", "SAYSO_SECRET_KEY and SAYSO_ENCRYPTION_KEYS must be set"),
        ("SAYSO_REDIS_URL", "127.0.0.1:6379", "redis://"),
        ("SAYSO_REDIS_URL", "redis://127.0.0.1:1/queue", "database number"),
        ("SAYSO_PUBLIC_URL", "https://127.0.0.1/sayso", "without a path"),
        ("SAYSO_ENCRYPTION_KEYS", "short", "sayso keys generate"),
        ("SAYSO_DATA", __file__, "Set SAYSO_DATA"),
    ],
)
def test_bad_setting_is_named_and_nothing_is_made(blank, name, value, words):
    assert words in refusal(blank, "user", "list", **{name: value})
    assert list(blank.folder.iterdir()) == []


def test_bad_option_is_named_and_nothing_is_made(blank):
    serve = ("serve", AGENTS / "banking.py")
    with socket.create_server(("127.0.0.1", blank.port)):
        assert f"Port {blank.port} on 127.0.0.1 is in use" in refusal(blank, *serve, "--port", blank.port)
    assert "--port" in refusal(blank, *serve, "--port=70000")
    assert "--concurrency" in refusal(blank, *serve, "--port=0", "--concurrency=0")
    assert "serve" in refusal(blank, "sevre")
    assert list(blank.folder.iterdir()) == []


def test_lost_key_file_is_named_and_not_replaced(embedded):
    key = embedded.folder / "data/encryption.key"
    key.unlink()

    assert "encryption.key" in refusal(embedded, "user", "list")
    assert not key.exists()


def test_damaged_database_file_is_named(embedded):
    (embedded.folder / "data/sayso.sqlite3").write_bytes(b"not a database" * 100)

    assert "sayso.sqlite3" in refusal(embedded, "user", "list")


def test_key_that_does_not_fit_postgresql_stops_every_process(production):
    for command in (["web", "--port=0"], ["worker"], ["migrate"]):
        assert "No key in SAYSO_ENCRYPTION_KEYS fits" in refusal(production, *command, SAYSO_ENCRYPTION_KEYS=new_key())

    production.sayso("user", "list", SAYSO_ENCRYPTION_KEYS=f"{new_key()},{KEYS['SAYSO_ENCRYPTION_KEYS']}")


def test_postgresql_must_answer_and_be_migrated(tmp_path, postgres):
    with Installation(tmp_path, database_url=postgres.create_database()) as new:
        assert "sayso migrate" in refusal(new, "web", "--port=0")
        assert "sayso migrate" in refusal(new, "worker", AGENTS / "banking.py")
        assert '"lost" does not exist' in refusal(new, "migrate", SAYSO_DATABASE_URL=postgres.url("lost"))
        message = refusal(new, "migrate", SAYSO_DATABASE_URL=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/x")
        assert "SAYSO_DATABASE_URL" in message
        assert "hunter2" not in message


def test_migrations_may_be_started_side_by_side(tmp_path, postgres):
    with Installation(tmp_path, database_url=postgres.create_database()) as new:
        started = [new.spawn("migrate") for _ in range(3)]
        assert [process.wait(120) for process in started] == [0] * 3, [each.log.read_text() for each in started]
        new.sayso("audit", "verify")
