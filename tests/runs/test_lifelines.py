"""When a free lock means that its worker is dead, and when it does not."""

import os
import signal
from contextlib import ExitStack, closing, suppress

import pytest
from django.db import OperationalError, connection

from approvals.gate import BACKENDS
from runs import lifelines
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.models import Worker
from tests.console.postgresql.test_pooler import go_through, new_pooler  # noqa: F401
from tests.support.services import wait_for

only_postgresql = pytest.mark.parametrize("db", ["postgresql"], indirect=True)
_LOCKS = "SELECT pid FROM pg_locks JOIN pg_database ON oid = database WHERE locktype = 'advisory' AND datname = %s"


@pytest.fixture
def new_worker(db, monkeypatch):
    monkeypatch.setattr(lifelines, "GRACE_SECONDS", 0)
    with ExitStack() as stack:

        def new_worker():
            worker = LocalWorker(Catalog([]), BACKENDS)
            worker.lifeline = stack.enter_context(closing(lifelines.for_this_process(is_worker=True)))
            worker.lifeline.hold()
            worker.beat()
            return worker

        yield new_worker


def look(worker):
    worker.lifeline.hold()
    return [name for name, _ in worker.lifeline.find_gone()]


def gone(worker):
    """Who a worker takes for dead once the grace has passed."""
    return look(worker) or look(worker)


def lock_holders():
    with connection.cursor() as cursor:
        return [pid for [pid] in cursor.execute(_LOCKS, [connection.settings_dict["NAME"]])]


def kill(worker):
    """PostgreSQL ends a session a moment after its client has."""
    held = len(lock_holders()) if connection.vendor == "postgresql" else 0
    worker.lifeline.close()
    wait_for(lambda: not held or len(lock_holders()) < held, "the lock to be free")


def end_every_lifeline():
    for pid in lock_holders():
        connection.cursor().execute("SELECT pg_terminate_backend(%s)", [pid])
    wait_for(lambda: not lock_holders(), "the sessions to end")


def reconnect(worker):
    with pytest.raises(OperationalError):
        look(worker)
    worker.lifeline.hold()


@pytest.mark.both_databases
def test_a_dead_worker_is_told_from_live_ones_with_the_same_host_and_process_id(new_worker):
    dead, live = new_worker(), new_worker()
    assert gone(live) == []
    kill(dead)
    assert gone(new_worker()) == [dead.name]


@pytest.mark.both_databases
def test_a_worker_that_holds_no_lifeline_is_left_to_its_lease(new_worker):
    LocalWorker(Catalog([]), BACKENDS).beat()  # Its row is like that of 0.1.0.
    assert gone(new_worker()) == []


def test_a_missing_file_proves_nothing_and_a_dead_workers_is_removed(new_worker, tmp_path):
    dead, unknown, live = new_worker(), new_worker(), new_worker()
    (tmp_path / "workers" / f"{unknown.lifeline.key}.lock").unlink()
    kill(dead)
    assert gone(live) == [dead.name]
    assert [path.name for path in (tmp_path / "workers").iterdir()] == [f"{live.lifeline.key}.lock"]


def test_a_worker_that_cannot_make_its_file_goes_without(new_worker, tmp_path):
    (tmp_path / "workers").touch()
    assert gone(new_worker()) == []
    assert Worker.objects.get().lifeline_place == ""


@only_postgresql
def test_a_lock_must_stay_free_for_the_whole_grace(new_worker, monkeypatch):
    dead, live = new_worker(), new_worker()
    kill(dead)
    monkeypatch.setattr(lifelines, "GRACE_SECONDS", 3600)
    assert gone(live) == []


@only_postgresql
def test_a_heartbeat_outweighs_a_free_lock(new_worker):
    cut_off = new_worker()
    end_every_lifeline()
    other = new_worker()
    for _ in range(3):
        cut_off.beat()
        assert look(other) == []


@only_postgresql
def test_when_every_session_ends_nobody_is_judged_until_they_are_seen_to_hold_their_lock_again(new_worker):
    quick, slow = new_worker(), new_worker()
    end_every_lifeline()
    reconnect(quick)
    assert gone(quick) + gone(quick) == []
    reconnect(slow)
    assert gone(quick) == []
    kill(slow)
    assert gone(quick) == [slow.name]


@only_postgresql
def test_a_session_that_idles_keeps_its_lock(new_worker):
    if connection.pg_version < 140000:
        pytest.skip("PostgreSQL has had idle_session_timeout since version 14.")
    connection.cursor().execute(f"ALTER DATABASE {connection.settings_dict['NAME']} SET idle_session_timeout = 200")
    frozen = new_worker()
    with closing(connection.open_session()) as later:
        query = "SELECT 1 FROM pg_stat_activity WHERE pid = %s"
        pid = later.info.backend_pid
        wait_for(lambda: not connection.cursor().execute(query, [pid]).fetchall(), "an idle session to be ended")
    assert len(lock_holders()) == 1
    assert look(frozen) == []


@only_postgresql
def test_behind_a_pooler_a_worker_holds_no_lock_and_is_left_to_its_lease(new_worker, go_through):  # noqa: F811
    direct = new_worker()
    go_through()
    pooled = new_worker()
    assert (len(lock_holders()), gone(pooled)) == (1, [])
    pooled.lifeline.close()
    assert gone(direct) == []


@only_postgresql
@pytest.mark.parametrize("how", ["restart", "crash of one backend"])
def test_a_lock_from_before_a_restart_proves_nothing_even_to_a_new_process(new_worker, postgres, how):
    new_worker()
    [pid] = lock_holders()
    if how == "restart":
        postgres.process.send_signal(signal.SIGINT)
        postgres.process.wait()
        postgres.start()
    else:
        os.kill(pid, signal.SIGKILL)

    def is_back():
        connection.close()
        with suppress(OperationalError):
            return not lock_holders()

    wait_for(is_back, "PostgreSQL to be back")
    assert gone(new_worker()) == []
