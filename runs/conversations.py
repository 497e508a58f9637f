"""Finds and reads the turns before a run, without loading more of a long conversation than is asked for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from django.db.models import Q, QuerySet, Sum
from django.db.models.expressions import RawSQL

from runs.history import History
from runs.journal import Journal
from runs.journal.swap import EVENT_COLUMNS
from runs.journal.walking import Row
from runs.models import Event, Run

_SINGLY = 4
_AT_ONCE = 100
# The ORM has no recursive query. UNION ends it even if someone has tied the rows into a ring.
_LINE = """
    WITH RECURSIVE line(id) AS (
        SELECT id FROM runs_run WHERE id = %s
        UNION
        SELECT (SELECT turn.continues_id FROM runs_run turn WHERE turn.id = line.id) FROM line WHERE line.id <> %s
    ) SELECT id FROM line
"""


def line_to(last: str, first: str = "") -> QuerySet[Run]:
    """Return a turn and those that it continues, back to `first` if that is among them, and in no order."""
    return Run.objects.filter(id__in=RawSQL(_LINE, [last, first]))


def earlier_runs(run: Run, first: str = "") -> list[Run]:
    """Return the runs that this one continues, the oldest first. They begin with `first` if that is among them."""
    if run.continues_id is None:
        return []
    turns = {turn.id: turn for turn in line_to(run.continues_id, first)}
    chain = [run]
    while turn := turns.pop(chain[-1].continues_id or "", None):
        chain.append(turn)
    return chain[:0:-1]


def latest_first(run: Run) -> Iterator[Run]:
    """Yield the runs that this one continues, the latest first, for a search that mostly ends among those."""
    for _ in range(_SINGLY):
        if run.continues_id is None:
            return
        yield (run := Run.objects.get(id=run.continues_id))
    yield from reversed(earlier_runs(run))


def latest_earlier(run: Run, condition: Q) -> Run | None:
    """Return the latest earlier turn that meets a condition. If none does, or the last, it takes one query."""
    if run.continues_id is None:
        return None
    others = Run.objects.filter(condition, conversation=run.conversation, parent=None).exclude(id=run.id)
    if (found := others.order_by("id").last()) is None or found.id == run.continues_id:
        return found
    return line_to(run.continues_id).filter(condition).order_by("id").last()


def events_through(last: str | None) -> int:
    """Count the events of a turn and of those that it continues. Any change to one of them raises the count."""
    return int(line_to(last).aggregate(events=Sum("head_seq", default=0))["events"]) if last else 0


def histories_of(runs: Sequence[Run]) -> Iterator[History]:
    """Yield each run's history, checked as by `History.of`, with one query for many of them."""
    rest = iter(runs)
    while batch := list(islice(rest, _AT_ONCE)):
        rows = defaultdict[str, list[Row]](list)
        events = Event.objects.filter(run_id__in=[run.id for run in batch]).order_by("run_id", "seq")
        for row in events.values_list("run_id", *EVENT_COLUMNS):
            rows[row[0]].append(row[1:])
        for journal in map(Journal, batch):
            checked = journal.checked(rows.pop(journal.run.id, []))
            yield History(journal.decode(columns, payload) for columns, payload, _ in checked)


def histories_before(run: Run) -> Iterator[tuple[Run, History]]:
    """Yield each earlier turn with its history, the latest first. It reads ahead, by more the further it has come."""
    turns, size = latest_first(run), 1
    while batch := list(islice(turns, size)):
        yield from zip(batch, histories_of(batch), strict=True)
        size = min(size * 3, _AT_ONCE)
