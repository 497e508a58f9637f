"""Answers that are lost after Sayso has acted, and requests that never reach it."""

import httpx
import pytest
from sayso_client import Client, Preview, Unknown
from sayso_client.wires import BlockingWire

from tests.support.engine import ALLOW_ALL


@pytest.mark.parametrize("preview", [None, lambda **args: Preview("Refund", basis=1)], ids=["one request", "claim"])
def test_every_request_may_be_lost_on_the_way_there_and_back(client, desk, refund, ledger, monkeypatch, preview):
    send, seen = BlockingWire.send, []

    async def lossy(wire, request):
        seen.append(request)
        if seen.count(request) == 1:
            raise httpx.ConnectError("Sayso is restarting")
        response = await send(wire, request)
        return httpx.Response(502) if seen.count(request) == 2 else response

    monkeypatch.setattr(BlockingWire, "send", lossy)
    guarded = client.guard(preview=preview, key=lambda args: args["order_id"])(refund)
    desk.soon("approve")
    assert guarded("asked", 30) == "Refunded 30"
    desk.engine.set_policies(ALLOW_ALL)
    assert guarded("allowed", 5) == guarded("allowed", 5) == "Refunded 5"
    assert ledger == [30, 5]


def test_a_result_that_cannot_be_reported_is_returned_and_not_repeated(client, engine, refund, ledger, monkeypatch):
    engine.set_policies(ALLOW_ALL)
    send = BlockingWire.send

    async def deaf(wire, request):
        return httpx.Response(503) if request.url.path.endswith("/result") else await send(wire, request)

    monkeypatch.setattr(BlockingWire, "send", deaf)
    guarded = Client(agent="support", patience=0).guard(wait=0, key=lambda args: "once")(refund)
    assert guarded("1001", 30) == "Refunded 30"
    with pytest.raises(Unknown):
        guarded("1001", 30)
    assert ledger == [30]
