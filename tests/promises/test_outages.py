"""Redis and PostgreSQL misbehave under a web process and workers that nobody restarts."""

import signal
from concurrent.futures import ThreadPoolExecutor

from celery import Celery

from runs import broker
from tests.support.services import wait_for


def test_repeated_and_stray_messages_change_nothing(production, bank, redis_server):
    production.start_workers(2, SAYSO_LEASE_SECONDS="60")
    ada, queue = production.ada, broker.queue_of("payout")

    def repeat_message():
        with Celery(broker=redis_server.url, fixups=[], set_as_current=False) as sender:
            for run_id in [run] * 20 + ["run_never_started", ""]:
                sender.send_task(broker.TASK, [run_id], queue=queue, ignore_result=True)
        wait_for(lambda: not redis_server.client.llen(queue), "the messages to be taken")

    answer = bank.stall("note A")
    run = ada.start("payout", "A")
    bank.await_call("note A")
    repeat_message()
    answer.set()
    approval = ada.await_approval(run)
    repeat_message()
    ada.decide(approval)
    ada.await_output(run)
    events = ada.event_types(run)
    repeat_message()
    ada.await_output(ada.start("notes", ["B"]))

    assert ada.event_types(run) == events
    assert bank.ledger == ["balance A", "note A", "pay A", "note B"]


def test_runs_and_decisions_survive_an_emptied_redis(production, bank, redis_server):
    worker, ada = production.start(), production.ada
    decided = ada.start("payout", "A")
    approval = ada.await_approval(decided)
    worker.terminate()
    worker.wait()
    ada.decide(approval)
    queued = ada.start("notes", ["B"])

    redis_server.client.flushall()
    production.start()

    assert [ada.await_output(decided), ada.await_output(queued)] == ["pay A done", ["note B done"]]
    redis_server.client.flushall()
    ada.await_output(ada.start("notes", ["C"]))
    assert sorted(bank.ledger) == ["balance A", "note A", "note B", "note C", "pay A"]


def test_work_goes_on_while_redis_is_down_and_the_worker_finds_it_again(production, bank, redis_server):
    worker, ada = production.start(), production.ada
    ada.await_output(ada.start("notes", ["A"]))

    redis_server.stop()
    run = ada.start("payout", "B")
    ada.decide(ada.await_approval(run))
    assert ada.await_output(run) == "pay B done"

    redis_server.start()
    wait_for(lambda: any(each["cmd"] == "brpop" for each in redis_server.client.client_list()), "the worker to listen")
    ada.await_output(ada.start("notes", ["C"]))
    assert bank.ledger == ["note A", "balance B", "note B", "pay B", "note C"]
    assert "Traceback" not in worker.log.read_text() + production.web.log.read_text()


def test_work_goes_on_while_redis_hangs(production, bank, redis_server):
    production.start()
    ada = production.ada
    ada.await_output(ada.start("notes", ["A"]))

    redis_server.process.send_signal(signal.SIGSTOP)

    assert ada.await_output(ada.start("notes", ["B"])) == ["note B done"]
    assert bank.ledger == ["note A", "note B"]


def test_web_and_workers_ride_out_a_crash_of_postgresql(production, bank, postgres):
    workers, ada = production.start_workers(2), production.ada
    waiting = ada.start("payout", "A")
    approval = ada.await_approval(waiting)
    answer = bank.stall("note B")
    writing = ada.start("notes", ["B", "C"])
    bank.await_call("note B")

    postgres.stop()
    try:
        answer.set()
        assert ada.probe("/healthz").status_code == 200
        with ThreadPoolExecutor() as side_by_side:
            ready, listed = side_by_side.submit(ada.probe, "/readyz"), ada.client.get("/runs")
        assert (ready.result().json()["detail"], listed.status_code) == ("The database does not answer.", 503)
    finally:
        postgres.start()

    wait_for(lambda: ada.probe("/readyz").is_success, "readiness")
    ada.decide(approval)
    assert ada.await_output(waiting) == "pay A done"
    assert ada.await_output(writing) == ["note B done", "note C done"]
    assert sorted(bank.ledger) == ["balance A", "note A", "note B", "note C", "pay A"]
    assert [process.poll() for process in production.processes] == [None] * 3
    assert "Traceback" not in "".join(process.log.read_text() for process in [*workers, production.web])
