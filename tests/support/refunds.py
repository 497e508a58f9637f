"""A shop whose refunds go through each kind of policy, and commands to run on its record."""

from types import SimpleNamespace

import pytest
from django.core.management import call_command

from console import database
from tests.support.shop import Shop

POLICIES = """
policies:
  - {name: small, tools: [refund], when: args.amount <= 20, then: allow, limit: {sum: args.amount, max: 30, window: 1h}}
  - {name: huge, tools: [refund], when: args.amount > 900, then: deny}
  - {name: large, tools: [refund], when: args.amount > 500, then: ask, approvers: [finance], quorum: 2}
"""


@pytest.fixture
def sayso(db, capsysbinary, monkeypatch):
    """Runs a command in this process, on the test's own database."""
    monkeypatch.setattr(database, "open_database", lambda: None)

    def run(*arguments):
        capsysbinary.readouterr()
        try:
            call_command(*map(str, arguments))
            code = 0
        except SystemExit as exit:
            code = exit.code
        out, err = capsysbinary.readouterr()
        return SimpleNamespace(code=code, raw=out, out=out.decode(), err=err.decode())

    return run


@pytest.fixture
def shop(engine):
    """`shop.pay(amount, *approvers)` takes a refund as far as those people's approval lets it go."""
    shop = Shop()
    engine.load(shop.goodwill, policies=POLICIES)

    def pay(amount, *approvers, **options):
        run = engine.work(engine.start(shop.goodwill, amount, **options))
        for name in approvers:
            engine.decide(name, "approve", engine.pending(run)[0], reason=f"{name} looked")
        return engine.work(run)

    shop.pay = pay
    return shop
