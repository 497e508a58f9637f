"""DBOS: `@DBOS.workflow` and `@DBOS.step`, with their defaults."""

import sys
import threading
import time
import uuid

from dbos import DBOS, SetWorkflowID

from benchmarks.peers.programs import work
from benchmarks.peers.programs.orders import obey

url, threads = sys.argv[1], int(sys.argv[2])
config = {"system_database_url": url, "max_executor_threads": threads, "sys_db_pool_size": max(20, threads + 4)}
DBOS(config={"name": "benchmark", "log_level": "WARNING", **config})
step, pay = DBOS.step()(work.step), DBOS.step()(work.pay)
started, receiving = [], threading.Semaphore(0)


@DBOS.workflow()
def repeat(steps):
    for number in range(steps):
        step(number, work.is_marked(number, steps))


@DBOS.workflow()
def ask():
    receiving.release()
    if DBOS.recv(timeout_seconds=3600) == "approve":
        step(0, True)


@DBOS.workflow()
def charge(ledger, order):
    return pay(ledger, order)


def start(effect, runs, steps):
    began = time.monotonic()
    started.extend(DBOS.start_workflow(repeat, steps) for _ in range(runs))
    return began


def finish():
    while started:
        started.pop().get_result()
    return time.monotonic()


def park(orders):
    """A waiting workflow keeps a thread, so these get their own, outside the limit that suits a busy executor."""

    def wait(name):
        with SetWorkflowID(name):
            ask()

    names = [str(uuid.uuid4()) for _ in orders]
    for name in names:
        threading.Thread(target=wait, args=[name], daemon=True).start()
        receiving.acquire()
    return names


def start_payment(ledger, order):
    with SetWorkflowID(f"order-{order}"):
        DBOS.start_workflow(charge, ledger, order)


def recover_payment(order):
    """`launch` has already taken it up."""
    assert DBOS.retrieve_workflow(f"order-{order}").get_result(polling_interval_sec=0.1) == "paid"
    return "completed"


DBOS.launch()
obey(start, finish, park, start_payment, recover_payment)
