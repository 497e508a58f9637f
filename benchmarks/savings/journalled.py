"""The agent in Sayso's real engine and model loop, in a sandbox whose clock is moved. Django must be set up first."""

import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from approvals.policies.options import read_rule
from benchmarks.airline import airline
from benchmarks.savings.world import DEADLINE_SECONDS, TIMEOUT_SECONDS, World
from evaluation.sandbox import driver
from evaluation.sandbox.database import DatabaseSnapshot, replaced, throwaway
from evaluation.sandbox.driver import Crash, Driver, move_clock
from runs import clock, lifelines, starting, takeover
from runs.engine.catalog import Catalog
from runs.history import History
from runs.models import Worker
from runs.states import State
from runs.worker import SWEEP_SECONDS
from sayso import Happened, NotHappened
from tests.support.recordings import is_write


@contextmanager
def journalled():
    """The clock also runs while the engine computes, but not while the machine is busy with something else."""
    began = datetime.now(UTC)

    def reading():
        return began + timedelta(seconds=time.process_time()) + clock.shift

    with throwaway(), replaced(clock, reading=reading):
        yield Journalled()


class KilledDriver(Driver):
    """Its crashes are kills, which the other workers see in the longest time that this takes on PostgreSQL."""

    def await_takeover(self, lost):
        self.wait(takeover.WATCH_SECONDS + lifelines.GRACE_SECONDS)
        takeover.free_runs(lost.name, Worker.objects.get(name=lost.name).alive_until)


class Journalled:
    def __init__(self):
        agent = airline(FunctionModel(self._reply), self._act, timeout=2 * TIMEOUT_SECONDS)
        for name in filter(is_write, agent.tools):
            agent.tools[name].reconcile(self._reconcile)
        self._catalog = Catalog([agent])
        Driver(self._catalog).worker.publish()
        self._requester = driver.create_users()
        driver.set_policies([read_rule({"name": "everything", "then": "allow"})])
        self._fresh = DatabaseSnapshot()

    def play(self, recording, rate, seed):
        """A run for each of the customer's turns. Nobody helps a run that pauses or asks."""
        self._fresh.restore()
        self._world, self._driver = World(recording, rate, seed, move_clock), KilledDriver(self._catalog)
        self._driver.worker.beat()
        began, run = clock.now(), None
        self._beaten = began
        for turn, answer in zip(recording.turns, recording.answers, strict=True):
            run = starting.start(self._requester, starting.RunRequest("airline", turn, continues=run and run.id))
            self._work(until=began + timedelta(seconds=DEADLINE_SECONDS))
            run.refresh_from_db()
            if run.state != State.COMPLETED:
                return self._world.verdict(None)
            assert History.of(run).stop.data["output"] == answer
        return self._world.verdict((clock.now() - began).total_seconds())

    def _work(self, until):
        self._driver.work(self._at_point)
        while (timer := self._driver.next_timer()) and timer < until:
            self._driver.wait_until(timer + timedelta(seconds=SWEEP_SECONDS))
            self._driver.work(self._at_point)

    def _at_point(self, name):
        """Stands in for the heartbeat's thread, and ends the worker before it can record a call that crashed."""
        if name.startswith("after:") and clock.now() - self._beaten > timedelta(seconds=1):
            self._beaten = clock.now()
            self._driver.worker.beat()
        if self._world.crashed:
            self._world.crashed = False
            raise Crash

    async def _reply(self, messages, info):
        """Goes by what it is shown, so it asks again for a call that it is told has failed."""
        told = [part.content for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
        failures = sum(text.startswith('{"status": "failed"') for text in told)
        reply = self._world.reply(sum(isinstance(message, ModelResponse) for message in messages) - failures)
        parts = [TextPart(reply.text)] if reply.text else []
        return ModelResponse([*parts, ToolCallPart(*reply.call)] if reply.call else parts)

    def _act(self, args, call):
        return self._world.act(args, call.key)

    def _reconcile(self, args, call):
        return NotHappened() if (result := self._world.look_up(call.key)) is None else Happened(result)
