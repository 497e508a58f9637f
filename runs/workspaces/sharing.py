"""How files pass between runs: to a later turn, to a child and back, to a fork, and back in time on a resume."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from runs.conversations import latest_first
from runs.history import History
from runs.journal import Entry, Journal, Type
from runs.journal.values import Checkpoint
from runs.models import Run
from runs.workspaces.snapshots import Snapshot, Snapshots, WorkspaceError, check_size, checkpoint, quoted, rebased

_EVENTS_AT_ONCE = 50


def inherited(run: Run) -> tuple[Run, Checkpoint] | None:
    """Return the nearest of a run's ancestors and earlier turns that has a workspace, with its latest checkpoint."""
    while run.parent_id:
        run = (journal := Journal.of(run.parent_id)).run
        if found := _latest(journal):
            return run, found
    return next(((turn, found) for turn in latest_first(run) if (found := _latest(Journal(turn)))), None)


def _latest(journal: Journal) -> Checkpoint | None:
    """Return a run's last checkpoint. It reads from the end, since each child of a large `map` asks for it."""
    for last in range(journal.run.head_seq, 0, -_EVENTS_AT_ONCE):
        for record in reversed(journal.between(max(last - _EVENTS_AT_ONCE, 0), last)):
            found: Checkpoint | None = record.data.get("workspace")
            if found:
                return found
    return None


def handed_back(parent: Journal, child: Run, history: History) -> Checkpoint | None:
    """Merge what a completed child changed into its locked parent's files, and return the parent's next checkpoint.

    Raises `WorkspaceError` if another child has changed the same path meanwhile. A parent that has already gone on
    without this child gets nothing.
    """
    if not (theirs := history.workspace):
        return None
    told = parent.run.events.filter(step=child.parent_step).order_by("-seq").values_list("type", flat=True)
    if told.first() != Type.CHILD_STARTED:
        return None
    store, ours = Snapshots(child.conversation), _latest(parent)
    start, end = store.get(history.checkpoints[0].checkpoint["before"]), store.get(theirs["after"])
    onto, origin = (store.get(ours["after"]), ours["origin"]) if ours else (start, theirs["origin"])
    if onto.id == start.id:
        return checkpoint(origin, onto, end)
    tree, conflicts = rebased(onto.tree, start.tree, end.tree)
    if conflicts:
        more = f" and {len(conflicts) - 1:,} more" if conflicts[1:] else ""
        raise WorkspaceError(f"Another child run changed {quoted(conflicts[0])}{more} while this one was at work.")
    check_size(len(tree), sum(node.size for node in tree.values()))
    return checkpoint(origin, onto, store.put(onto, tree))


def rewound(run: Run, history: History, steps: Sequence[int]) -> Checkpoint:
    """Return the checkpoint that takes back what these steps changed, apart from what others have changed since."""
    assert history.workspace
    store = Snapshots(run.conversation)
    tree = (now := store.get(history.workspace["after"])).tree
    for each in reversed(history.checkpoints):
        if each.step in steps:
            tree, _ = rebased(tree, store.get(each.checkpoint["after"]).tree, store.get(each.checkpoint["before"]).tree)
    with store.blobs.storing():
        return checkpoint(history.workspace["origin"], now, store.put(now, tree))


def pass_to_fork(original: Run, fork: Run, key: bytes, copies: Sequence[Entry]) -> list[Entry]:
    """Give a fork every file that its copied events name, and return those events as it is to store them.

    Call it before the fork is created with `key`, and in no transaction. Each batch of files then commits by itself,
    so that SQLite's one write lock is never held for long enough to cost a worker its leases.

    The calls of a batch or a `map` end in any order, so a copied step may have built on one that is not copied. Its
    change is then made again, on the files that the fork has.
    """
    if not (named := [found for each in copies if (found := each.data.get("workspace"))]):
        return list(copies)
    source, store = Snapshots(original.conversation), Snapshots(fork.conversation, key)
    deltas, files = source.parts_of(named)
    for batch in source.contents(files):
        store.blobs.put_all(batch)
    for id in deltas:
        store.blobs.put(source.blobs.get(id))
    stored: list[Entry] = []
    now: Snapshot = store.get(named[0]["before"])
    for each in copies:
        if (was := each.data.get("workspace")) and was["before"] == now.id:
            now = store.get(was["after"])
        elif was:
            tree, _ = rebased(now.tree, store.get(was["before"]).tree, store.get(was["after"]).tree, overwrite=True)
            before, now = now, store.put(now, tree)
            data: Any = {**each.data, "workspace": checkpoint(was["origin"], before, now)}
            each = replace(each, data=data)
        stored.append(each)
    return stored
