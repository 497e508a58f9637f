"""This process as a worker: what it tells the database about itself, and the heartbeat that keeps its leases."""

import json
import os
import secrets
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta

from django.conf import settings
from django.db import transaction

from runs import clock
from runs.engine.catalog import Catalog, text_of
from runs.engine.lease import Lease
from runs.models import AgentVersion, PublishedAgent, PublishedTool, Run, Worker
from runs.states import State
from sayso import codec
from sayso.agents import Workflow


class LocalWorker:
    def __init__(self, catalog: Catalog, concurrency: int = 1) -> None:
        self.catalog, self.concurrency = catalog, concurrency
        self.name = f"{socket.gethostname()[:100]}:{os.getpid()}:{secrets.token_hex(3)}"
        self.leases: dict[str, Lease] = {}
        self.draining = False
        """Once set, each run is handed back at its next step and none is claimed."""
        self.is_behind = False
        """Whether the latest sweep found runs of its agents that were due."""
        self.quarantine = threading.Lock()
        self._tasks: set[object] = set()

    @property
    def is_full(self) -> bool:
        return len(self.leases) >= self.concurrency > 1

    @property
    def is_busy(self) -> bool:
        return bool(self._tasks)

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Marks work that a drain waits for: a turn at a run from before its claim, or the report of a late result."""
        self._tasks.add(task := object())
        try:
            yield
        finally:
            self._tasks.discard(task)

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        self.leases[lease.run.id] = lease
        try:
            yield
        finally:
            if self.leases.get(lease.run.id) is lease:
                self.leases.pop(lease.run.id, None)

    def publish(self) -> None:
        """Only workers import agent code. Everyone else learns names, schemas and versions from these rows."""
        with transaction.atomic():
            for name, tool in sorted(self.catalog.tools.items()):
                traits = {"effect": tool.effect.value, "reversible": tool.reversible, "untrusted": tool.untrusted}
                shape = {"description": tool.description, "schema_json": json.dumps(tool.schema), "outside": False}
                shape["result_schema"] = tool.returns and tool.returns.schema
                if tool.effect == "read":
                    PublishedTool.objects.filter(name=name).exclude(effect="read").update(read_since=clock.now())
                PublishedTool.objects.update_or_create(name=name, defaults=traits | shape | {"secret": tool.secret})
            for name, agent in sorted(self.catalog.agents.items()):
                is_workflow = isinstance(agent, Workflow)
                models = self.catalog.models.get(name)
                described = {
                    "kind": "workflow" if is_workflow else "model",
                    "version": self.catalog.versions[name],
                    "description": agent.description,
                    "model": models[0].name if models else "",
                    "owner": agent.owner or "",
                    "tools": sorted(agent.tools),
                    "budget": asdict(agent.budget),
                    "input_schema": agent.input.schema if isinstance(agent, Workflow) and agent.input else None,
                }
                PublishedAgent.objects.update_or_create(name=name, defaults=described)
                made_of = {"text": codec.plain(text_of(agent)), "tools": sorted(agent.tools)}
                made_of["models_used"] = [model.name for model in models or []]
                AgentVersion.objects.get_or_create(agent=name, version=described["version"], defaults=made_of)
        self.beat()

    def beat(self) -> None:
        """Say that this worker lives, renew its leases, and learn which of its runs were cancelled or taken."""
        until = clock.after(settings.SAYSO_LEASE_SECONDS)
        leases = self.leases.copy()
        with transaction.atomic():
            if not Worker.objects.filter(name=self.name).update(alive_until=until):
                Worker.objects.create(name=self.name, agents=sorted(self.catalog.agents), alive_until=until)
            if not leases:
                return
            # A row that someone has locked waits for the next beat, so that it cannot hold up the others.
            rows = Run.objects.select_for_update(skip_locked=True, no_key=True).filter(id__in=leases)
            kept = []
            for run_id, fence, state, leased in rows.values_list("id", "fence", "state", "leased"):
                lease = leases[run_id]
                lease.interrupted = fence != lease.fence or state == State.CANCELLED
                kept += [lease] if leased and fence == lease.fence else []
            Run.objects.filter(id__in=[lease.run.id for lease in kept]).update(due_at=until)
        for lease in kept:
            lease.until = until

    def sign_off(self) -> None:
        Worker.objects.filter(name=self.name).delete()


def forget_lost() -> None:
    """A worker that died is listed for a day."""
    Worker.objects.filter(alive_until__lt=clock.now() - timedelta(days=1)).delete()
