"""LangGraph: a graph of one node that loops, on `PostgresSaver` with `durability="sync"`."""

import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

import psycopg
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from psycopg.rows import dict_row

from benchmarks.peers.programs import langgraph_reads, work
from benchmarks.peers.programs.orders import obey

url, threads = sys.argv[1], int(sys.argv[2])
LONGEST_RUN = 5000


def extend(texts, writes):
    return [*texts, *writes]


class Repeating(TypedDict):
    steps: int
    # By default it stores the whole list again every 100 steps, which takes several times the space.
    texts: Annotated[list, DeltaChannel(extend, snapshot_frequency=LONGEST_RUN)]


class Paying(TypedDict):
    ledger: str
    order: int
    result: str


def step(state):
    number = len(state["texts"])
    return {"texts": work.step(number, work.is_marked(number, state["steps"]))}


repeat = StateGraph(Repeating).add_node(step).add_edge(START, "step")
repeat.add_conditional_edges("step", lambda state: "step" if len(state["texts"]) < state["steps"] else END)
charge = StateGraph(Paying).add_node("pay", lambda state: {"result": work.pay(state["ledger"], state["order"])})
charge.add_edge(START, "pay")


class Graphs(threading.local):
    """A saver takes one lock round every query, even on a pool, so each thread has its own."""

    def __init__(self):
        self.saver = PostgresSaver(psycopg.connect(url, autocommit=True, prepare_threshold=0, row_factory=dict_row))
        self.repeat, self.charge = repeat.compile(self.saver), charge.compile(self.saver)


graphs, executor, started = Graphs(), ThreadPoolExecutor(threads), []


def invoke(graph, input, name):
    config = {"configurable": {"thread_id": name}, "recursion_limit": LONGEST_RUN}
    return getattr(graphs, graph).invoke(input, config, durability="sync")


def start(effect, runs, steps):
    began = time.monotonic()
    started.extend(executor.submit(invoke, "repeat", {"steps": steps}, uuid.uuid4().hex[:20]) for _ in range(runs))
    return began


def finish():
    while started:
        started.pop().result()
    return time.monotonic()


def start_turn(milliseconds):
    started.append(executor.submit(lambda: langgraph_reads.take_turn(graphs.saver, milliseconds)))


def start_payment(ledger, order):
    invoke("charge", {"ledger": ledger, "order": order}, f"order-{order}")


def recover_payment(order):
    """Nothing resumes a thread by itself. Invoking it with no input does."""
    assert invoke("charge", None, f"order-{order}")["result"] == "paid"
    return "completed"


graphs.saver.setup()
obey(start, start_turn, finish, start_payment, recover_payment)
