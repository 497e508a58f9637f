"""Wraps every stored key anew with the current one. Each batch commits by itself, so it can be stopped at any time."""

import os
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from django.db import transaction
from django.db.models import BinaryField, QuerySet
from django.db.models.functions import Substr
from django.db.models.lookups import Exact

from console import environment
from people import keys
from people.admin_chain import admin_change
from people.models import Installation
from people.roles import Actor, Role
from runs import faults, signals
from runs.journal.walking import RUNS_AT_ONCE, pages
from runs.models import Run, Signal
from sayso.exceptions import Misconfigured, Refusal

_KEY_ID = Substr("wrapped_key", 1, keys.ID_LENGTH, output_field=BinaryField())


@dataclass
class Rotation:
    runs: int = 0
    problems: list[str] = field(default_factory=list)
    """Why some runs' keys could not be opened. They are left as they are."""


def usage() -> dict[bytes, int]:
    """Count the runs and signals that each key wraps, by the key's id. The installation's own secrets count as one."""
    counts = Counter(map(bytes, Run.objects.filter(erased_at=None).values_list(_KEY_ID, flat=True).iterator()))
    counts.update(map(bytes, Signal.objects.exclude(digest="").values_list(_KEY_ID, flat=True).iterator()))
    own = bytes(Installation.objects.get().wrapped_secrets)[: keys.ID_LENGTH]
    return counts + Counter([own])


def left_behind() -> QuerySet[Run]:
    """Return the runs whose key is not yet wrapped with the current key."""
    return Run.objects.filter(erased_at=None).exclude(Exact(_KEY_ID, keys.ids()[0]))


def signals_left_behind() -> QuerySet[Signal]:
    return Signal.objects.exclude(digest="").exclude(Exact(_KEY_ID, keys.ids()[0]))


def rotate(actor: Actor, advance: Callable[[int], None] = lambda count: None) -> Rotation:
    """Wrap the installation's secrets and the key of every run and signal with the current key."""
    actor.require(Role.ADMIN, "rotate keys")
    done, current = Rotation(), keys.ids()[0]
    # First, so that from here on no process starts without the new key.
    with admin_change(actor) as record:
        secrets = bytes(Installation.objects.get().wrapped_secrets)
        if not secrets.startswith(current):
            Installation.objects.update(wrapped_secrets=keys.rewrap(secrets, keys.INSTALLATION))
            record("keys.changed", f"key {current.hex()}", before=secrets[: keys.ID_LENGTH].hex())
    for page in pages(left_behind().only("id")):
        faults.point("before:rewrap")
        waiting = {run.id for run in page}
        waiting -= _rewrap(waiting, done, skip_locked=True)
        for run_id in waiting:  # It waits for a lock only while it holds none, and so cannot deadlock.
            _rewrap({run_id}, done, skip_locked=False)
        advance(len(page))
    _rewrap_signals(done)
    if done.runs:
        with admin_change(actor) as record:
            record("keys.rotated", f"key {current.hex()}", runs=done.runs, failed=len(done.problems))
    return done


def begin_in(file: Path) -> None:
    """Put a new key first in an embedded installation's file, unless a rotation that was stopped has done so."""
    with transaction.atomic():  # SQLite's one write lock, which is also held wherever a key is wrapped.
        if len(kept := keys.configured()) == 1:
            _replace(file, ",".join([environment.new_key(), *kept]) + "\n")


def finish_in(file: Path) -> Path | None:
    """Move the old keys out of that file if nothing needs them, and say where to: earlier backups still do."""
    with transaction.atomic():
        current, *old = keys.configured()
        if not old or usage().keys() & set(keys.ids()[1:]):
            return None
        retired = file.with_name("retired.key")
        earlier = retired.read_text().split() if retired.exists() else []
        _replace(retired, "".join(f"{key}\n" for key in dict.fromkeys(earlier + old)))
        _replace(file, f"{current}\n")
    return retired


def _rewrap(run_ids: set[str], done: Rotation, *, skip_locked: bool) -> set[str]:
    """Wrap these runs' keys anew, and return the ids of those that it locked.

    Without the lock, it could bring back a key that was just destroyed.
    """
    runs = left_behind().filter(id__in=run_ids).select_for_update(no_key=True, skip_locked=skip_locked)
    with transaction.atomic():
        wrapped = dict(runs.values_list("id", "wrapped_key"))
        for run_id, key in wrapped.items():
            try:
                Run.objects.filter(id=run_id).update(wrapped_key=keys.rewrap(bytes(key), f"run {run_id}"))
                done.runs += 1
            except Refusal as error:
                done.problems.append(str(error))
    return set(wrapped)


def _rewrap_signals(done: Rotation) -> None:
    """Wrap the signals' keys anew. Each update names the old key, so that it cannot bring back one that is erased."""
    rest, last = signals_left_behind().order_by("number").values_list("number", "id", "wrapped_key"), 0
    while page := list(rest.filter(number__gt=last)[:RUNS_AT_ONCE]):
        with transaction.atomic():
            for number, signal_id, key in page:
                try:
                    rewrapped = keys.rewrap(bytes(key), signals.key_place(signal_id))
                    Signal.objects.filter(number=number, wrapped_key=bytes(key)).update(wrapped_key=rewrapped)
                except Refusal as error:
                    done.problems.append(str(error))
        last = page[-1][0]


def _replace(file: Path, text: str) -> None:
    """Replace a file atomically, and sync it to disk before anything relies on it."""
    try:
        with tempfile.NamedTemporaryFile("w", dir=file.resolve().parent, delete=False) as draft:
            draft.write(text)
            draft.flush()
            if file.exists() and os.geteuid() == 0:  # The server must still be able to read it after a `sudo`.
                os.fchown(draft.fileno(), file.stat().st_uid, file.stat().st_gid)
            os.fsync(draft.fileno())
        Path(draft.name).replace(file.resolve())
        folder = os.open(file.resolve().parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise Misconfigured(f"{file} cannot be written: {error.strerror}.") from None
