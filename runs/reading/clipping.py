"""Reads events for a page that shows only the start of each large value, without ever holding them all whole."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db.models.functions import Length

from runs.hiding.masking import Mask
from runs.journal import Journal, Record
from runs.models import Event, Run
from sayso import codec, memory, sizes

KEPT_CHARACTERS = 20_000
"""More than a page shows of one value, so that it still links to the rest."""
_BATCH_BYTES = 2**20
_VALUES = ("args", "asked", "content", "edit", "error", "input", "output", "result", "text", "traceback")
_LISTS = ("messages", "parts", "writes")


def read_clipped(run: Run, mask: Mask, whole_step: int | None = None, **where: Any) -> list[Record]:
    """Return the matching events, masked. In all but one step's, a large value is replaced by the start of its text."""
    journal, found = Journal(run), []
    sizes_by_seq = Event.objects.filter(run=run, **where).order_by("seq").values_list("seq", Length("payload"))
    for batch in _batches(list(sizes_by_seq)):
        for record in map(mask.record, journal.select(seq__in=list(batch))):
            # A plan or a note is folded into the history, which needs its shape.
            is_kept = record.tool in (memory.PLAN, memory.NOTE) or (whole_step and record.step == whole_step)
            is_small = batch[record.seq] <= KEPT_CHARACTERS
            found.append(record if is_kept or is_small else replace(record, data=_clipped(record.data)))
    return found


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
    large = [key for key in _VALUES if key in data and sizes.exceeds(data[key], 2 * KEPT_CHARACTERS)]
    starts = {key: f"{codec.as_text(data[key])[:KEPT_CHARACTERS]}…" for key in large}
    lists = {key: [_clipped(item) for item in data[key]] for key in _LISTS if isinstance(data.get(key), list)}
    return data | starts | lists
