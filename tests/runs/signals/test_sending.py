"""Who may send a signal, what is refused, and what counts as a repeat."""

import pytest
from django.core.management import call_command

from runs.models import Run, Signal
from tests.support.api import problem
from tests.support.engine import output, together

PAID = {"agent": "collect", "key": "paid", "data": {"amount": 12}}


def test_a_signal_through_the_api_ends_the_wait_that_the_api_shows(engine, waiting, api):
    run, rae = waiting(), api("rae")
    waiting_on = rae.get(f"/runs/{run.id}").json()["waiting_on"]
    assert (waiting_on["kind"], waiting_on["id"], bool(waiting_on["until"])) == ("signal", None, True)
    assert rae.post("/signals", PAID).status_code == 202
    assert output(engine.work(run)) == [{"amount": 12}]
    [step] = rae.items(f"/runs/{run.id}/steps")
    assert (step["kind"], step["args"], step["result"]) == ("signal", {"key": "paid"}, {"amount": 12})


def test_a_repeat_counts_once_and_another_body_is_a_conflict(collect, api):
    rae, once = api("rae"), {"headers": {"Idempotency-Key": "evt_1"}}
    first, again = rae.post("/signals", PAID, **once), rae.post("/signals", PAID, **once)
    assert (again.status_code, again.json()) == (202, first.json())
    assert "different request" in problem(rae.post("/signals", PAID | {"data": 13}, **once), 409)
    assert Signal.objects.count() == 1


@pytest.mark.both_databases
def test_repeats_at_the_same_instant_count_once(collect, send):
    sent = together(*[lambda: send(1, idempotency_key="evt_1")] * 4)
    assert {each.id for each in sent} == {Signal.objects.get().id}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"agent": "colect"}, "Did you mean 'collect'?"),
        ({"key": "k" * 256}, "from 1 to 255 characters"),
        ({"key": " "}, "from 1 to 255 characters"),
        ({"key": "paid\u200b"}, "invisible"),
        ({"key": True}, "key"),
        ({"data": "x" * 2**18}, "at most 256 KB"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_stored(collect, api, change, cause):
    assert cause in problem(api("rae").post("/signals", PAID | change), 422)
    assert not Signal.objects.exists()


def test_a_token_that_only_views_or_is_limited_to_other_agents_cannot_send(collect, api):
    assert "limited to the agents other" in problem(api("rae", agents=["other"]).post("/signals", PAID), 403)
    assert "requester role" in problem(api("ada", roles=["viewer"]).post("/signals", PAID), 403)


@pytest.mark.parametrize(("awaited", "sent"), [(1042, "1042"), ("1042", 1042), (" caf\u00e9 1", "cafe\u0301\u00a01\n")])
def test_a_key_matches_however_it_is_spelled(engine, waiting, api, awaited, sent):
    run = waiting({"key": awaited})
    api("rae").post("/signals", PAID | {"key": sent, "data": 1})
    assert output(engine.work(run)) == [1]


def test_the_commands_start_a_run_once_and_send_it_what_was_typed(engine, collect):
    for _ in range(2):
        call_command("run", "collect", "[{}, {}, {}, {}]", "--key", "batch-1", "--detach")
        call_command("signal", "collect", "paid", '{"amount": 12}', "--idempotency-key", "evt_1")
    call_command("signal", "collect", "paid", "ignored", "--as", "rae")
    for data in (["12.10"], ["in full"], []):
        call_command("signal", "collect", "paid", *data)
    assert output(engine.work(Run.objects.get())) == [{"amount": 12}, "12.10", "in full", None]
