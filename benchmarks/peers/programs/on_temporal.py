"""Temporal: a worker and a client of its dev server."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from temporalio import activity
from temporalio.client import Client
from temporalio.worker import Worker

from benchmarks.peers.programs import work
from benchmarks.peers.programs.orders import obey
from benchmarks.peers.programs.temporal_workflow import Charge, Mortal

loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()


def wait(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, loop).result()


async def serve():
    await Worker(
        client,
        task_queue="payments",
        workflows=[Charge, Mortal],
        activities=[activity.defn(work.pay), activity.defn(work.die_once)],
        activity_executor=ThreadPoolExecutor(100),
        max_cached_workflows=0,  # Or the server would first offer each workflow to the worker that was killed.
    ).run()


def start_mortal(flag):
    wait(client.start_workflow(Mortal.run, flag, id=flag, task_queue="payments"))


def start_payment(ledger, order):
    wait(client.start_workflow(Charge.run, args=[ledger, order], id=f"order-{order}", task_queue="payments"))


def recover_payment(order):
    assert wait(client.get_workflow_handle(f"order-{order}").result()) == "paid"
    return "completed"


client = wait(Client.connect(sys.argv[1]))
serving = asyncio.run_coroutine_threadsafe(serve(), loop)
obey(start_mortal, start_payment, recover_payment)
