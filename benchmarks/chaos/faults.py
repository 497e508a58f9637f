"""The faults. They overlap, except that one worker is always left alone and a target has one fault at a time."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.processes import await_ready
from tests.support.services import wait_for

WORKERS = 4
OLDER, NEWER = (str(Path(__file__).with_name(name)) for name in ("older.py", "newer.py"))
WEIGHTS = {
    "kill_worker": 9, "freeze_worker": 4, "empty_redis": 2, "stop_redis": 2, "crash_postgres": 2, "kill_web": 1,
    "hold": 2,
}  # fmt: skip
NAMES = {
    "kill_worker": "SIGKILL of a worker",
    "freeze_worker": "SIGSTOP of a worker past its lease",
    "empty_redis": "Redis emptied",
    "stop_redis": "Redis killed and restarted",
    "crash_postgres": "PostgreSQL crashed and restarted",
    "kill_web": "SIGKILL of the web process",
    "hold": "holds on a tool, the agent or all work",
}


def _kill(process):
    process.kill()
    process.wait()


class Faults:
    def __init__(self, site, *, seed, lease):
        self.site, self.lease, self._random = site, lease, random.Random(seed)
        self._web, *self._workers = [site.spawn("web"), *(site.spawn("worker", OLDER) for _ in range(WORKERS // 2))]
        for process in site.processes:
            await_ready(process)
        self.counts = Counter()
        self.killed_at = {}
        """By process id."""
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
        worker = self._take_worker(chance)
        worker.send_signal(signal.SIGSTOP)

        def thaw():
            time.sleep(self.lease * (1.1 + 0.4 * chance))
            worker.send_signal(signal.SIGCONT)
            self._workers.append(worker)

        return thaw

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

    def _command(self, *arguments):
        wait_for(lambda: self.site.attempt(*arguments).returncode == 0, f"sayso {arguments[0]} to get through")

    def _add_worker(self, agents):
        self._workers.append(self._launch("worker", agents))

    def _take_worker(self, chance):
        wait_for(lambda: len(self._workers) > 1, "a second healthy worker")
        return self._workers.pop(int(chance * len(self._workers)))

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
