"""Answers that are lost after Sayso has acted, and requests that never reach it."""

from contextlib import nullcontext
from types import SimpleNamespace

import httpx
import pytest
from sayso_client import Client, Failed, Preview, Unknown, performing
from sayso_client.transport import BlockingWire

from approvals.sweeper import process_deadlines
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


@pytest.mark.parametrize("has_lapsed", [True, False])
def test_a_grant_that_arrives_late_is_used_only_if_its_claim_still_stands(
    client, desk, refund, ledger, monkeypatch, move_clock, has_lapsed
):
    desk.engine.set_policies(ALLOW_ALL)
    send, stalled = BlockingWire.send, []
    monkeypatch.setattr(performing, "time", SimpleNamespace(monotonic=lambda: 30 * len(stalled)))

    async def stalling(wire, request):
        response = await send(wire, request)
        if not stalled:
            stalled.append(request)
            if has_lapsed:
                move_clock(minutes=5)
                process_deadlines()
                desk.decide("not_happened")
        return response

    monkeypatch.setattr(BlockingWire, "send", stalling)
    with pytest.raises(Failed, match="never began") if has_lapsed else nullcontext():
        client.guard(refund)("1001", 30)
    assert ledger == ([] if has_lapsed else [30])
