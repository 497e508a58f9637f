"""Hands every event to the digesters that observe runs: once, in batches, and off the path of a step.

`console.observers` lists the digesters: statistics, scores and traces.

A run is digested while no worker holds it. Its mark moves in the transaction that the digesters write in, so a crash
or a second process counts nothing twice.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from django.db import connection, transaction
from django.db.models import F

from runs.history import History
from runs.journal import Journal, Record
from runs.models import Run
from runs.probes import Probe, exists
from sayso.exceptions import Misconfigured, Tampered

log = logging.getLogger(__name__)
RUNS_AT_ONCE = 100
_EVENTS = 5000
LONG_RUN_EVENTS, IDLE_MS_AN_EVENT = 1000, 5
_NEW_EVENTS = Probe(undigested=exists("runs_run", "undigested"))


@dataclass(frozen=True)
class Digest:
    """A run with its new events."""

    run: Run
    records: list[Record]
    """The events since `run.digested_seq`, unmasked, without those that a fork copied."""

    @cached_property
    def history(self) -> History:
        """The history of the whole run. Unless it is digested for the first time, this reads its whole journal."""
        is_whole = len(self.records) == self.run.head_seq
        return History(self.records) if is_whole else History.of(self.run)


Digester = Callable[[list[Digest]], None]
"""Is given every event once, some time after it happened, in the transaction that marks it as digested."""


def digest_due(digesters: Sequence[Digester], **where: str) -> int:
    """Hand one batch of runs to the digesters, and return how many runs it held."""
    if not _NEW_EVENTS.found():
        return 0
    due = Run.objects.filter(undigested=True, leased=False, **where).exclude(state="queued").order_by("id")
    read, events = [], 0
    for run in due[:RUNS_AT_ONCE]:
        read.append(_read(run))
        if (events := events + run.head_seq - run.digested_seq) > _EVENTS:
            break
    if read:
        with transaction.atomic():
            _extend_idle_timeout(max(each.run.head_seq for each in read))
            unmoved = due.select_for_update(skip_locked=True, no_key=True).filter(id__in=[each.run.id for each in read])
            marks = set(unmoved.values_list("id", "head_seq", "digested_seq"))
            taken = [each for each in read if (each.run.id, each.run.head_seq, each.run.digested_seq) in marks]
            Run.objects.filter(id__in=[each.run.id for each in taken]).update(
                undigested=False, digested_seq=F("head_seq")
            )
            for digester in digesters:
                digester([each for each in taken if each.records])
    return len(read)


def _extend_idle_timeout(events: int) -> None:
    """Let this transaction idle for longer, in proportion to a run's events.

    A digester may work through a whole run, and the usual limit would stop a long one for good.
    """
    if connection.vendor == "postgresql" and events > LONG_RUN_EVENTS:
        with connection.cursor() as cursor:
            cursor.execute(f"SET LOCAL idle_in_transaction_session_timeout = {events * IDLE_MS_AN_EVENT}")


def _read(run: Run) -> Digest:
    try:
        records = [] if run.erased_at else Journal(run).between(run.digested_seq, run.head_seq)
    except (Tampered, Misconfigured) as error:  # An altered key looks like one that is missing.
        log.error("%s It is left out of the figures.", error)
        records = []
    return Digest(run, [record for record in records if not record.copied])
