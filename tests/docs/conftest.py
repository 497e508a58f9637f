"""What the pages leave to their reader: a shop, and a console with someone at it."""

from types import SimpleNamespace

import pytest

from tests.client.conftest import client, desk, ledger, quiet, refund  # noqa: F401


@pytest.fixture
def shop(ledger):  # noqa: F811
    def pay_back(order_id, amount, reference=None):
        ledger.append(amount)
        return {"refunded": float(amount)}

    return SimpleNamespace(refund=pay_back, order=lambda id: {"id": id, "paid": 480}, receipt=lambda id: b"%PDF-1.4")
