"""Snapshots: what a workspace held at one moment, stored among its conversation's blobs.

Each file's content is a blob. A snapshot is one more, which lists what differs from an earlier snapshot, and its id is
that blob's hash. A new list absorbs the ones beneath it until the next is more than twice as long. So a snapshot is
read from at most about twenty blobs however many steps led to it, and an entry is rewritten only that often.
"""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, cast

from runs.journal.blobs import Blobs
from runs.journal.values import Checkpoint
from sayso import workspaces as limits

BATCH_BYTES = 4 * 2**20
BATCH_FILES = 500
"""Contents are read and stored a batch at a time, so that neither memory nor a transaction grows with a workspace."""


class WorkspaceError(Exception):
    """A workspace cannot be saved, restored or merged. The message gives the cause, for the agent and for people."""


class Node(NamedTuple):
    """A file, a folder or a symbolic link."""

    kind: Literal["file", "folder", "link"]
    mode: int = 0
    size: int = 0
    content: str = ""
    """The SHA-256 of a file, or the target of a link."""


Tree = Mapping[str, Node]
"""Everything in a workspace by its relative path. Bytes of a name that are not UTF-8 are surrogate escapes."""
Delta = dict[str, Node | None]
"""The paths at which one tree differs from another, with None for what was removed."""


class Layer(NamedTuple):
    id: str
    delta: Delta


@dataclass(frozen=True)
class Snapshot:
    """A tree, as the stored deltas that add up to it. With none, it is the empty tree and is not stored."""

    layers: tuple[Layer, ...] = ()

    @property
    def id(self) -> str:
        return self.layers[-1].id if self.layers else ""

    @cached_property
    def tree(self) -> Tree:
        merged: Delta = {}
        for layer in self.layers:
            merged |= layer.delta
        for path in {path for layer in self.layers[1:] for path in layer.delta if not merged[path]}:
            del merged[path]
        return cast(Tree, merged)  # The lowest layer removes nothing.


class Snapshots:
    """Reads and stores the snapshots of one conversation. It remembers the deltas that it has seen."""

    def __init__(self, conversation: str, key: bytes | None = None) -> None:
        self.blobs = Blobs(conversation, key)
        self._known: dict[str, tuple[Layer, ...]] = {"": ()}

    def get(self, id: str) -> Snapshot:
        """Return a stored snapshot. Raises `Tampered` if any part of it is gone or was altered."""
        if id not in self._known:
            stored = json.loads(self.blobs.get(id))
            delta = {path: Node(*node) if node else None for path, node in stored["delta"].items()}
            self._known[id] = (*self.get(stored["base"]).layers, Layer(id, delta))
        return Snapshot(self._known[id])

    def put(self, base: Snapshot, tree: Tree) -> Snapshot:
        """Store a tree as what differs from `base`, and return its snapshot. Its contents must be stored already."""
        if not (delta := difference(base.tree, tree)):
            return base
        below = list(base.layers)
        while below and len(below[-1].delta) <= 2 * len(delta):
            delta = below.pop().delta | delta
        if not below:
            delta = dict(tree)
        stored = {"base": below[-1].id if below else "", "delta": delta}
        id = self.blobs.put(json.dumps(stored, sort_keys=True, separators=(",", ":")).encode())
        return Snapshot((*below, Layer(id, delta)))

    def contents(self, nodes: Iterable[Node]) -> Iterator[dict[str, bytes]]:
        """Yield the distinct contents of these files by their hashes, a batch at a time."""
        batch: list[str] = []
        weight = 0
        for sha256, size in {node.content: node.size for node in nodes if node.kind == "file"}.items():
            batch.append(sha256)
            if (weight := weight + size) >= BATCH_BYTES or len(batch) >= BATCH_FILES:
                yield self.blobs.get_all(batch)
                batch, weight = [], 0
        if batch:
            yield self.blobs.get_all(batch)

    def parts_of(self, checkpoints: Iterable[Checkpoint]) -> tuple[set[str], set[Node]]:
        """Return the ids of all the deltas that these checkpoints rest on, and the files that those name."""
        ids = {id for each in checkpoints for id in (each["origin"], each["before"], each["after"])}
        deltas = dict(layer for id in ids for layer in self.get(id).layers)
        files = {node for delta in deltas.values() for node in delta.values() if node and node.kind == "file"}
        return set(deltas), files


def difference(before: Tree, after: Tree) -> Delta:
    delta: Delta = {path: node for path, node in after.items() if before.get(path) != node}
    if len(before) + sum(path not in before for path in delta) == len(after):  # Nothing was removed.
        return delta
    return delta | dict.fromkeys(before.keys() - after.keys())


def checkpoint(origin: str, before: Snapshot, after: Snapshot) -> Checkpoint:
    """Return what an event records of a change from one snapshot to another."""
    delta = {} if before.id == after.id else difference(before.tree, after.tree)
    added, removed = sum(path not in before.tree for path in delta), sum(node is None for node in delta.values())
    changed = len(delta) - added - removed
    return Checkpoint(origin=origin, before=before.id, after=after.id, added=added, changed=changed, removed=removed)


def rebased(onto: Tree, before: Tree, after: Tree, *, overwrite: bool = False) -> tuple[Tree, list[str]]:
    """Make in `onto` the changes that lead from `before` to `after`. Return that tree, and the paths that conflict.

    A path conflicts if `onto` has changed it in another way. It is then left as it is, unless `overwrite` is set.
    """
    tree, conflicts = dict(onto), []
    for path, node in difference(before, after).items():
        if onto.get(path) not in (before.get(path), node):
            conflicts.append(path)
            if not overwrite:
                continue
        if node:
            tree[path] = node
        else:
            tree.pop(path, None)
    for path in sorted(tree):  # One side may have removed or replaced a folder that the other has added to.
        parts = path.split("/")
        if len(parts) == 1 or ((parent := tree.get(path.rpartition("/")[0])) and parent.kind == "folder"):
            continue
        conflicts.append(path)
        above = ("/".join(parts[:end]) for end in range(1, len(parts)))
        if any(tree.setdefault(each, Node("folder", 0o755)).kind != "folder" for each in above):
            del tree[path]
    return tree, sorted(conflicts)


def check_size(entries: int, total: int, path: str = "") -> None:
    """Raise `WorkspaceError` if so many entries or bytes are past a limit. `path` is the last one that was counted."""
    if entries > limits.MAX_ENTRIES or total > limits.MAX_TOTAL_BYTES:
        is_many = entries > limits.MAX_ENTRIES
        most = f"{limits.MAX_ENTRIES:,} files and folders" if is_many else f"{limits.MAX_TOTAL_BYTES >> 20} MB"
        where = f" It had come to that at {quoted(path)}." if path else ""
        raise WorkspaceError(f"A workspace may hold at most {most}.{where}")


def shown(path: str) -> str:
    r"""Return a path or a link's target as text, with each byte that is not UTF-8 spelled like `\xff`."""
    return os.fsencode(path).decode(errors="backslashreplace")


def quoted(path: str) -> str:
    """Return a path as an error message names it."""
    return f"“{shown(path)}”"
