"""An installation with the agents of `benchmarks.scale`, and the gauges that read its processes from outside."""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import psycopg

from benchmarks.scale.ledger import Ledger
from benchmarks.scale.model import Model
from benchmarks.stage import stage
from tests.support.processes import await_ready
from tests.support.services import wait_for

ROOT = Path(__file__).parents[2]
POLICIES = "policies: [{name: allowed, tools: [allowed_write], then: allow}]"
_BUSY = """
    SELECT EXISTS (SELECT FROM runs_run WHERE state IN ('queued', 'running'))
        OR EXISTS (SELECT FROM runs_run WHERE undigested)
"""


@contextmanager
def rig(report, stand_in=Model):
    """Afterwards, no process may have ended by itself or logged an error."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    variables = {"PYTHONPATH": path, "OPENAI_API_KEY": "unused", "NO_PROXY": "127.0.0.1"}
    with stand_in() as model, stage(POLICIES, production=True, OPENAI_BASE_URL=model.url, **variables) as site:
        made = Rig(site, model)
        yield made
        made.database.close()
        for process in site.processes:
            log = process.log.read_text()
            is_well = process.poll() in (None, 0) and not re.search("Traceback|ERROR", log)
            report.require(is_well, f"{process.log.stem} met an error:\n{log[-2000:]}")


class Rig:
    def __init__(self, site, model):
        self.site, self.model, self.ada, self.ledger = site, model, site.ada, Ledger(site.folder)
        self._numbers = count()
        self.connect()

    def connect(self):
        self.database = psycopg.connect(self.site.env["SAYSO_DATABASE_URL"], autocommit=True)

    def value(self, query, *values):
        return self.database.execute(query, values or None).fetchone()[0]

    def launch(self, *commands, concurrency=32):
        """Starts each "web" or "worker" at once, under a name by which PostgreSQL lists its connections."""
        processes = []
        for command in commands:
            name = f"{command}-{next(self._numbers)}"
            options = ["benchmarks.scale.agents", "--concurrency", concurrency] if command == "worker" else []
            processes.append(self.site.spawn(command, *options, PGAPPNAME=name))
            processes[-1].name = name
        return [await_ready(process) for process in processes]

    def stop(self, *processes):
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()

    def start_many(self, number, agent, **plan):
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda _: self.ada.start(agent, plan), range(number)))

    def await_rest(self):
        """Until no run is queued or running, and the figures have been made."""
        wait_for(lambda: not self.value(_BUSY), "the runs to come to rest", timeout=600)

    def decided_at(self, run):
        """The time in each decision's event, which is taken before its commit."""
        events = self.ada.every(f"/runs/{run}/events")
        return [datetime.fromisoformat(each["at"]).timestamp() for each in events if each["type"] == "approval.decided"]

    def connections(self, process):
        return self.value("SELECT count(*) FROM pg_stat_activity WHERE application_name = %s", process.name)

    def holdings(self, process):
        status = dict(re.findall(r"(\w+):\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text()))
        return {
            "memory, MB": int(status["VmRSS"]) / 1024,
            "threads": int(status["Threads"]),
            "file descriptors": len(list(Path(f"/proc/{process.pid}/fd").iterdir())),
            "database connections": self.connections(process),
        }

    def postgres_seconds(self):
        """The processor time of all PostgreSQL's processes, living and ended, but for the gauges' own."""
        listed = self.database.execute("SELECT pid FROM pg_stat_activity WHERE pid <> pg_backend_pid()")
        total = processor_seconds(self.site.postgres.process.pid)
        for [pid] in listed:
            with suppress(FileNotFoundError, ProcessLookupError):
                total += processor_seconds(pid)
        return total


def processor_seconds(pid):
    """With that of its children that have ended."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
