import socket
import threading

import pytest
from standardwebhooks import Webhook

from approvals.gate import BACKENDS
from approvals.models import Channel, Delivery, Destination, Notice
from approvals.notifications import destinations, sender
from approvals.notifications.channels import common
from people import accounts, admin_chain
from people.models import AdminEvent
from runs.control import operating
from sayso.exceptions import Invalid
from tests.support.bookings import Desk, undo


@pytest.fixture
def hook(cast, receiver):
    return lambda *events: destinations.add(cast.ada, Channel.WEBHOOK, receiver.url, events=events)


@pytest.mark.both_databases
def test_a_failed_webhook_is_retried_under_the_same_id(hook, receiver, ask, send, move_clock):
    _, address = hook("approval.*")
    receiver.statuses = [500]
    approval = ask(labels={"ticket": "T-9"}).approval
    send()
    assert len(receiver.requests) == 1
    for _ in range(2):
        move_clock(seconds=59)
        send()
    first, second = receiver.requests
    assert first.headers["webhook-id"] == second.headers["webhook-id"]
    assert Webhook(address.secret).verify(second.raw, second.headers) == {
        "type": "approval.opened",
        "run": approval.run_id,
        "approval": approval.id,
        "action": None,
        "labels": {"ticket": "T-9"},
        "url": f"https://sayso.example.com/approvals/{approval.id}/",
    }


@pytest.mark.both_databases
def test_a_webhook_follows_a_run_to_its_end(hook, receiver, ask, send, engine):
    hook()
    ask()
    engine.decide("fay", "approve")
    engine.work()
    send()
    assert receiver.seen("type") == ["approval.opened", "approval.closed", "run.ended"]


def test_an_undo_is_told_of_as_a_run_of_its_own(hook, receiver, send, engine):
    run = engine.run(Desk().trip, ["1A"], "policies: [{name: seats, tools: [book], then: allow}]")
    hook()
    undone = undo(engine, run)
    engine.decide("fay", "approve")
    engine.work()
    send()
    assert receiver.seen("type") == ["approval.opened", "approval.closed", "run.ended"]
    assert set(receiver.seen("run")) == {undone.id}


def test_every_way_of_ending_is_told(hook, receiver, cast, shop, ask, send, engine):
    hook("run.*")
    cancelled = ask().approval.run
    operating.pause(cast.opal, cancelled.id, BACKENDS)
    operating.cancel(cast.opal, cancelled.id, BACKENDS)
    engine.set_policies("policies: [{name: none, then: deny}]")
    failed = engine.work(engine.start(shop.goodwill))
    assert failed.state == "failed"
    operating.cancel(cast.opal, failed.id, BACKENDS)
    send()
    told = list(zip(receiver.seen("type"), receiver.seen("run"), strict=True))
    assert told == [("run.paused", cancelled.id), ("run.ended", cancelled.id), *[("run.ended", failed.id)] * 2]


def test_an_interruption_is_named_in_what_it_ends(hook, receiver, shop, ask, send, engine):
    hook()
    engine.start(shop.goodwill, continues=ask().approval.run_id, if_waiting="interrupt")
    send()
    assert [kind for kind in receiver.seen("type") if kind != "approval.opened"] == ["approval.closed", "run.ended"]
    assert [each.json.get("interrupted") for each in receiver.requests][-2:] == [True, True]


def test_the_end_of_an_undo_names_the_run_whose_labels_it_has(hook, receiver, send, engine):
    hook("run.ended")
    trip = engine.run(Desk().trip, ["2B"], policies="policies: [{name: all, then: allow}]", labels={"ticket": "T-9"})
    undo(engine, trip)
    send()
    told = [(each.json["labels"], each.json.get("undoes")) for each in receiver.requests]
    assert told == [({"ticket": "T-9"}, None), ({"ticket": "T-9"}, trip.id)]


def test_endings_write_nothing_until_there_is_a_webhook(hook, receiver, ask, send, engine):
    def finish_a_run():
        engine.decide("fay", "approve", ask())
        engine.work()

    finish_a_run()
    assert set(Notice.objects.values_list("type", flat=True)) == {"approval.opened"}
    hook("run.ended")
    finish_a_run()
    send()
    assert receiver.seen("type") == ["run.ended"]


def test_each_escalation_is_one_event_however_many_groups_it_adds(hook, receiver, cast, ask, send, engine):
    hook("*.escalated")
    accounts.set_user(cast.ada, "abe", roles=["approver"], groups=["a", "b", "c"])
    steps = "[{after: 1h, to: [a, b]}, {after: 2h, to: [c]}]"
    engine.set_policies(f"policies: [{{name: p, tools: [refund], then: ask, approvers: [finance], escalate: {steps}}}]")
    ask()
    for _ in range(2):
        engine.after(minutes=61)
        send()
    assert receiver.seen("type") == ["approval.escalated"] * 2


def test_one_event_that_is_always_refused_holds_up_no_other(hook, receiver, ask, send):
    hook()
    receiver.statuses = [400]
    approvals = [ask().approval.id for _ in range(3)]
    send()
    assert receiver.seen("approval") == approvals


def test_it_gives_up_after_a_day_and_an_admin_can_try_again(hook, cast, receiver, ask, send, move_clock):
    destination, _ = hook("approval.opened")
    receiver.statuses = [503] * 7
    ask()
    for _ in range(9):
        send()
        move_clock(hours=5)
    assert (len(receiver.requests), Delivery.objects.get().state) == (7, "failed")
    assert sender.retry(cast.ada, destination.id) == 1
    send()
    assert (len(receiver.requests), Delivery.objects.get().state) == (8, "sent")


def test_a_redirect_is_not_followed(hook, cast, receiver):
    receiver.statuses = [307]
    assert "Redirects are not followed" in sender.send_test(cast.ada, hook()[0].id, "")
    assert len(receiver.requests) == 1


def test_a_receiver_that_never_finishes_its_answer_is_cut_off(cast, monkeypatch):
    monkeypatch.setattr(common, "TIMEOUT_SECONDS", 0.3)
    done = threading.Event()

    def trickle():
        with server.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 200 OK\r\nx-slow: ")
            while not done.wait(0.02):
                try:
                    connection.sendall(b"x")
                except OSError:
                    return

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=trickle, daemon=True).start()
        destination, _ = destinations.add(cast.ada, Channel.WEBHOOK, f"http://127.0.0.1:{server.getsockname()[1]}")
        assert sender.send_test(cast.ada, destination.id, "") == "The receiver did not answer in time."
        done.set()


def test_credentials_and_unicode_in_a_url_reach_the_receiver(cast, receiver):
    destination, address = destinations.add(cast.ada, Channel.WEBHOOK, f"http://me:p%40ss@{receiver.host}/é?a=%20")
    assert sender.send_test(cast.ada, destination.id, "") == ""
    [request] = receiver.requests
    assert (request.path, request.headers["authorization"]) == ("/%C3%A9?a=%20", "Basic bWU6cEBzcw==")
    assert address.shown == f"http://{receiver.host}"


def test_the_url_and_the_secret_are_kept_nowhere_in_clear(hook, receiver, ask, send, caplog):
    _, address = hook()
    receiver.close()
    ask()
    send()
    assert Destination.objects.get().error == "The receiver refused the connection."
    rows = [list(model.objects.values()) for model in (Destination, Delivery, AdminEvent)]
    kept = str([rows, [admin_chain.details(event) for event in AdminEvent.objects.all()], caplog.text])
    assert [each for each in ("t0ken", receiver.host, address.secret) if each in kept] == []


def test_a_removed_webhook_gets_nothing_that_was_waiting(hook, cast, receiver, ask, send, move_clock):
    destination, _ = hook()
    receiver.statuses = [500]
    ask()
    send()
    destinations.remove(cast.ada, destination.id)
    move_clock(minutes=1)
    send()
    assert (len(receiver.requests), Delivery.objects.get().state) == (1, "dropped")


def test_bad_urls_and_globs_are_refused(cast, receiver):
    for url in ("127.0.0.1/x", "ftp://127.0.0.1", "http://", "http://127.0.0.1:99999", "http://[", "http://a\nb"):
        with pytest.raises(Invalid):
            destinations.add(cast.ada, Channel.WEBHOOK, url)
    with pytest.raises(Invalid, match="matches no type"):
        destinations.add(cast.ada, Channel.WEBHOOK, receiver.url, events=["run.finished"])
    with pytest.raises(Invalid, match="addressed to no person"):
        destinations.add(cast.ada, Channel.WEBHOOK, receiver.url, events=["run.ended"], audience="group:finance")
    assert not Destination.objects.exists()


def test_a_request_for_changes_and_a_delay_are_told(hook, receiver, ask, send, engine):
    hook("approval.closed", "call.*")
    engine.set_policies("policies: [{name: slow, tools: [refund], then: ask, delay: 60s}]")
    engine.decide("fay", "revise", ask(), reason="Less.")
    engine.decide("fay", "approve", ask())
    engine.work()
    send()
    told = [(each.json["type"], each.json.get("revise"), each.json.get("step")) for each in receiver.requests]
    assert told == [("approval.closed", True, None), ("approval.closed", None, None), ("call.delayed", None, 2)]
