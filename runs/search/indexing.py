"""Keeps the search index up with the journals, off the path of a step.

New events, runs that were stored before there was an index, and runs that an older release digests are all the same
to it: a run is due while its `indexed_seq` is behind. The index holds only what is shown, so a run is indexed afresh
when its conversation gains a secret or the redaction patterns change.

Events are read and hashed outside any transaction. The write takes no lock that it would have to wait for, and is
dropped if another process has indexed or erased the run meanwhile.
"""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice

from django.db import connection, transaction
from django.db.models import Count, F, Q, QuerySet, prefetch_related_objects

from people.keys import keyring
from runs import clock, faults
from runs.journal import Journal, Record, Type
from runs.models import Event, Run, SearchTerm
from runs.models.journal import ERASED_BUT_INDEXED, UNINDEXED
from runs.probes import Probe, exists
from runs.redaction import patterns
from runs.redaction.masking import Mask, masks
from runs.search import contents, words
from sayso.exceptions import Misconfigured, Tampered

log = logging.getLogger(__name__)
MAX_TERMS = 20_000
"""A run that has this many takes no more, except from its output."""
MAX_TERMS_WITH_RESULTS = 10_000
"""From this many on results are left out, so that they leave room for the rest."""
MAX_TERMS_OF_PART = 5000
MAX_TERMS_OF_APPROVAL = 1000
"""For each part of its opening or of an edit."""
BUSY_SECONDS = 5
"""A run that is queued or running is left alone for so long, since most have ended by then."""
RUNS_AT_ONCE, EVENTS_AT_ONCE, _TERMS_AT_ONCE, _SECONDS_AT_ONCE = 100, 200, 5000, 0.25
_MARK = ("indexed_seq", "indexed_masks", "indexed_patterns")
_BEHIND = Probe(
    digested=exists("runs_run", "erased_at IS NULL AND indexed_seq < digested_seq"),
    busy=exists("runs_run", "undigested"),
    erased=exists("runs_run", "erased_at IS NOT NULL AND indexed_seq > 0"),
    outdated="(SELECT min(indexed_patterns) FROM runs_run WHERE indexed_seq > 0)"
    f" < (SELECT max(seq) FROM people_adminevent WHERE type = '{patterns.SAVED}')",
)
_INSERT = "INSERT INTO runs_searchterm (digest, approval, run_id, seq)"
_Row = tuple[int, str, str, int]


def digest_of(term: str, patterns_version: int) -> int:
    """Return a term's keyed hash. It changes with the patterns, so that nothing that a new one hides is found again."""
    return int(keyring().keyed_hash("term", patterns_version, term)[:16], 16) >> 1


def behind(patterns_version: int) -> list[QuerySet[Run]]:
    """Return the runs that the index lacks something of, as one query for each of the indexes that find them."""
    runs = Run.objects.filter(erased_at=None)
    return [
        runs.filter(UNINDEXED).order_by("-id"),
        runs.filter(undigested=True, indexed_seq__lt=F("head_seq")).order_by("id"),
        runs.filter(indexed_seq__gt=0, indexed_patterns__lt=patterns_version).order_by("-indexed_patterns", "-id"),
    ]


def index_for(seconds: float) -> None:
    """Index until little is due or the time is up, so that a backlog leaves the process time for its other work."""
    until = time.monotonic() + seconds
    while index_due() > 1 and time.monotonic() < until:
        pass


def index_due() -> int:
    """Index one batch, and return how many events further that has brought the index."""
    if not _BEHIND.found():
        return 0
    if erased := list(Run.objects.filter(ERASED_BUT_INDEXED).values_list("id", flat=True)[:RUNS_AT_ONCE]):
        with transaction.atomic():  # An older release erased these, and knew nothing of the index.
            forget(_lock(Q(id__in=erased)))
    version = patterns.version()
    digested, busy, outdated = behind(version)
    busy = busy.filter(created_at__lt=clock.after(-BUSY_SECONDS))
    due = {run.id: run for runs in (digested, busy, outdated) for run in runs[:RUNS_AT_ONCE]}
    readings = _read(list(due.values()), version) if due else []
    faults.point("index:read")
    return _store(readings) if readings else 0


def forget(run_ids: Collection[str]) -> None:
    """Take locked runs out of the index, inside the caller's transaction. Any that is not erased is due again."""
    SearchTerm.objects.filter(run__in=run_ids).delete()
    Run.objects.filter(id__in=run_ids).update(indexed_seq=0)


@dataclass
class _Reading:
    """The terms of a stretch of one run's events."""

    run: Run
    masks: int
    patterns: int
    seq: int = 0
    """The last event that was read."""
    terms: dict[tuple[str, str], int] = field(default_factory=dict)
    """For each approval's id, or "" for the run, and each term: the first event that has it."""

    @property
    def start(self) -> int:
        """The last event whose terms are stored and still hold."""
        is_current = (self.run.indexed_masks, self.run.indexed_patterns) == (self.masks, self.patterns)
        return self.run.indexed_seq if is_current else 0

    def read(self, mask: Mask) -> None:
        run = self.run
        records = Journal(run).without(contents.UNSEARCHED, self.start, EVENTS_AT_ONCE)
        held = SearchTerm.objects.filter(run=run, approval="").count() if self.start else 0
        until = time.monotonic() + _SECONDS_AT_ONCE
        for record in records:
            held += self._take(record, mask, held)
            self.seq = record.seq
            if len(self.terms) > _TERMS_AT_ONCE or time.monotonic() > until:
                return
        if len(records) < EVENTS_AT_ONCE:
            self.seq = run.head_seq

    def _take(self, record: Record, mask: Mask, held: int) -> int:
        """Add an event's terms, given how many the run has. Return how many more it has now."""
        added = 0
        for content in contents.of_run(self.run, record):
            room = (MAX_TERMS_WITH_RESULTS if content.label == contents.RESULT else MAX_TERMS) - held - added
            most = MAX_TERMS_OF_PART if content.label == contents.OUTPUT else min(room, MAX_TERMS_OF_PART)
            added += self._add("", record, content.text(mask), most) if most > 0 else 0
        for content in contents.of_approval(self.run, record):
            self._add(record.approval, record, content.text(mask), MAX_TERMS_OF_APPROVAL)
        return added

    def _add(self, approval: str, record: Record, text: str, most: int) -> int:
        new = ((approval, term) for term in words.terms(text) if (approval, term) not in self.terms)
        before = len(self.terms)
        for key in islice(new, most):
            self.terms[key] = record.seq
        return len(self.terms) - before


def _read(runs: list[Run], version: int) -> list[_Reading]:
    """Read the first of these runs, as many as make a batch."""
    prefetch_related_objects(runs, "requester")
    # Counted after the runs and before the masks were read, so that a secret that is declared meanwhile counts as new.
    events = Event.objects.filter(type=Type.MASKED, run__conversation__in={run.conversation for run in runs})
    counts = Counter(dict(events.values_list("run__conversation").annotate(Count("seq"))))
    readings, by_conversation = list[_Reading](), _readable_masks(runs)
    terms, until = 0, time.monotonic() + _SECONDS_AT_ONCE
    for run in runs:
        readings.append(reading := _Reading(run, counts[run.conversation], version))
        try:
            reading.read(by_conversation.get(run.conversation) or masks([run])[run.conversation])
        except (Tampered, Misconfigured) as error:  # An altered key looks like one that is missing.
            log.error("%s It is left out of the search index.", error)
            reading.seq = run.head_seq
        if (terms := terms + len(reading.terms)) > _TERMS_AT_ONCE or time.monotonic() > until:
            break
    return readings


def _readable_masks(runs: list[Run]) -> dict[str, Mask]:
    try:
        return masks(runs)
    except (Tampered, Misconfigured):  # Each is then read alone, and only the damaged one is left out.
        return {}


def _store(readings: list[_Reading]) -> int:
    rows = _rows(readings)
    with transaction.atomic():
        readings = _without_outdated_relatives(_unmoved(readings))
        if afresh := [each.run.id for each in readings if each.run.indexed_seq and not each.start]:
            forget(afresh)
        _insert([row for each in readings for row in rows[each.run.id]])
        by_mark = defaultdict(list)
        for each in readings:
            by_mark[each.seq, each.masks, each.patterns].append(each.run.id)
        for mark, run_ids in by_mark.items():
            Run.objects.filter(id__in=run_ids).update(**dict(zip(_MARK, mark, strict=True)))
    return sum(each.seq - each.start for each in readings)


def _rows(readings: list[_Reading]) -> dict[str, list[_Row]]:
    digests = {term: 0 for each in readings for _, term in each.terms}
    digests = {term: digest_of(term, readings[0].patterns) for term in digests}
    return {
        each.run.id: [(digests[term], approval, each.run.id, seq) for (approval, term), seq in each.terms.items()]
        for each in readings
    }


def _insert(rows: list[_Row]) -> None:
    """Store the terms that are not there yet. `bulk_create` took as long as all the rest of indexing."""
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.executemany(f"{_INSERT} VALUES (%s, %s, %s, %s) ON CONFLICT DO NOTHING", rows)
        else:
            values = "SELECT (x->>0)::bigint, x->>1, x->>2, (x->>3)::int FROM jsonb_array_elements(%s::jsonb) AS x"
            cursor.execute(f"{_INSERT} {values} ON CONFLICT DO NOTHING", [json.dumps(rows)])


def _unmoved(readings: list[_Reading]) -> list[_Reading]:
    """Lock the runs that nobody has indexed or erased since they were read, and return their readings."""
    marks = set(_locking(Q(id__in=[each.run.id for each in readings], erased_at=None)).values_list("id", *_MARK))
    return [each for each in readings if (each.run.id, *(getattr(each.run, name) for name in _MARK)) in marks]


def _without_outdated_relatives(readings: list[_Reading]) -> list[_Reading]:
    """Take out of the index the other runs of these conversations that were indexed before some secret was declared.

    Their marks move, which also stops a process that is reading one of them now. If one cannot be locked, its
    conversation's readings are left out of those that are returned, and are tried again.
    """
    counts = {each.run.conversation: each.masks for each in readings if each.masks}
    relatives = Run.objects.filter(conversation__in=counts).exclude(id__in=[each.run.id for each in readings])
    outdated = defaultdict(list)
    for run_id, conversation, count in relatives.values_list("id", "conversation", "indexed_masks"):
        if count < counts[conversation]:
            outdated[conversation].append(run_id)
    for conversation, run_ids in outdated.items():
        if len(_lock(Q(id__in=run_ids))) == len(run_ids):
            forget(run_ids)
            Run.objects.filter(id__in=run_ids).update(indexed_masks=counts[conversation])
        else:
            readings = [each for each in readings if each.run.conversation != conversation]
    return readings


def _locking(where: Q) -> QuerySet[Run]:
    return Run.objects.filter(where).select_for_update(skip_locked=True, no_key=True)


def _lock(where: Q) -> list[str]:
    return list(_locking(where).values_list("id", flat=True))
