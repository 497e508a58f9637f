import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from approvals.models import Channel, Delivery, Destination, Notice
from approvals.notifications import destinations
from approvals.notifications.sender import LEASE_SECONDS, Sender
from runs import clock
from sayso import Preview, tool, workflow
from tests.support.engine import at
from tests.support.services import wait_for


def test_a_burst_becomes_a_digest(smtp, ask, send, engine, shop, sized):
    burst = sized(40, full=300)
    for _ in range(5):
        ask()
        send()
    for _ in range(burst - 5):
        engine.start(shop.goodwill)
    engine.work()
    send()
    assert smtp.take() == sorted(["fay", "fin", "max"] * 3)
    engine.move_clock(seconds=60)
    send()
    digest = smtp.messages[0]
    assert digest.subject == f"[Sayso] {burst - 3} things need your attention"
    assert digest.body.startswith(f"Approval needed: {burst - 3}\n")
    assert digest.body.endswith(f"And {burst - 13} more: https://sayso.example.com/approvals/\n")
    assert smtp.take() == ["fay", "fin", "max"]


@pytest.mark.both_databases
def test_racing_senders_send_everything_once(cast, smtp, receiver, ask):
    destinations.add(cast.ada, Channel.WEBHOOK, receiver.url)
    approvals = [ask().approval.id for _ in range(8)]
    start = threading.Barrier(4)

    def race(sender):
        for _ in range(3):
            start.wait(30)
            sender.tick()
            sender.finish()
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(race, [Sender("") for _ in range(4)]))
    assert sorted(receiver.seen("approval")) == approvals
    assert smtp.take() == ["fay", "fin", "max"]


@pytest.mark.both_databases
def test_a_hanging_destination_stays_held_and_holds_up_nothing(cast, new_receiver, ask, engine, shop, move_clock):
    hanging, healthy = new_receiver(), new_receiver()
    for each in (hanging, healthy):
        destinations.add(cast.ada, Channel.WEBHOOK, each.url, events=["approval.opened"])
    hanging.open.clear()
    holder, other = Sender(""), Sender("")
    ask()
    holder.tick()
    wait_for(lambda: hanging.requests and Destination.objects.filter(holder="").exists())
    held = Destination.objects.exclude(holder="").get()
    engine.decide("fay", "approve")
    ask()
    for _ in range(2):
        move_clock(seconds=LEASE_SECONDS * 0.6)
        holder.tick()
        other.tick()
        wait_for(lambda: len(healthy.requests) == 2)
    assert Destination.objects.get(id=held.id).holder == held.holder
    assert (len(hanging.requests), shop.amounts) == (1, [77.25])
    hanging.open.set()
    holder.finish()
    other.finish()
    assert hanging.seen("approval") == healthy.seen("approval")


def test_a_sender_that_is_beaten_to_a_destination_leaves_it(cast, receiver, ask):
    destinations.add(cast.ada, Channel.WEBHOOK, receiver.url)
    ask()
    receiver.open.clear()
    late, early = Sender(""), Sender("")

    def get_there_first():
        early.tick()
        wait_for(lambda: receiver.requests)

    with at("destination:found", get_there_first):
        late.tick()
    assert len(receiver.requests) == 1
    late.finish()
    receiver.open.set()
    early.finish()
    assert len(receiver.requests) == 1


def test_a_dead_senders_destination_is_taken_over(cast, receiver, ask, send, move_clock):
    destinations.add(cast.ada, Channel.WEBHOOK, receiver.url)
    Destination.objects.update(holder="gone", busy_until=clock.after(LEASE_SECONDS))
    ask()
    send()
    assert receiver.requests == []
    move_clock(seconds=LEASE_SECONDS)
    send()
    assert receiver.seen("type") == ["approval.opened"]


def test_an_idle_sender_reads_no_old_rows(cast, receiver, ask, send):
    destinations.add(cast.ada, Channel.WEBHOOK, receiver.url)
    ask()
    send()
    with CaptureQueriesContext(connection) as queries:
        Sender("").tick()
    with connection.cursor() as cursor:
        plans = [
            row[-1] for query in queries for row in cursor.execute(f"EXPLAIN QUERY PLAN {query['sql']}").fetchall()
        ]
    assert [plan for plan in plans if plan.startswith("SCAN approvals") and not plan.endswith("deliveries_due")] == []
    assert [index for index in ("notices_due", "deliveries_due") if index not in str(plans)] == []


def test_old_deliveries_are_forgotten_and_not_sent_again(cast, receiver, ask, send, move_clock):
    destinations.add(cast.ada, Channel.WEBHOOK, receiver.url)
    ask()
    send()
    move_clock(days=31)
    send()
    assert (Delivery.objects.count(), len(receiver.requests)) == (0, 1)
    assert not Notice.objects.exclude(due_at=None)


def test_no_notice_carries_a_diff(cast, engine, smtp, new_receiver, send):
    @tool
    def publish() -> None: ...

    publish.preview(lambda: Preview("Publish the page", diff={"hush-path": ("hush-old", "hush-new")}))
    chat, hook = new_receiver(), new_receiver()
    destinations.add(cast.ada, Channel.CHAT, chat.chat_url, with_summary=True)
    destinations.add(cast.ada, Channel.WEBHOOK, hook.url, events=["approval.*"])
    engine.run(workflow(name="publisher")(lambda ctx: ctx.call(publish)))
    send()
    assert "hush-new" in str(engine.pending()[0].preview)
    told = [[each.body for each in smtp.messages], *([each.raw for each in to.requests] for to in (chat, hook))]
    assert (all(told), "Publish the page" in str(told), "hush" in str(told)) == (True, True, False)
