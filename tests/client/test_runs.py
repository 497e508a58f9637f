"""Starting a hosted agent's run, reading it and sending it signals."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import httpx
import pytest
from sayso_client import Client, File, Refused, SaysoError
from sayso_client.transport import BlockingWire

from runs.models import Run
from sayso import TimedOut, codec, workflow
from tests.support.api import Api
from tests.support.files import picture

AMOUNT = Decimal("12345678901234567890.10")


@dataclass
class Invoice:
    amount: Decimal
    due: date
    issued: datetime


@workflow
def double(ctx, invoice: Invoice):
    return Invoice(invoice.amount * 2, invoice.due, invoice.issued)


@workflow
def echo(ctx, given):
    return given


@workflow
def nap(ctx):
    ctx.sleep(60)


@workflow
def listen(ctx):
    heard = []
    try:
        while True:
            heard.append(ctx.wait_for("paid", timeout=60))
    except TimedOut:
        return heard


@pytest.fixture(autouse=True)
def agents(engine):
    engine.load(double, echo, nap, listen)


@pytest.fixture
def lossy(monkeypatch):
    """Loses the first answer to each request, after Sayso has acted on it."""
    send, seen = BlockingWire.send, []

    async def lose(wire, request):
        seen.append(request)
        response = await send(wire, request)
        return httpx.Response(502) if seen.count(request) == 1 else response

    monkeypatch.setattr(BlockingWire, "send", lose)


def heard_by(client, engine, run):
    engine.work()
    engine.after(seconds=61)
    return client.run(run.id).output


def test_decimals_and_dates_reach_a_run_and_come_back_whole(client, engine):
    issued = datetime(2030, 1, 2, 3, 4, 5, 678901, UTC)
    run = client.start("double", Invoice(AMOUNT, date(2030, 2, 1), issued), labels={"ticket": "T-9"})
    assert (run.state, run.ended, run.labels, run.requester) == ("queued", False, {"ticket": "T-9"}, "rae")
    engine.work()
    assert client.run(run.id).output_as(Invoice) == Invoice(AMOUNT * 2, date(2030, 2, 1), issued)


def test_a_long_number_in_one_runs_output_keeps_its_digits_as_the_next_ones_input(client, engine):
    first = engine.work(engine.start(echo, codec.loads('{"rates": [0.12345678901234567890123]}')))
    second = client.start("echo", client.run(first.id).output)
    engine.work()
    assert client.run(second.id).output_as(dict[str, list[Decimal]]) == {
        "rates": [Decimal("0.12345678901234567890123")]
    }


def test_a_run_that_has_not_completed_has_no_output_to_convert(client):
    with pytest.raises(ValueError, match="has no output, because its state is queued"):
        client.start("nap").output_as(str)


def test_a_start_whose_answer_is_lost_starts_one_run(client, lossy):
    first, second = client.start("echo", "Hello"), client.start("echo", "Hello")
    assert sorted(Run.objects.values_list("id", flat=True)) == sorted({first.id, second.id})
    assert first.id != second.id


@pytest.mark.parametrize("key", ["evt_1", "Rechnung für März\n7", 17])
def test_the_callers_own_key_gives_the_same_run_again(client, key):
    assert client.start("echo", 1, idempotency_key=key).id == client.start("echo", 1, idempotency_key=key).id
    with pytest.raises(Refused, match="used for a different request"):
        client.start("echo", 2, idempotency_key=key)


def test_an_empty_key_is_refused_because_it_would_protect_nothing(client):
    with pytest.raises(ValueError, match="`idempotency_key` is empty"):
        client.start("echo", 1, idempotency_key=" ")


@pytest.mark.parametrize("value", [object(), {"total": float("nan")}, b"\xff"])
def test_an_input_that_json_cannot_hold_starts_nothing(client, value):
    with pytest.raises(TypeError, match="`input` cannot be sent as JSON"):
        client.start("echo", value)
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        (lambda client: client.start("duble"), "no agent 'duble'.*double"),
        (lambda client: client.start("double", {"amount": 1}), "due"),
        (lambda client: client.signal("lissen", "paid"), "no agent 'lissen'.*listen"),
        (lambda client: client.run("missing"), "404"),
    ],
)
def test_a_refusal_says_what_is_wrong(client, request_, words):
    with pytest.raises(Refused, match=words):
        request_(client)


def test_a_wait_that_runs_out_gives_the_run_as_it_is(client, engine):
    started = client.start("nap")
    engine.work()
    run = client.run(started.id, wait=0.05)
    assert (run.state, run.waiting_on.kind) == ("waiting", "timer")
    assert run.waiting_on.until > run.created_at


def test_a_wait_without_a_limit_lasts_through_the_runs_own_waits(client, engine, monkeypatch):
    moves = [engine.work, lambda: engine.after(seconds=61)]

    async def between_polls(wire, seconds):
        moves.pop(0)()

    monkeypatch.setattr(BlockingWire, "sleep", between_polls)
    assert client.run(client.start("nap").id, wait=None).state == "completed"


def test_a_signal_whose_answer_is_lost_is_heard_once(client, engine, lossy):
    run = client.start("listen")
    client.signal("listen", "paid", {"amount": AMOUNT, "on": date(2030, 2, 1)})
    assert heard_by(client, engine, run) == [{"amount": str(AMOUNT), "on": "2030-02-01"}]


def test_signals_count_once_for_each_of_the_callers_keys(client, engine):
    run = client.start("listen")
    sent = [client.signal("listen", "paid", event, idempotency_key=event) for event in ("evt_1", "evt_2", "evt_1")]
    assert sent[0] == sent[2] != sent[1]
    assert heard_by(client, engine, run) == ["evt_1", "evt_2"]


def test_async_code_starts_signals_and_reads(client, engine):
    async def begin():
        run = await client.aio.start("listen")
        await client.aio.signal("listen", "paid", 5)
        return await client.aio.run(run.id)

    assert heard_by(client, engine, asyncio.run(begin())) == [5]


def test_a_client_needs_an_agents_name_only_to_guard(client, refund, ledger):
    nameless = Client()
    assert nameless.start("nap").agent == "nap"
    with pytest.raises(TypeError, match="name your agent"):
        nameless.guard(refund)("1001", 30)
    assert ledger == []


def test_nothing_but_saysos_own_answer_counts_as_a_start_or_a_signal(impostors):
    for client in impostors:
        with pytest.raises(SaysoError):
            client.start("echo", 1)
        with pytest.raises(SaysoError):
            client.signal("listen", "paid")


def test_a_chat_token_starts_a_run_under_its_terms_and_is_kept_out_of_logs(client, engine):
    chat = client.chat_token(
        "echo", context={"limit": AMOUNT}, labels={"site": "shop"}, seconds=60, budget={"turns": 1}
    )
    customer = Api(chat.token)
    run = client.run(customer.post("/runs", {"input": "Hi."}).json()["id"])
    assert (run.labels, chat.token in repr(chat)) == ({"site": "shop"}, False)
    assert (chat.expires_at - run.created_at).total_seconds() <= 60
    assert customer.post("/runs", {"input": "Hi.", "continues": run.id}).status_code == 429


def test_a_turn_interrupts_the_one_before_and_is_cancelled(client, engine):
    first = client.start("nap")
    engine.work()
    second = client.start("nap", continues=first.id, if_waiting="interrupt")
    assert (client.run(first.id).interrupted, second.state) == (True, "queued")
    cancelled = client.cancel(second.id)
    assert (cancelled.state, cancelled.interrupted) == ("cancelled", False)


def test_files_go_with_a_request_as_objects_or_paths(client, tmp_path):
    (path := tmp_path / "photo.png").write_bytes(picture().data)
    run = client.start("echo", "Look.", files=[path, File("notes.txt", b"Chipped.")])
    assert [(each.name, each.media_type) for each in run.files] == [
        ("photo.png", "image/png"),
        ("notes.txt", "text/plain"),
    ]
