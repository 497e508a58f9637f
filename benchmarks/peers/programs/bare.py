"""The floor: a step is one prepared INSERT, committed."""

import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from psycopg_pool import ConnectionPool

from benchmarks.peers.programs import work
from benchmarks.peers.programs.orders import obey

url, threads = sys.argv[1], int(sys.argv[2])
pool = ConnectionPool(url, min_size=threads, kwargs={"autocommit": True, "prepare_threshold": 0}, open=True)
executor, started = ThreadPoolExecutor(threads), []


def repeat(steps):
    run = uuid.uuid4()
    with pool.connection() as connection:
        for number in range(steps):
            text = work.step(number, work.is_marked(number, steps))
            connection.execute("INSERT INTO steps VALUES (%s, %s, %s)", [run, number, text])


def start(effect, runs, steps):
    began = time.monotonic()
    started.extend(executor.submit(repeat, steps) for _ in range(runs))
    return began


def finish():
    while started:
        started.pop().result()
    return time.monotonic()


with pool.connection() as first:
    first.execute("CREATE TABLE IF NOT EXISTS steps (run uuid, number int, result text, PRIMARY KEY (run, number))")
obey(start, finish)
