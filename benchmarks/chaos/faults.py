"""The faults. They overlap, except that one worker is always left alone and a target has one fault at a time."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psycopg

from tests.support.processes import await_ready
from tests.support.services import wait_for

WORKERS = 4
OLDER, NEWER = (str(Path(__file__).with_name(name)) for name in ("older.py", "newer.py"))
WEIGHTS = {
    "kill_worker": 9, "freeze_worker": 4, "cut_worker": 3, "empty_redis": 2, "stop_redis": 2, "crash_postgres": 2,
    "end_sessions": 1, "kill_web": 1, "hold": 2,
}  # fmt: skip
NAMES = {
    "kill_worker": "SIGKILL of a worker",
    "freeze_worker": "SIGSTOP of a worker past its lease",
    "cut_worker": "SIGSTOP of a worker within its lease, with its lifeline cut",
    "end_sessions": "every database session ended",
    "empty_redis": "Redis emptied",
    "stop_redis": "Redis killed and restarted",
    "crash_postgres": "PostgreSQL crashed and restarted",
    "kill_web": "SIGKILL of the web process",
    "hold": "holds on a tool, the agent or all work",
}
_EVERY_SESSION = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
_LIFELINE = """pg_locks JOIN runs_worker ON lifeline = (classid::bigint << 32) + objid::bigint
    WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND name LIKE %s"""


def _kill(process):
    process.kill()
    process.wait()


class Faults:
    def __init__(self, site, ledger, *, seed, lease):
        self._ledger = ledger
        self.site, self.lease, self._random = site, lease, random.Random(seed)
        self._web, *self._workers = [site.spawn("web"), *(site.spawn("worker", OLDER) for _ in range(WORKERS // 2))]
        for process in site.processes:
            await_ready(process)
        self.counts = Counter()
        self.killed_at = {}
        """By process id."""
        self.frozen = []
        """The process id, the kind of fault, and from when until when."""
        self.holds = []
        """What was held, from when the command had returned until its release was asked for."""
        self._locks = {target: threading.Lock() for target in ("redis", "postgres", "web", "hold")}
        self._menders, self._mending = ThreadPoolExecutor(WORKERS + 5), []

    def inject(self, count, after_each):
        """Every kind comes once before any is drawn by weight, so that a short trial has them all.

        After a quarter of them, half the workers come up with the newer version. Each keeps its version when restarted.
        """
        drawn = self._random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count)
        for number, kind in enumerate([*WEIGHTS, *drawn][:count]):
            if number == count // 4:
                self._mending += [self._menders.submit(self._add_worker, NEWER) for _ in range(WORKERS // 2)]
            if kind.endswith("_worker"):  # First, or the runs that start next would be over before the fault.
                wait_for(lambda: len(self._workers) > 1, "a second healthy worker")
            after_each()
            time.sleep(self._random.uniform(0.3, 0.3 + self.lease / 4))
            self._mending.append(self._menders.submit(getattr(self, kind)(self._random.random())))
            self.counts[NAMES[kind]] += 1
        for mending in self._mending:
            mending.result()

    def kill_worker(self, chance):
        worker = self._take_worker(chance)
        self.killed_at[worker.pid] = time.time()
        _kill(worker)
        return lambda: self._add_worker(worker.args[-1])

    def freeze_worker(self, chance):
        """It keeps its lifeline, so its runs wait for their leases."""
        return self._freeze(self._take_worker(chance), "freeze_worker", self.lease * (1.1 + 0.4 * chance))

    def cut_worker(self, chance):
        """It is taken for dead, and wakes while it still believes that its leases hold."""
        thaw = self._freeze(worker := self._take_worker(chance), "cut_worker", self.lease * (0.5 + 0.3 * chance))
        self._end_sessions(_LIFELINE, f"%:{worker.pid}:%")
        return thaw

    def end_sessions(self, chance):
        return self._outage("postgres", lambda: self._end_sessions(_EVERY_SESSION), 0, lambda: None)

    def empty_redis(self, chance):
        return self._outage("redis", self.site.redis.client.flushall, 0, lambda: None)

    def stop_redis(self, chance):
        return self._outage("redis", self.site.redis.stop, self.lease * chance, self.site.redis.start)

    def crash_postgres(self, chance):
        return self._outage("postgres", self.site.postgres.stop, self.lease * chance / 4, self.site.postgres.start)

    def kill_web(self, chance):
        return self._outage("web", lambda: _kill(self._web), 0, lambda: setattr(self, "_web", self._launch("web")))

    def hold(self, chance):
        name = ["pay", "reserve", "fulfil", "--all"][int(chance * 4)]

        def keep_and_release():
            self._command("hold", name)
            since = time.time()
            time.sleep(self.lease / 2)
            self.holds.append((name, since, time.time()))
            self._command("release", name)

        return self._outage("hold", lambda: None, 0, keep_and_release)

    def _freeze(self, worker, kind, seconds):
        worker.send_signal(signal.SIGSTOP)
        self.frozen.append((worker.pid, kind, time.time(), time.time() + seconds))

        def thaw():
            time.sleep(seconds)
            worker.send_signal(signal.SIGCONT)
            self._workers.append(worker)

        return thaw

    def _end_sessions(self, which, *values):
        # If PostgreSQL is down, they have ended already.
        with suppress(psycopg.OperationalError), psycopg.connect(self.site.env["SAYSO_DATABASE_URL"]) as link:
            link.execute(f"SELECT pg_terminate_backend(pid) FROM {which}", values)

    def _command(self, *arguments):
        wait_for(lambda: self.site.attempt(*arguments).returncode == 0, f"sayso {arguments[0]} to get through")

    def _add_worker(self, agents):
        self._workers.append(self._launch("worker", agents))

    def _take_worker(self, chance):
        """One that is in the middle of a call, if any soon is. An idle one has no run to lose."""
        choice = self._workers
        with suppress(TimeoutError):
            choice = wait_for(lambda: [each for each in self._workers if self._ledger.callers[each.pid]], timeout=2)
        self._workers.remove(worker := choice[int(chance * len(choice))])
        return worker

    def _outage(self, target, begin, seconds, end):
        self._locks[target].acquire()
        begin()

        def mend():
            try:
                time.sleep(seconds)
                end()
            finally:
                self._locks[target].release()

        return mend

    def _launch(self, *arguments):
        """As a supervisor would: a process refuses to start while the database is away."""
        while True:
            process = self.site.spawn(*arguments)
            try:
                return await_ready(process)
            except AssertionError:
                if "The database did not answer" not in process.log.read_text():
                    raise
