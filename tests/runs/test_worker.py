"""Which worker takes which run, and when."""

from tests.support.services import wait_for

OTHER = "from sayso import workflow\n\n@workflow\ndef other(ctx):\n    return 'from elsewhere'\n"


def test_worker_takes_only_its_own_agents(production, bank):
    ada, banking = production.ada, production.start()
    banking.terminate()
    banking.wait()
    (production.folder / "other.py").write_text(OTHER)
    production.start_workers(1, "other.py")

    run = ada.start("notes", ["A"])
    assert ada.await_output(ada.start("other", "")) == "from elsewhere"
    assert ada.get(f"/runs/{run}", wait=1)["state"] == "queued"
    assert ada.event_types(run) == ["run.created"]

    production.start()
    assert ada.await_output(run) == ["note A done"]


def test_held_work_waits_until_it_is_released(installation, bank):
    installation.start()
    ada = installation.ada
    approved = ada.start("payout", "A")
    approval = ada.await_approval(approved)
    installation.sayso("hold", "pay")
    installation.sayso("hold", "notes")

    ada.decide(approval)
    started = ada.start("notes", ["B"])
    ada.await_wait(approved, "hold")
    ada.await_wait(started, "hold")
    assert bank.ledger == ["balance A", "note A"]

    installation.sayso("release", "pay")
    ada.await_output(approved)
    assert bank.ledger[2:] == ["pay A"]
    installation.sayso("release", "notes")
    ada.await_output(started)
    assert bank.ledger[2:] == ["pay A", "note B"]


def test_backlog_drains_and_a_decided_run_goes_ahead_of_it(installation, bank, sized):
    options = ("--concurrency=2",)
    installation.env["SAYSO_LEASE_SECONDS"] = "60"
    if "SAYSO_DATABASE_URL" in installation.env:
        installation.start_workers(1, *options)
    else:
        installation.launch("serve", *options)
    ada, refs = installation.ada, [str(number) for number in range(sized(60, full=200))]
    approval = ada.await_approval(ada.start("payout", "A"))
    answers = [bank.stall(f"note {ref}") for ref in refs[:2]]
    for ref in refs:
        ada.start("notes", [ref])
    ada.decide(approval)

    for answer in answers:
        answer.set()
    wait_for(lambda: len(bank.ledger) >= len(refs) + 3, "the backlog to drain")

    assert sorted(bank.ledger) == sorted(["balance A", "note A", "pay A", *(f"note {ref}" for ref in refs)])
    assert bank.ledger.index("pay A") < len(refs) / 2


def test_ready_means_that_a_worker_is_alive(production):
    production.web = production.launch("web")
    ada = production.ada
    assert ada.probe("/healthz").status_code == 200
    assert (ada.probe("/readyz").status_code, ada.probe("/readyz").json()["detail"]) == (503, "No worker is alive.")

    worker = production.start()
    wait_for(lambda: ada.probe("/readyz").is_success, "readiness")
    worker.kill()
    wait_for(lambda: ada.probe("/readyz").status_code == 503, "the worker to be missed")
