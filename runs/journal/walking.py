"""Reads the stored events of many runs in constant memory, and in short queries so that no cursor stays open."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from django.db.models import QuerySet

from runs.journal.swap import EVENT_COLUMNS
from runs.models import Event, Run

RUNS_AT_ONCE = 500
EVENTS_AT_ONCE = 2000

Row = Sequence[Any]
"""An event's `EVENT_COLUMNS`."""


def pages(runs: QuerySet[Run]) -> Iterator[list[Run]]:
    """Oldest first."""
    last = ""
    while page := list(runs.filter(id__gt=last).order_by("id")[:RUNS_AT_ONCE]):
        yield page
        last = page[-1].id


def walk(runs: QuerySet[Run], without: Sequence[str] = ()) -> Iterator[list[tuple[Run, Iterable[Row]]]]:
    """Batches of runs, each run with its rows in order. `without` names types of event to leave out."""
    events = Event.objects.exclude(type__in=without)
    for page in pages(runs):
        for batch in _batches(page):
            if batch[0].head_seq > EVENTS_AT_ONCE:
                yield [(batch[0], in_parts(events.filter(run=batch[0])))]
                continue
            by_run: dict[str, list[Row]] = defaultdict(list)
            rows = events.filter(run_id__in=[run.id for run in batch]).order_by("run_id", "seq")
            for row in rows.values_list("run_id", *EVENT_COLUMNS):
                by_run[row[0]].append(row[1:])
            yield [(run, by_run[run.id]) for run in batch]


def _batches(runs: list[Run]) -> Iterator[list[Run]]:
    """A long run is a batch of its own."""
    batch: list[Run] = []
    size = 0
    for run in runs:
        if batch and size + max(run.head_seq, 1) > EVENTS_AT_ONCE:
            yield batch
            batch, size = [], 0
        batch.append(run)
        size += max(run.head_seq, 1)
    yield batch


def in_parts(events: QuerySet[Event]) -> Iterator[Row]:
    """Yield the rows of one run's events in order, with a query for each part."""
    rest = events
    while rows := list(rest.order_by("seq").values_list(*EVENT_COLUMNS)[:EVENTS_AT_ONCE]):
        yield from rows
        rest = events.filter(seq__gt=rows[-1][0])
