"""The state of this process's worker: its agents, its leases, and the heartbeat that renews them."""

import os
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.db import transaction

from people.sql import Statement
from runs import clock
from runs.engine import rollout
from runs.engine.catalog import Catalog
from runs.engine.lease import Lease
from runs.engine.rollout import Rollout
from runs.gate import Backends
from runs.history_cache import HistoryCache
from runs.lifelines import Lifeline
from runs.models import Run, Worker
from runs.workspaces.cache import FolderCache
from sayso import Tool, codec
from sayso.agents import by_name
from sayso.exceptions import DefinitionError
from sayso.tools import BuiltIn

_CANCELLED = Statement("SELECT id, fence, state, reason FROM runs_run WHERE id IN :ids AND state || '' = 'cancelled'")
"""The concatenation keeps it from going through every cancelled run by their index."""

Traceparent = Callable[[Run, int, int], str]
"""Returns the trace context that an attempt passes on, given its run, its step's number and its own."""


def callers_traceparent(run: Run, step: int, attempt: int) -> str:
    """Return the trace context that the run was started with, which is all there is unless spans are exported."""
    return run.traceparent


class LocalWorker:
    """What the engine knows of the worker that it runs in. It has no threads: `runs.worker` starts those.

    `backends` are the gate and the notifier that its runs use. A worker that `is_alone` ignores all others.
    """

    def __init__(
        self,
        catalog: Catalog,
        backends: Backends,
        concurrency: int = 1,
        *,
        traceparent: Traceparent = callers_traceparent,
        is_alone: bool = False,
    ) -> None:
        self.catalog, self.backends, self.concurrency = catalog, backends, concurrency
        self.traceparent = traceparent
        self.name = f"{socket.gethostname()[:100]}:{os.getpid()}:{secrets.token_hex(3)}"
        self.rollout = Rollout(self.name, catalog, is_alone=is_alone)
        self._adopted: dict[str, Tool] = {}
        self.leases: dict[str, Lease] = {}
        self.histories = HistoryCache()
        self.folders = FolderCache()
        self.lifeline: Lifeline | None = None
        """What shows others that its process lives. One that is not run as a service has none."""
        self.problem = ""
        """Why its tools may not be what its applications have now, for the heartbeat to store."""
        self.overlaps_reads = not is_alone
        """Whether reads run side by side. A sandbox's do not, so that it plays a case the same way every time."""
        self.draining = False
        """Once set, each run is handed back at its next step and none is claimed."""
        self.is_behind = False
        """Whether the latest sweep found runs of its agents that were due."""
        self.quarantine = threading.Lock()
        """Held while it tries a run that is suspected of killing workers, so that it tries one at a time."""
        self._tasks: set[object] = set()

    @property
    def is_full(self) -> bool:
        return len(self.leases) >= self.concurrency > 1

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Mark work that a drain waits for: driving a run, from before its claim, or reporting a late result."""
        self._tasks.add(task := object())
        try:
            yield
        finally:
            self._tasks.discard(task)

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        """Have the heartbeat renew a lease until the block ends."""
        self.leases[lease.run.id] = lease
        try:
            yield
        finally:
            if self.leases.get(lease.run.id) is lease:
                self.leases.pop(lease.run.id, None)
                self.folders.release(lease.run)

    def publish(self) -> None:
        """Tell the database of this worker, and of its agents unless a newer version of them is up."""
        with transaction.atomic():  # As one, so that no older worker finds the new version without its worker.
            rollout.lock()
            self.rollout.join()
            self.rollout.refresh()
            self.beat()

    def switch_to(self, catalog: Catalog) -> bool:
        """Take on new versions of the same agents, as if by a restart. Return False if it has to wait."""
        if (successor := self.rollout.hand_over(catalog)) is None:
            return False
        self.catalog, self.rollout, self._adopted = catalog, successor, {}
        return True

    def follow_rollout(self) -> None:
        """Find out which version of each of its agents is in force now."""
        self.rollout.refresh(leaving=self.draining)

    def adopt(self, agent: str, tool: Tool) -> None:
        """Publish a tool that no search of the workflow's code had found, so that it can be held and counted."""
        if not isinstance(tool, BuiltIn) and tool.name not in self.catalog.tools and tool.name not in self._adopted:
            rollout.add_tool(agent, tool)
            self._adopted[tool.name] = tool  # Not into the catalog: its hooks may close over one run's values.

    def check_name(self, agent: str, tool: Tool) -> None:
        """Raise if another tool has this one's name. One that each run builds anew is known by its place."""
        first = self.catalog.tools.get(tool.name) or self._adopted.get(tool.name)
        if first and first.place != tool.place and not isinstance(tool, BuiltIn):
            by_name(f"Workflow {agent!r}", [first, tool])
        if tool.undone_by and tool.undone_by.name not in self.catalog.tools:
            raise DefinitionError(
                f"The tool {tool.name!r} has an undo, which no worker could find later, since the tool is made while "
                "the workflow runs. Define it, with its undo, at the top of a module."
            )

    def beat(self) -> None:
        """Say that this worker lives, renew its leases, and learn which of its runs were cancelled or taken."""
        until = clock.after(settings.SAYSO_LEASE_SECONDS)
        leases = self.leases.copy()
        with transaction.atomic():
            said: dict[str, object] = {"alive_until": until, "versions": self.rollout.report(leaving=self.draining)}
            said["problem"] = codec.plain(self.problem[:2000])
            if self.lifeline:
                said |= {"lifeline": self.lifeline.key, "lifeline_place": self.lifeline.place, "gone_at": None}
            if not Worker.objects.filter(name=self.name).update(**said):
                Worker.objects.create(name=self.name, agents=sorted(self.catalog.agents), **said)
            if not leases:
                return
            # A row that someone has locked waits for the next beat, so that it cannot hold up the others.
            rows = Run.objects.select_for_update(skip_locked=True, no_key=True).filter(id__in=leases)
            kept = []
            for run_id, fence, state, reason, leased in rows.values_list("id", "fence", "state", "reason", "leased"):
                lease = leases[run_id]
                lease.notice(fence, state, reason)
                kept += [lease] if leased and fence == lease.fence else []
            Run.objects.filter(id__in=[lease.run.id for lease in kept]).update(due_at=until)
        for lease in kept:
            lease.until = until

    def notice_cancellations(self) -> None:
        """Learn which of its runs were cancelled, sooner than the next beat would. This only reads."""
        if leases := self.leases.copy():
            for run_id, fence, state, reason in _CANCELLED.rows(ids=list(leases)):
                leases[run_id].notice(fence, state, reason)

    def sign_off(self) -> None:
        """Take this worker off the list of workers."""
        Worker.objects.filter(name=self.name).delete()


def forget_lost() -> None:
    """Delete the rows of workers that died more than a day ago."""
    Worker.objects.filter(alive_until__lt=clock.now() - timedelta(days=1)).delete()
