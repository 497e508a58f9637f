"""Things for generated requests to be about, and no way for them to reach the network."""

import socket
from itertools import count
from types import SimpleNamespace

import pytest

from tests.fuzzing.seeded import FACTOR
from tests.runs.actions.test_actions import Outside
from tests.support.shop import Shop


def pytest_generate_tests(metafunc):
    """PostgreSQL refuses more values than SQLite does, so a short run tries it alone."""
    if "world" in metafunc.fixturenames:
        metafunc.parametrize("db", ["postgresql", "sqlite"] if FACTOR > 1 else ["postgresql"], indirect=True)


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(*address, **options):
        pytest.fail(f"Generated input was about to be used as an address: {address}")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)


@pytest.fixture
def world(db, engine, api):
    shop, bot, keys = Shop(), Outside(api("rae")), count()
    engine.run(shop.goodwill, policies="policies: [{name: ask, tools: [refund], then: ask, bulk: true}]")

    def fresh():
        run = engine.work(engine.start(shop.goodwill))
        waiting = engine.pending(run)
        key = str(next(keys))
        action = bot.send(key, thread=key, effect="read", claim_key="mine" if int(key) % 2 else None).json()
        return {"run": run.id, "action": action["id"], "approval": waiting[0].approval.id if waiting else run.id}

    return SimpleNamespace(fresh=fresh)
