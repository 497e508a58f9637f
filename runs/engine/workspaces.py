"""Gives a run its workspace when it is claimed, and lends the folder to each call of a tool or a hook."""

import contextvars
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import NamedTuple

from django.conf import settings
from django.db import connection

from runs.database import DATABASE_AWAY, outage_of
from runs.engine.lease import Lease
from runs.engine.replay import has_acted
from runs.history import History
from runs.journal import Change, Entry, Type
from runs.journal.values import Checkpoint
from runs.models import Run
from runs.states import Flag
from runs.workspaces import sharing
from runs.workspaces.cache import FolderCache, all_directories
from runs.workspaces.folders import import_source
from runs.workspaces.reading import changes_since
from runs.workspaces.snapshots import WorkspaceError, checkpoint
from sayso import ToolCall, Workspace
from sayso.agents import Runnable
from sayso.calls import Changes
from sayso.exceptions import NotFound

log = logging.getLogger(__name__)
_OUTAGE_SECONDS = 0.5


def set_up(lease: Lease) -> None:
    """Record the files that a claimed run starts from, or take back those of the steps that a resume has set aside.

    Raises `WorkspaceError` if they are to come from a `source` that cannot be copied.
    """
    lease.require_running()
    history, workspace = lease.history, lease.agent.workspace
    if history.workspace is None:
        # An operator's undo would get a new copy of the source, not the files that it is about.
        if workspace and not lease.run.is_operators_undo:
            lease.commit(_first_files(lease.run, workspace))
        return
    if not (superseded := history.superseded.keys() - history.rewound):
        return
    # A write or a child is never repeated, so what it did to the files stays.
    set_aside = {each.step for each in history.checkpoints} & superseded
    if steps := sorted(number for number in set_aside if not has_acted(history.steps[number - 1])):
        rewound = sharing.rewound(lease.run, history, steps)
        lease.commit(Entry(Type.WORKSPACE_SET, {"workspace": rewound, "rewound": steps}))


def _first_files(run: Run, workspace: Workspace) -> Change:
    """Return the events that give a run its conversation's files, or else a copy of its workspace's source."""
    if found := sharing.inherited(run):
        giver, latest = found
        same: Checkpoint = {**latest, "before": latest["after"], "added": 0, "changed": 0, "removed": 0}
        change = Change.of(Entry(Type.WORKSPACE_SET, {"workspace": same}))
        if Flag.TAINTED in giver.flag_list and Flag.TAINTED not in run.flag_list:  # A sibling may have written it.
            change += Entry(Type.INHERITED, {"run": giver.id, "flags": [Flag.TAINTED]})
        return change
    try:  # A project's folder may hold Sayso's keys and database, or other conversations' files.
        first = import_source(run.conversation, workspace, without=[settings.SAYSO_DATA, *all_directories()])
    except WorkspaceError as error:
        raise WorkspaceError(f"Its workspace cannot be copied from {workspace.source}. {error}") from None
    return Change.of(Entry(Type.WORKSPACE_SET, {"workspace": checkpoint(first.id, first, first)}))


class Lender(NamedTuple):
    """All that it takes to get the folder of a run as it stands."""

    cache: FolderCache
    run: Run
    history: History
    workspace: Workspace

    @classmethod
    def of(cls, cache: FolderCache, agent: Runnable, run: Run, history: History) -> "Lender | None":
        """Return the lender for a run, or None if it has no workspace."""
        return cls(cache, run, history, agent.workspace) if agent.workspace and history.workspace else None

    def prepare(self) -> None:
        """Restore the folder now, so that no time passes between a write's intent and its start."""
        with suppress(WorkspaceError):  # The attempt will meet it again, and record it.
            self.cache.give_back(self.run.id, Loan(self).folder)


class Loan:
    """A run's folder while one attempt or one hook has it. Raises `WorkspaceError` if it cannot be restored.

    Reads that run side by side share one loan. Nothing is saved from that, since a change could be any one's.
    """

    def __init__(self, lender: Lender, *, is_shared: bool = False) -> None:
        latest = lender.history.workspace
        assert latest
        self._cache, self._run_id, self._origin = lender.cache, lender.run.id, latest["origin"]
        try:
            self.folder = lender.cache.borrow(lender.run, latest["after"], lender.workspace)
        except WorkspaceError as error:
            raise WorkspaceError(f"The workspace cannot be restored on this worker. {error}") from None
        self._before = self.folder.snapshot
        self.is_shared, self._was_touched = is_shared, False
        self.is_spoilt = False
        """Code that Sayso gave up on may still write to the folder, so no later call may have it."""

    def given_to(self, call: ToolCall) -> ToolCall:
        """Return a call that has this folder as its workspace."""
        self.folder.is_clean = False
        return call.with_workspace(self.folder.path, self._changes)

    def save(self) -> Checkpoint:
        """Store what has changed, however long the database is away, and return its checkpoint."""
        while True:
            try:
                return checkpoint(self._origin, self._before, self.folder.save())
            except DATABASE_AWAY as error:
                log.warning("%s Run %s waits to save its workspace.", outage_of(error), self._run_id)
                connection.close()
                time.sleep(_OUTAGE_SECONDS)
            except NotFound as error:
                raise WorkspaceError(str(error)) from None

    def is_untouched(self) -> bool:
        """Check whether the folder still holds what it was lent with."""
        with suppress(WorkspaceError):
            self.folder.is_clean = self.folder.scan().tree == self._before.tree
        return self.folder.is_clean

    def has_stayed_untouched(self) -> bool:
        """Check whether it is untouched now, and was each time that this was asked."""
        self._was_touched = self._was_touched or not self.is_untouched()
        self.is_spoilt |= self._was_touched
        return not self._was_touched

    def end(self) -> None:
        """Give the folder back. Whatever was not saved is rolled back before its next use."""
        if self.is_spoilt:
            self._cache.discard(self.folder)
        else:
            self._cache.give_back(self._run_id, self.folder)

    def _changes(self) -> Changes:
        """Answer `call.changes()` from a thread of its own, since users' code is denied the database."""

        def read() -> Changes:
            with closing(connection):
                return changes_since(self._origin, self.folder)

        try:
            with ThreadPoolExecutor(1, "sayso-changes") as thread:
                return thread.submit(contextvars.Context().run, read).result()
        except WorkspaceError as error:
            raise RuntimeError(f"The workspace's changes cannot be listed. {error}") from None
