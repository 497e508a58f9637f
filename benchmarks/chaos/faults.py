"""The faults. They overlap, except that one worker is always left alone and a target has one fault at a time."""

import random
import signal
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.processes import await_ready
from tests.support.services import wait_for

WORKERS = 4
WEIGHTS = {"kill_worker": 9, "freeze_worker": 4, "empty_redis": 2, "stop_redis": 2, "crash_postgres": 2, "kill_web": 1}
NAMES = {
    "kill_worker": "SIGKILL of a worker",
    "freeze_worker": "SIGSTOP of a worker past its lease",
    "empty_redis": "Redis emptied",
    "stop_redis": "Redis killed and restarted",
    "crash_postgres": "PostgreSQL crashed and restarted",
    "kill_web": "SIGKILL of the web process",
}


def _kill(process):
    process.kill()
    process.wait()


class Faults:
    def __init__(self, site, *, seed, lease):
        self.site, self.lease, self._random = site, lease, random.Random(seed)
        self._web, *self._workers = [site.spawn(name) for name in ["web", *["worker"] * WORKERS]]
        for process in site.processes:
            await_ready(process)
        self.counts = Counter()
        self.killed_at = {}
        """By process id."""
        self._locks = {target: threading.Lock() for target in ("redis", "postgres", "web")}
        self._menders, self._mending = ThreadPoolExecutor(WORKERS + 3), []

    def inject(self, count, after_each):
        """Every kind comes once before any is drawn by weight, so that a short trial has them all."""
        drawn = self._random.choices(list(WEIGHTS), list(WEIGHTS.values()), k=count)
        for kind in [*WEIGHTS, *drawn][:count]:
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
        return lambda: self._workers.append(self._launch("worker"))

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

    def _launch(self, name):
        """As a supervisor would: a process refuses to start while the database is away."""
        while True:
            process = self.site.spawn(name)
            try:
                return await_ready(process)
            except AssertionError:
                if "The database did not answer" not in process.log.read_text():
                    raise
