"""The real engine, driven from the test's own thread, with a ledger for tools and a scripted model."""

import asyncio
import json
import threading
from concurrent.futures import Future
from contextlib import closing, contextmanager
from functools import partial

import pytest
from django.db import connection
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from approvals.answering.deciding import Answer, decide
from approvals.gate import BACKENDS
from approvals.models import Approval, Notice
from approvals.policies import files, store
from approvals.selectors.details import approval_details
from approvals.sweeper import do_chores, process_deadlines
from console import observers, traces
from people.roles import COMMAND_LINE
from runs import clock, digests, faults, starting
from runs.driver import drive
from runs.engine.catalog import Catalog
from runs.engine.workers import LocalWorker
from runs.history import History
from runs.journal import Journal
from runs.models import Run, Worker
from runs.search import indexing
from tests.support.services import wait_for

ALLOW_ALL = "policies: [{name: all, then: allow}]"


class Crash(BaseException):
    """The worker's death at a fault point: it lets go of nothing and records nothing more."""


class Engine:
    def __init__(self, cast, move_clock):
        self.cast, self.move_clock, self._swept_at = cast, move_clock, clock.shift

    def load(self, *agents, policies=None):
        """Replace the worker by one with these agents."""
        Worker.objects.update(versions={})
        self.worker = LocalWorker(Catalog(agents), BACKENDS, traceparent=traces.traceparent)
        self.worker.publish()
        if policies:
            self.set_policies(policies)

    def set_policies(self, text):
        store.save(COMMAND_LINE, files.parse(text))

    def start(self, agent, input="Go.", by="rae", **options):
        return starting.start(
            getattr(self.cast, by), starting.RunRequest(agent.name, input, **options), backends=BACKENDS
        )

    def run(self, agent, input="Go.", policies=None, **options):
        """Load one agent, start it, and work until nothing is due."""
        self.load(agent, policies=policies)
        return self.work(self.start(agent, input, **options))

    def work(self, *runs):
        """Do what is due. The given runs are read again, and the first is returned."""
        for _ in range(200):
            self.worker.beat()
            if self._swept_at != clock.shift or not (run_ids := self._due()):
                self._sweep()
                if not (run_ids := self._due()):
                    break
            for run_id in run_ids:
                drive(self.worker, run_id)
        else:
            raise AssertionError("Runs keep coming due.")
        for run in runs:
            run.refresh_from_db()
        return runs[0] if runs else None

    def _due(self):
        due = Run.objects.filter(due_at__lte=clock.now(), agent__in=self.worker.catalog.agents)
        return list(due.order_by("id").values_list("id", flat=True))

    def _sweep(self):
        """A sweep costs more than most steps. So it is done when time has passed, and when nothing else is due."""
        process_deadlines()
        if self._swept_at != clock.shift:
            do_chores()
        self._swept_at = clock.shift

    def digest(self):
        """Bring the figures and the search index up to date, as a routine of every process does."""
        while digests.digest_due(observers.digesters()):
            pass
        while indexing.index_due():
            pass

    def after(self, *runs, **length):
        self.move_clock(**length)
        return self.work(*runs)

    def crash(self, point, times=1):
        """Work until `point` is reached for the given time, die there, and come back as a new worker a lease later."""
        reached = []

        def die():
            reached.append(point)
            if len(reached) >= times:
                faults.hook = _dead
                raise Crash

        with at(point, die, once=False), pytest.raises(Crash):
            self.work()
        self.load(*self.worker.catalog.agents.values())
        self.move_clock(seconds=11)

    def pending(self, run=None):
        rows = Approval.objects.filter(state="pending", **({"run": run} if run else {}))
        return approval_details(rows.select_related("run").order_by("run", "step"))

    def decide(self, who, decision, detail=None, **answer):
        """Answer the given approval, or the only pending one."""
        [detail] = [detail] if detail else self.pending()
        return decide(getattr(self.cast, who), detail.approval.id, Answer(decision, **answer))


def _dead(name):
    raise Crash


@contextmanager
def at(point, action, once=True):
    """Do something when the engine reaches a fault point."""

    def hook(name):
        if name == point:
            faults.hook = None if once else hook
            action()

    faults.hook = hook
    try:
        yield
    finally:
        faults.hook = None


def history(run):
    return History.of(Run.objects.get(id=run.id))


def output(run):
    stop = history(run).stop
    assert stop is not None, f"The run is {Run.objects.get(id=run.id).state}."
    assert "output" in stop.data, stop.data
    return stop.data["output"]


def events(run, type=None):
    return [record for record in Journal(Run.objects.get(id=run.id)).read() if type in (None, record.type)]


def call(tool, /, **args):
    return ToolCallPart(tool, args, tool_call_id="same-id")


class Script:
    """A model that gives its replies in turn and then repeats the last. A reply is text, calls or an exception."""

    def __init__(self, *replies, name="scripted", silent=False):
        self.replies, self.requests, self.silent = replies, [], silent
        self.model = FunctionModel(self.reply, model_name=name)

    async def reply(self, messages, info):
        self.requests.append(messages)
        self.info = info
        if self.silent:
            await asyncio.Event().wait()
        reply = self.replies[min(len(self.requests), len(self.replies)) - 1]
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, ModelResponse):
            return reply
        parts = reply if isinstance(reply, list) else [reply]
        return ModelResponse([TextPart(part) if isinstance(part, str) else part for part in parts])

    @property
    def parts(self):
        """All that the model saw in its latest request."""
        return [part for message in self.requests[-1] for part in message.parts]

    @property
    def told(self):
        """The tool results in its latest request, parsed where they are JSON."""
        texts = [part.model_response_str() for part in self.parts if isinstance(part, ToolReturnPart)]
        return [json.loads(text) if text.startswith("{") and text.endswith("}") else text for text in texts]


@pytest.fixture
def engine(cast, move_clock):
    yield Engine(cast, move_clock)
    faults.hook = None


def notices(type=None):
    """The outbox, as (type, audience) pairs."""
    rows = Notice.objects.filter(**({"type": type} if type else {})).order_by("id")
    return list(rows.values_list("type", "audience"))


def in_thread(function, *args):
    """Calls it on a thread with its own database connection. `.result()` waits for it."""
    future = Future()

    def run():
        try:
            with closing(connection):
                result = function(*args)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(result)

    threading.Thread(target=run, daemon=True).start()
    return future


def together(*functions):
    """Starts them at the same moment. Gives each one's result, or what it raised."""
    barrier = threading.Barrier(len(functions))
    futures = [in_thread(lambda each=each: (barrier.wait(), each())[1]) for each in functions]
    return [future.exception() or future.result() for future in futures]


def work_together(engine, runs, point):
    """Gives each run a worker of its own. None passes `point` for the first time until all have reached it."""
    barrier, arrived = threading.Barrier(len(runs)), set()

    def meet():
        if threading.get_ident() not in arrived:
            arrived.add(threading.get_ident())
            barrier.wait(60)

    with at(point, meet, once=False):
        ends = together(*(partial(drive, LocalWorker(engine.worker.catalog, BACKENDS), run.id) for run in runs))
    assert ends == [None] * len(runs)


class Hang:
    """Stands in a tool and keeps it from returning until `release`."""

    def __init__(self):
        self.entered, self._released = threading.Event(), threading.Event()

    def __call__(self, call=None):
        self.call = call
        self.entered.set()
        self._released.wait(120)

    def wait(self):
        assert self.entered.wait(60), "The tool was never called."

    def release(self, late_for=None):
        """With a run, also waits until its journal has the late result."""
        self._released.set()
        if late_for:
            wait_for(lambda: events(late_for, "call.late"), "the late result")
            for thread in threading.enumerate():
                if thread.name == "sayso-late":
                    thread.join()
