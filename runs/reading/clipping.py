"""Reads events for a page that shows only the start of each large value, without ever holding them all whole."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models.functions import Length

from runs.hiding.masking import Mask
from runs.journal import Journal, Record, Type
from runs.models import Event, Run
from sayso import codec, memory, questions

KEPT_CHARACTERS = 20_000
"""More than a page shows of one value, so that it still links to the rest."""
ITEM_CHARACTERS = 20
"""What each item of a list or an object counts for, besides its own text."""
_BATCH_BYTES = 2**20
_VALUES = ("args", "asked", "content", "edit", "error", "input", "output", "result", "text", "traceback")
_LISTS = ("messages", "parts", "writes")


class Shortened(str):
    """The start of a longer text."""


def read_clipped(run: Run, mask: Mask, whole_step: int | None = None, **where: Any) -> list[Record]:
    """Return the matching events, masked. In all but one step's, a large value is replaced by its start."""
    journal, found = Journal(run), []
    sizes_by_seq = Event.objects.filter(run=run, **where).order_by("seq").values_list("seq", Length("payload"))
    for batch in _batches(list(sizes_by_seq)):
        for record in map(mask.record, journal.select(seq__in=list(batch))):
            is_kept = batch[record.seq] <= KEPT_CHARACTERS or (whole_step and record.step == whole_step)
            found.append(record if is_kept else clipped(record))
    return found


def clipped(record: Record) -> Record:
    """Return an event with each large value replaced by its start."""
    # A plan, a note, a request and a question are read for their shape, so they stay whole.
    if record.tool in (memory.PLAN, memory.NOTE, questions.NAME) or record.type is Type.CREATED:
        return record
    return replace(record, data=_clipped(record.data))


def shorten(value: Any, room: int) -> tuple[Any, int]:
    """Return about the first `room` characters of a value, in its own shape, and the room left: negative if cut."""
    if isinstance(value, dict | list | tuple):
        kept: dict[Any, Any] = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if room <= 0:
                room = -1
                break
            if isinstance(value, dict):
                name = codec.as_text(key)
                key, room = key if len(name) <= room else f"{name[:room]}…", room - len(name)
            kept[key], room = shorten(item, room - ITEM_CHARACTERS)
        return kept if isinstance(value, dict) else list(kept.values()), room
    words = codec.as_text(value)
    return value if len(words) <= max(room, 8) else Shortened(f"{words[: max(room, 0)]}…"), room - len(words)


def _batches(sizes_by_seq: list[tuple[int, int]]) -> Iterator[dict[int, int]]:
    batch, total = dict[int, int](), 0
    for seq, size in sizes_by_seq:
        batch[seq], total = size, total + size
        if total >= _BATCH_BYTES:
            yield batch
            batch, total = {}, 0
    if batch:
        yield batch


def _clipped(data: dict[str, Any]) -> dict[str, Any]:
    shortened = {key: shorten(data[key], KEPT_CHARACTERS) for key in _VALUES if key in data}
    starts = {key: start for key, (start, room) in shortened.items() if room < 0}
    lists = {key: [_clipped(item) for item in data[key]] for key in _LISTS if isinstance(data.get(key), list)}
    return data | starts | lists
