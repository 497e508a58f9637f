"""`client.guard` against the real API."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest
from pydantic import ValidationError
from sayso_client import (
    Client,
    Failed,
    Pending,
    Preview,
    Refused,
    Rejected,
    SaysoError,
    ToolError,
    Unknown,
    current_action,
)
from sayso_client.plain import plain
from sayso_client.transport import Server

from approvals.sweeper import process_deadlines
from runs.models import Run
from sayso import codec
from tests.support.engine import ALLOW_ALL, in_thread, output


def test_a_call_waits_and_runs_with_the_edited_arguments(client, desk, refund, ledger):
    desk.soon("edit", args={"order_id": "1001", "amount": 5})
    with client.thread("ticket-9", context={"customer": "c-17"}, labels={"team": "care"}) as thread:
        thread.say("user", "It arrived dented.")
        assert client.guard(refund)("1001", amount=30) == "Refunded 5"
    with pytest.raises(TypeError, match="not its id"):
        client.finish("ticket-9")
    client.finish(thread, "Done")

    run = Run.objects.get(id=thread.run)
    assert (ledger, desk.heard(), output(run), run.labels) == ([5], ["It arrived dented."], "Done", {"team": "care"})


def test_async_calls_wait_together_and_each_meets_its_own_fate(client, desk, ledger):
    @client.guard
    async def refund(amount: int) -> int:
        ledger.append(amount)
        return amount

    async def all_three():
        return await asyncio.gather(*map(refund, (10, 20, 30)), return_exceptions=True)

    in_thread(desk.three_fates)
    approved, edited, rejected = asyncio.run(all_three())
    assert (approved, edited, sorted(ledger)) == (10, 2, [2, 10])
    assert isinstance(rejected, Rejected)
    assert "Too generous" in rejected.reason


def test_a_pending_call_is_picked_up_by_the_next_like_it_and_the_one_after_is_new(client, desk, refund, ledger):
    guarded = client.guard(wait=0)(refund)
    for _ in range(2):
        with pytest.raises(Pending, match="/approvals/"):
            guarded("1001", 30)
    desk.decide("approve")
    assert guarded("1001", 30) == "Refunded 30"

    with pytest.raises(Pending) as again:
        guarded("1001", 30)
    assert client.withdraw(again.value.action.id).state == "withdrawn"
    with pytest.raises(Rejected):
        guarded("1001", 30)
    assert (ledger, desk.engine.pending()) == ([30], [])


def test_a_restarted_program_repeats_its_reads_and_not_its_writes(client, engine, ledger):
    engine.set_policies(ALLOW_ALL)

    def program(step=""):
        restarted = Client(agent="support")

        @restarted.guard(effect="read")
        def look() -> None:
            ledger.append("look")

        @restarted.guard
        def pay(amount: int) -> date:
            ledger.append(current_action().id)
            return date(2030, 1, len(ledger))

        with restarted.thread("job", step=step):
            return [look(), pay(5), pay(5)]

    assert program() == program() == [None, date(2030, 1, 2), date(2030, 1, 3)]
    assert (ledger.count("look"), len(ledger), len(set(ledger))) == (2, 4, 3)
    program(step="the next turn")
    assert len(ledger) == 7


def test_an_exception_in_a_write_is_unknown_until_a_person_says(client, desk, refund, ledger):
    desk.engine.set_policies(ALLOW_ALL)
    guarded = client.guard(wait=0)(refund)
    with pytest.raises(ConnectionResetError):
        guarded("broken", 30)
    with pytest.raises(Unknown):
        guarded("broken", 30)
    assert ledger == [30]

    desk.decide("not_happened")
    with pytest.raises(ConnectionResetError):
        guarded("broken", 30)
    desk.decide("happened", result="Found it")
    assert (guarded("broken", 30), ledger) == ("Found it", [30, 30])


def test_failures_that_change_nothing_ask_nobody(client, desk, ledger):
    desk.engine.set_policies(ALLOW_ALL)

    @client.guard(key=lambda args: args["order"])
    def cancel(order: str, why: str = ""):
        raise ToolError("Already shipped")

    @client.guard(effect="read", key=lambda args: "same")
    def look():
        ledger.append("look")
        return 1 / (len(ledger) - 1)

    with pytest.raises(ToolError):
        cancel("1")
    with pytest.raises(Failed, match="Already shipped"):
        cancel("1")
    with pytest.raises(Refused, match="409"):
        cancel("1", "other arguments")
    with pytest.raises(ZeroDivisionError):
        look()
    assert (look(), desk.engine.pending()) == (1, [])


def test_a_changed_basis_asks_again(client, desk, refund, ledger):
    paid = [80]
    guarded = client.guard(wait=0, preview=lambda amount, **_: Preview(f"{amount:g} of {paid[0]}", basis=paid[0]))(
        refund
    )
    for paid[0] in (80, 40):
        with pytest.raises(Pending):
            guarded("1001", 30)
        assert (desk.waiting()[0].preview["summary"], ledger) == (f"30 of {paid[0]}", [])
        desk.decide("approve")
    assert guarded("1001", 30) == "Refunded 30"


@dataclass
class Line:
    sku: str
    price: Decimal


def test_what_the_approver_saw_is_what_runs(client, desk):
    lines, lock = [Line("kettle", Decimal("9.50"))], threading.Lock()

    class Shop:
        @client.guard(ignore=["lock"], secret=["card"])
        def bill(self, lines: list[Line], notes, lock: "Unresolvable", card: str, *tags: str, due: date = date.max):  # noqa: F821
            return lines, notes, lock, card, tags, due

    notes = ["as seen"]
    billing = in_thread(Shop().bill, lines, notes, lock, "4242", "rush")
    [detail] = desk.waiting()
    shown = {"lines": [{"sku": "kettle", "price": "9.50"}], "notes": ["as seen"], "tags": ["rush"], "due": "9999-12-31"}
    assert detail.shown["args"].items() >= shown.items()
    notes.append("slipped in")
    desk.decide("edit", args=shown | {"due": "2030-01-02"})
    assert billing.result(60) == (lines, ["as seen"], lock, "4242", ("rush",), date(2030, 1, 2))


@pytest.mark.parametrize("result", [b"\xff\0", float("nan"), "\ud800", "x" * 6_000_000, object()], ids=type)
def test_no_result_turns_a_finished_write_into_an_unknown(client, desk, result, ledger):
    desk.engine.set_policies(ALLOW_ALL)

    @client.guard
    def write():
        ledger.append(current_action().id)
        return result

    assert write() is result
    assert client.wait(ledger[0], 0).state == "done"


def test_a_huge_conversation_is_cut_to_its_end_and_says_so(client, desk, refund):
    messages = [{"role": "user", "content": f"{number} " + "é" * 2_000_000} for number in range(9)]
    with client.thread("long", messages=messages):
        client.guard(effect="read")(refund)("1001", 1)
    assert [text[0] for text in desk.heard()] == list("5678")
    assert desk.heard()[-1].endswith("more characters were not sent]")


def test_a_slow_tool_is_unknown_until_its_late_result(client, desk, move_clock):
    desk.engine.set_policies(ALLOW_ALL)

    @client.guard(timeout=5)
    def slow():
        move_clock(seconds=30)
        process_deadlines()
        return client.wait(current_action().id, 0)

    during = slow()
    assert (during.state, client.wait(during.id, 0).state, desk.engine.pending()) == ("unknown", "done", [])


def test_no_answer_and_no_strange_answer_runs_the_tool(impostors, refund, ledger):
    for client in impostors:
        with pytest.raises(SaysoError):
            client.guard(refund)("1001", 30)
    assert ledger == []


def test_mistakes_are_named(refund, ledger):
    client = Client(" http://127.0.0.1:1/api/v1/ ", "token\n", agent="support")

    def locked(lock: threading.Event): ...

    for mistake, message in [
        (lambda: Client("localhost:8000", "token", agent="a"), "SAYSO_URL"),
        (lambda: Client("http://127.0.0.1:1", agent="a"), "SAYSO_TOKEN"),
        (lambda: client.guard(effect="reads"), "not 'reads'"),
        (lambda: client.guard("read"), "by name"),
        (lambda: client.guard(secret=["card"])(refund), "card"),
        (lambda: client.guard(lambda: (yield)), "generator"),
        (lambda: client.guard(locked)(threading.Event()), "ignore="),
        (lambda: client.guard(refund)("1001", float("nan")), "finite"),
    ]:
        with pytest.raises((TypeError, ValueError, ValidationError), match=message):
            mistake()


def test_a_refusal_inside_a_write_that_has_started_is_unknown_and_its_retry_does_not_run(client, desk, refund, ledger):
    desk.engine.set_policies("policies: [{name: mail, tools: [mail], then: deny}, {name: rest, then: allow}]")
    mail = client.guard(name="mail")(lambda: None)
    settle = client.guard(name="settle", wait=0)(lambda: (refund("1001", 30), mail()))
    for _ in range(2):
        with pytest.raises(Unknown):
            settle()
    assert (ledger, desk.steps()[0]) == ([30], ("settle", "unknown"))


@dataclass
class Batch:
    orders: set[int]


def test_a_restart_that_orders_a_set_differently_meets_the_same_action(client, engine, ledger):
    """Each process orders a set of text in its own way. These two numbers keep the order in which they were added."""
    engine.set_policies(ALLOW_ALL)

    @client.guard
    def cancel(batches: list[Batch]) -> None:
        ledger.append(batches)

    repeats = [[Batch(set(orders))] for orders in ([0, 8], [8, 0])]
    for batches in repeats:
        with client.thread("job"):
            cancel(batches)
    assert (len(ledger), plain(repeats[0])) == (1, plain(repeats[1]))


def test_an_edited_number_reaches_a_decimal_with_every_digit(client, desk, ledger):
    @client.guard
    def pay(amount: Decimal, rate: float) -> None:
        ledger.extend([amount, type(rate)])

    number = codec.loads("2.123456789012345678")
    desk.soon("edit", args={"amount": number, "rate": number})
    pay(Decimal(9), 1.0)
    assert ledger == [Decimal("2.123456789012345678"), float]


def test_only_changed_messages_are_sent_until_sayso_no_longer_knows_the_rest(engine, desk, client, refund, monkeypatch):
    engine.set_policies(ALLOW_ALL)
    sent, prepare, guarded = [], Server.prepare, client.guard(refund)

    def noting(server, path, body=None, **options):
        sent.extend(name for name in ("messages", "message_changes") if name in (body or {}))
        return prepare(server, path, body, **options)

    monkeypatch.setattr(Server, "prepare", noting)
    with client.thread("ticket") as thread:
        for amount, words in enumerate(["One.", "Two.", "Three."], 1):
            if words == "Three.":
                client.finish(thread)
            thread.say("user", words)
            guarded("1001", amount)

    assert sent == ["messages", "message_changes", "message_changes", "messages"]
    assert desk.heard() == ["One.", "Two.", "One.", "Two.", "Three."]
