"""Real processes are killed and frozen. The bank's ledger shows that no write is repeated and no run is lost."""

import signal

from tests.support.services import wait_for


def test_killed_worker_repeats_nothing_whether_its_run_waited_or_wrote(installation, bank):
    worker, ada = installation.start(), installation.ada
    waiting = ada.start("payout", "A")
    asked = ada.await_approval(waiting)
    bank.stall("pay B")
    writing = ada.start("payout", "B")
    ada.decide(ada.await_approval(writing))
    bank.await_call("pay B")

    worker.kill()
    worker.wait()
    installation.start()

    assert ada.await_approval(waiting) == asked
    ada.decide(asked)
    assert ada.await_output(waiting) == "pay A done"
    ada.decide(ada.await_approval(writing, "outcome"), "happened", result="seen on the statement")
    assert ada.await_output(writing) == "seen on the statement"
    assert bank.ledger == ["balance A", "note A", "balance B", "note B", "pay B", "pay A"]
    assert installation.sayso("audit", "verify").startswith("Intact")


def test_killed_workers_run_goes_on_without_waiting_for_its_lease(installation, bank):
    worker, ada = installation.start(SAYSO_LEASE_SECONDS="600"), installation.ada
    answer = bank.stall("balance A")
    run = installation.sayso("run", "payout", "A", "--detach")
    bank.await_call("balance A")

    worker.kill()
    worker.wait()
    answer.set()
    installation.start()

    ada.await_approval(run)
    assert bank.ledger == ["balance A", "balance A", "note A"]


def test_write_killed_before_it_left_runs_once_a_person_says_it_did_not_happen(installation, bank):
    worker, ada = installation.start(KILL_AT="after:call.intended"), installation.ada
    run = installation.sayso("run", "notes", '["A"]', "--detach")
    assert worker.wait(60) == -signal.SIGKILL
    installation.start()

    unknown = ada.await_approval(run, "outcome")
    assert bank.ledger == []
    ada.decide(unknown, "not_happened")
    assert ada.await_output(run) == ["note A done"]
    assert bank.ledger == ["note A"]


def test_frozen_worker_starts_nothing_more_and_its_late_result_settles_the_question(production, bank):
    workers, ada = production.start_workers(2), production.ada
    answer = bank.stall("note A")
    run = ada.start("notes", ["A", "B"])
    pid = bank.await_call("note A")
    frozen = next(worker for worker in workers if worker.pid == pid)

    frozen.send_signal(signal.SIGSTOP)
    unknown = ada.await_approval(run, "outcome")
    answer.set()
    frozen.send_signal(signal.SIGCONT)

    assert ada.await_output(run) == ["note A done", "note B done"]
    assert ada.get(f"/approvals/{unknown['id']}")["state"] == "withdrawn"
    assert bank.ledger == ["note A", "note B"]


def test_tool_several_times_longer_than_the_lease_is_started_once(production, bank):
    production.start_workers(2, SAYSO_LEASE_SECONDS="2")
    ada, answer = production.ada, bank.stall("note A")
    run = ada.start("notes", ["A"])
    bank.await_call("note A")

    assert ada.get(f"/runs/{run}", wait=7, until="ended")["state"] != "completed"
    answer.set()

    assert ada.await_output(run) == ["note A done"]
    assert bank.ledger == ["note A"]


def test_sigterm_lets_the_write_finish_and_leaves_the_rest_to_the_next_worker(installation, bank):
    worker, ada = installation.start(SAYSO_LEASE_SECONDS="60"), installation.ada
    answer = bank.stall("note A")
    run = ada.start("notes", ["A", "B"])
    bank.await_call("note A")

    worker.terminate()
    wait_for(lambda: "Finishing the calls under way" in worker.log.read_text(), "the drain to begin")
    answer.set()
    assert worker.wait(60) == 0
    assert bank.ledger == ["note A"]

    installation.start()
    assert ada.await_output(run) == ["note A done", "note B done"]
    assert bank.ledger == ["note A", "note B"]
    assert ada.every("/approvals") == []
    assert "Traceback" not in worker.log.read_text()


def test_second_signal_stops_a_draining_worker_at_once(embedded, bank):
    worker = embedded.start()
    bank.stall("note A")
    embedded.ada.start("notes", ["A"])
    bank.await_call("note A")

    worker.send_signal(signal.SIGINT)
    wait_for(lambda: "Signal again" in worker.log.read_text(), "the drain to begin")
    worker.send_signal(signal.SIGINT)

    assert worker.wait(60) == 0
