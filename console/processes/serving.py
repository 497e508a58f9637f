"""Runs a web server, a worker or both until a signal asks them to stop."""

import gc
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from django.conf import settings
from django.core.management import CommandParser

from approvals.answering import drafts
from approvals.gate import BACKENDS
from console import environment, logs, observers, traces
from console.processes import background
from console.processes.web import WebServer
from people.models import User
from people.roles import Role
from runs.database import DATABASE_AWAY, share_connection
from runs.engine import user_code
from runs.engine.catalog import Catalog
from runs.engine.listings import FOLLOW_SECONDS, AgentFiles
from runs.engine.workers import LocalWorker
from runs.worker import DEFAULT_CONCURRENCY, SWEEP_SECONDS, Routine, WorkerService
from sayso.exceptions import Invalid


def add_web_arguments(parser: CommandParser, host: str = "127.0.0.1") -> None:
    parser.add_argument("--host", default=host, help=f"the address to listen on (default: {host})")
    parser.add_argument("--port", type=int, default=8000, help="default: 8000; 0 takes any free one")


def add_worker_arguments(parser: CommandParser) -> None:
    parser.add_argument("agents", nargs="*", metavar="AGENTS", help="files or module names (default: SAYSO_AGENTS)")
    parser.add_argument("--concurrency", type=int, default=DEFAULT_CONCURRENCY, help="runs at once (default: 32)")


def agent_sources(given: Sequence[str]) -> list[str]:
    """Return the files and modules that hold the agents: those given, or else those in `SAYSO_AGENTS`."""
    listed = environment.text("SAYSO_AGENTS")
    return list(given) or ([listed] if os.path.isfile(listed) else re.findall(r"[^\s,]+", listed))  # noqa: PTH113


def worker_for(
    sources: Sequence[str], concurrency: int, open_database: Callable[[], None] = lambda: None
) -> WorkerService:
    """Import the agents, and return a worker for them. `open_database` is called if they need a stored listing."""
    if not 1 <= concurrency <= 10_000:
        raise Invalid("--concurrency must be from 1 to 10,000.")
    user_code.guard_threads()
    files = AgentFiles(sources, open_database)
    return build_worker(files.load(), concurrency, files)


def build_worker(catalog: Catalog, concurrency: int, files: AgentFiles | None = None) -> WorkerService:
    """Put a worker together from the engine and what it needs of the other apps: the gate, traces and edit previews."""
    worker = LocalWorker(catalog, BACKENDS, concurrency, traceparent=traces.traceparent)
    routines = [Routine("drafts", partial(drafts.answer_due, worker), SWEEP_SECONDS)]
    if files and files.applications:
        routines.append(Routine("listings", partial(files.follow, worker), FOLLOW_SECONDS))
    return WorkerService(worker, routines)


def serves(worker: WorkerService) -> str:
    """Say which agents a worker has. With none, it still keeps the deadlines of outside agents."""
    if names := ", ".join(worker.worker.catalog.agents):
        return f"with the agents: {names}"
    return "for outside agents only. To run agents here, name their files or set SAYSO_AGENTS."


def how_to_get_in() -> str:
    """Return how to add the first admin, or nothing if there is one."""
    if User.objects.filter(is_active=True, roles__icontains=Role.ADMIN).exists():
        return ""
    where = (
        "in this folder" if settings.SAYSO_EMBEDDED and not environment.text("SAYSO_DATA") else "with these settings"
    )
    return f"\nThere is no admin yet. In another terminal, {where}: sayso user add NAME --role admin"


def serve(
    web: WebServer | None,
    worker: WorkerService | None,
    on_ready: Callable[[], None],
    stop: threading.Event | None = None,
) -> None:
    """Run the web server, the worker and the background jobs, and then end the process.

    `stop`, or the first SIGTERM or Ctrl-C, drains the worker. A second signal ends the process at once.
    """
    stopping, hurry, asked = stop or threading.Event(), threading.Event(), []

    def on_signal(number: int, frame: object) -> None:
        asked.append(number)
        (hurry if len(asked) > 1 else stopping).set()

    logs.capture_uncaught()
    traces.start()
    signal.signal(signal.SIGTERM, on_signal)
    signal.signal(signal.SIGINT, on_signal)
    for part in (worker, web):
        if part:
            part.start(on_exit=stopping.set)
    background.start(
        web.url if web else settings.SAYSO_PUBLIC_URL, worker.worker if worker else None, serves_pages=bool(web)
    )
    leave_slack = _listen_to_slack() if web and settings.SAYSO_SLACK_APP_TOKEN else None
    gc.freeze()  # Or each full collection would walk every loaded module, and stall a request for it.
    on_ready()
    share_connection()
    while not stopping.wait(0.5):  # A signal that lands on another thread does not end an unbounded wait.
        pass
    if worker:
        worker.worker.draining = True
        if worker.worker.is_busy:
            print("Finishing the calls under way." + " Signal again to stop at once." * bool(asked), file=sys.stderr)
    if leave_slack:
        leave_slack()
    if web:
        web.stop()
    if worker:
        with suppress(*DATABASE_AWAY):
            worker.drain(hurry)
    traces.stop(observers.digesters())
    sys.stdout.flush()
    # A normal exit would wait for Celery's pool, and so for any workflow that hangs. All that matters is committed.
    os._exit(0 if asked else 1)


def _listen_to_slack() -> Callable[[], None]:
    """Start Socket Mode in the background, and return the function that ends it."""
    from approvals.slack.socket_mode import Listener

    listener = Listener()
    listener.start()
    return listener.stop
