"""Each system's processes, on a database of its own in the one PostgreSQL."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.peers import environment
from benchmarks.peers.channels import Marks, Program
from benchmarks.stage import stage
from tests.support.services import free_port, wait_for

AGENTS = "benchmarks.peers.programs.sayso_agents"
READER = "benchmarks.peers.programs.sayso_reader"
POLICIES = """policies:
  - {name: allowed, tools: [write, pay, pay_and_check], then: allow}
  - {name: together, tools: [bulk_write], then: ask, bulk: true}
"""
IMPORTS = {"PYTHONPATH": os.pathsep.join(filter(None, [str(environment.ROOT), os.environ.get("PYTHONPATH")]))}


class System(ExitStack):
    """`ask` gives an order to the program that starts its runs, and `worker` is the process that takes their steps."""

    worker = None
    others = ()
    """The ids of any more processes that work for it, PostgreSQL's aside."""

    def open(self, postgres):
        self.postgres, self.folder = postgres, Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.marks = self.enter_context(closing(Marks(self.folder / "marks")))
        self.variables = IMPORTS | {"BENCHMARK_MARKS": str(self.marks.path)}
        self.prepare()
        self.restart()
        return self

    def prepare(self):
        self.url = self.postgres.create_database()

    def restart(self):
        if self.worker:
            self.worker.kill()
            self.worker.wait()
        self.worker = self.launch()

    def launch(self):
        self.ask = self.program(self.source, self.url, self.threads)
        return self.ask.process

    def program(self, *arguments):
        return self.enter_context(closing(Program(environment.PYTHON, *arguments, env=os.environ | self.variables)))

    def settle(self):
        """Waits for whatever it does after its runs have come to rest."""

    def expect_model(self):
        """Loads the agent that has a model, which the other rows are spared."""

    def expect_kills(self):
        """Shortens any wait for a dead worker."""


class Sayso(System):
    name, threads, agents = "Sayso", None, AGENTS

    def prepare(self):
        self.site = self.enter_context(stage(POLICIES, production=True, postgres=self.postgres, **self.variables))
        self.site.sayso("user", "add", "ben", "--role=approver")
        self.url = self.site.env["SAYSO_DATABASE_URL"]
        env = self.site.env | {"DJANGO_SETTINGS_MODULE": "console.settings"}
        self.ask = self.decider = self.enter_context(closing(Program(sys.executable, "sayso_caller", env=env)))
        self.others = [self.ask.process.pid, self.site.redis.process.pid]

    def launch(self):
        return self.site.launch("worker", self.agents, *(["--concurrency", self.threads] if self.threads else []))

    def settle(self):
        self.ask("settle")

    def expect_model(self):
        if self.agents != READER:
            self.agents = READER
            self.restart()

    def expect_kills(self):
        self.site.env["SAYSO_LEASE_SECONDS"] = "2"
        self.restart()


class Dbos(System):
    name, source, threads = "DBOS", "on_dbos", 32

    def open(self, postgres):
        super().open(postgres)
        self.decider = self.program("dbos_decider", self.url)
        return self


class LangGraph(System):
    name, source, threads = "LangGraph", "on_langgraph", 2


class PydanticAi(System):
    """It runs in Sayso's environment, which has it already, and has no database."""

    name = "Pydantic AI"

    def launch(self):
        program = Program(sys.executable, "on_pydantic_ai", env=os.environ | self.variables)
        self.ask = self.enter_context(closing(program))
        return self.ask.process


class Temporal(System):
    """Its dev server has a SQLite file of its own, so it takes part only in what is counted and not timed."""

    name, source, threads = "Temporal", "on_temporal", None

    def prepare(self):
        port, log = free_port(), self.enter_context((self.folder / "server.log").open("w+"))
        self.url, temporal = f"127.0.0.1:{port}", environment.temporal()
        command = [temporal, "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
        command.append(f"--db-filename={self.folder / 'temporal.db'}")
        server = self.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
        self.callback(server.kill)

        def is_ready():
            said = Path(log.name).read_text()
            assert server.poll() is None, said
            return f":{port}" in said  # It prints its address once it serves.

        wait_for(is_ready, "Temporal's dev server")


class Bare(System):
    name, source, threads = "a bare commit", "bare", 8


SYSTEMS = {
    "sayso": Sayso,
    "dbos": Dbos,
    "langgraph": LangGraph,
    "pydantic-ai": PydanticAi,
    "temporal": Temporal,
    "bare": Bare,
}
