"""Counts each run's new events into the stored statistics."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import Q

from runs import clock, teams
from runs.digests import Digest
from runs.journal import Record, Type
from runs.journal.events import STOPPED
from runs.models import PublishedTool, Run
from runs.models.stats import Activity, Progress, Tally
from runs.states import INTERRUPTED, State
from runs.stats.sums import DECIDING_BOUNDS, EPOCH, HOURS_KEPT, Distribution, Granularity, Measure, Sums
from sayso.exceptions import Misconfigured, Tampered

_SETTLING = {Type.REPLIED, Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED, Type.WOKE, Type.CHILD_ENDED}
_ENDINGS = {Type.COMPLETED: State.COMPLETED, Type.FAILED: State.FAILED, Type.CANCELLED: State.CANCELLED}
_MS = timedelta(milliseconds=1)


@dataclass
class CountingState:
    """What `Progress.memory` keeps of a run between one count and the next."""

    settled: set[int] = field(default_factory=set)
    calls: dict[str, set[int]] = field(default_factory=dict)
    """The steps that called each tool."""
    tokens: int = 0
    cost: int = 0
    """What the settled model steps took, and would take again without the journal."""
    stopped: bool = False
    opened: dict[str, float] = field(default_factory=dict)
    """When each pending approval opened."""


class RunCount:
    """What one run's new events add to the sums. Making one moves the run's `Progress` past them."""

    def __init__(self, digest: Digest, progress: Progress, known_tools: Container[str]) -> None:
        self.run, self._known_tools = digest.run, known_tools
        self.events: dict[tuple[datetime, str], Sums] = defaultdict(Sums)
        """By hour and tool. Those of the agent as a whole are under no tool, and leave out its tools'."""
        self.endings: dict[datetime, Sums] = defaultdict(Sums)
        """By hour. A failed run that goes on again is taken back out, so these may be negative."""
        self.ended = Sums()
        """Every time that it ended. Never taken back."""
        self.memory = memory = CountingState(**progress.memory)
        memory.settled, memory.calls = set(memory.settled), {tool: set(steps) for tool, steps in memory.calls.items()}
        if self.run.forked_from_id and not progress.memory:
            self._inherit(digest)
        for record in digest.records:
            self._count(record)
        calls = {tool: sorted(steps) for tool, steps in memory.calls.items()}
        progress.memory = vars(memory) | {"settled": sorted(memory.settled), "calls": calls}
        self._count_ending(progress, -1)
        self._note_ending(progress, digest)
        self._count_ending(progress, +1)

    def _inherit(self, digest: Digest) -> None:
        """Count the steps that a fork copied as served. Their usage stayed with the run that took them."""
        with suppress(Tampered):
            self.memory.settled = {step.number for step in digest.history.steps if step.ending and step.ending.copied}
        usage: dict[int | None, tuple[int, int]] = {}
        original = self.run.forked_from
        while original and self.memory.settled:
            replies = original.events.filter(type=Type.REPLIED, step__lte=max(self.memory.settled))
            for step, asked, said, cost in replies.values_list("step", "input_tokens", "output_tokens", "cost_micros"):
                usage.setdefault(step, ((asked or 0) + (said or 0), cost or 0))
            original = original.forked_from
        self.memory.tokens = sum(tokens for tokens, _ in usage.values())
        self.memory.cost = sum(cost for _, cost in usage.values())

    def _count(self, record: Record) -> None:
        hour, memory = Granularity.HOUR.start(record.at), self.memory
        sums = self.events[hour, ""]
        if record.tool and record.step and record.type not in (Type.CHILD_STARTED, Type.CHILD_ENDED):
            # A model can make up any number of names. Such a call counts, but only for the agent as a whole.
            is_made_up = record.data.get("invalid") and record.tool not in self._known_tools
            self._count_call(record, record.step, sums if is_made_up else self.events[hour, record.tool])
        if record.type in _SETTLING:
            sums[Measure.EXECUTED] += self._settle(record)
        match record.type:
            case Type.REPLIED | Type.MODEL_FAILED:
                _count_model_call(record, sums)
            case Type.CLAIMED:
                sums[Measure.RECOVERIES] += record.data["recovered"]
                if not memory.stopped:  # Otherwise it is claimed only to wind up, and nothing is replayed.
                    sums[Measure.SERVED] += len(memory.settled)
                    sums[Measure.SAVED_TOKENS] += memory.tokens
                    sums[Measure.SAVED_COST] += memory.cost
            case Type.RESUMED:
                memory.stopped = False
                memory.settled.discard(record.step or 0)
            case Type.PAUSED:
                memory.stopped = True
            case Type.COMPLETED | Type.FAILED | Type.CANCELLED:
                memory.stopped = True
                self.ended[INTERRUPTED if "interrupted_by" in record.data else _ENDINGS[record.type]] += 1
            case Type.OPENED:
                memory.opened[record.approval] = record.at.timestamp()
            case Type.CLOSED:
                opened = memory.opened.pop(record.approval, None)
                if opened and record.data["state"] not in ("expired", "withdrawn") and "grant" not in record.data:
                    seconds = max(0, record.at.timestamp() - opened)
                    sums[Measure.DECIDING_MS] += round(seconds * 1000)
                    sums.observe(Distribution.DECIDING, bisect_left(DECIDING_BOUNDS, seconds))

    def _count_call(self, record: Record, step: int, sums: Sums) -> None:
        steps = self.memory.calls.setdefault(record.tool, set())
        sums[Measure.CALLS] += step not in steps
        steps.add(step)
        sums[Measure.RAN] += has_run(record)
        is_failed_attempt = record.type in (Type.RETRYING, Type.UNKNOWN) and "attempt" in record.data
        sums[Measure.ERRORS] += is_failed_attempt or (
            record.type is Type.CALL_FAILED and "timed_out" not in record.data
        )
        sums[Measure.RETRIES] += record.type is Type.RETRYING
        sums[Measure.REFUSED] += record.type is Type.REFUSED
        if record.duration_ms is not None:
            sums.time(Distribution.LATENCY, record.duration_ms)

    def _settle(self, record: Record) -> bool:
        """Mark the event's step as settled, and return whether it was still open."""
        if record.step is None or record.step in self.memory.settled:
            return False
        self.memory.settled.add(record.step)
        if record.type is Type.REPLIED:
            self.memory.tokens += (record.input_tokens or 0) + (record.output_tokens or 0)
            self.memory.cost += record.cost_micros or 0
        return True

    def _note_ending(self, progress: Progress, digest: Digest) -> None:
        run = self.run
        progress.outcome, progress.ended_at = run.shown_state if run.ended else "", run.ended_at
        progress.steps = budgeted_steps(digest) if run.ended else run.steps
        progress.working_ms = progress.waiting_ms = None
        if run.ended_at and not run.outside:
            progress.working_ms = run.active_ms
            progress.waiting_ms = max(0, (run.ended_at - run.created_at) // _MS - run.active_ms)

    def _count_ending(self, progress: Progress, sign: int) -> None:
        if progress.ended_at:
            sums = self.endings[Granularity.HOUR.start(progress.ended_at)]
            sums[progress.outcome] += sign
            sums.observe(Distribution.STEPS, progress.steps, sign)
            if progress.working_ms is not None and progress.waiting_ms is not None:
                sums.time(Distribution.WORKING, progress.working_ms, sign)
                sums.time(Distribution.WAITING, progress.waiting_ms, sign)


def has_run(record: Record) -> bool:
    return record.type is Type.SUCCEEDED and record.data["source"] not in ("operator", "duplicate")


def budgeted_steps(digest: Digest) -> int:
    """Return an ended run's steps as its budget counts them: a `map` is one, however many children it has."""
    run = digest.run
    with suppress(Tampered, Misconfigured):
        return run.steps if run.outside else run.steps - digest.history.free_steps
    return run.steps


def _count_model_call(record: Record, sums: Sums) -> None:
    sums[Measure.MODEL_CALLS] += 1
    sums[Measure.MODEL_ERRORS] += record.type is Type.MODEL_FAILED and record.data["fault"] != STOPPED
    sums[Measure.INPUT_TOKENS] += record.input_tokens or 0
    sums[Measure.CACHED_TOKENS] += record.data.get("cache_read_tokens", 0)
    sums[Measure.OUTPUT_TOKENS] += record.output_tokens or 0
    sums[Measure.COST] += record.cost_micros or 0
    sums[Measure.UNPRICED] += record.input_tokens is not None and record.cost_micros is None


# Adding each batch of counts to the tables.

EVERYONE = 0
_OF_TOOLS = (Measure.ERRORS, Measure.RETRIES, Measure.REFUSED)
_IN_ACTIVITY = (*_OF_TOOLS, Measure.MODEL_CALLS, Measure.MODEL_ERRORS, Measure.SERVED, Measure.RECOVERIES)


class TallyKey(NamedTuple):
    """The key of one `Tally` row."""

    span: str
    start: datetime
    requester: int
    agent: str
    tool: str
    behind: str = ""
    """It follows from `requester`."""


def update_stats(digests: list[Digest]) -> None:
    """Add a batch of runs' new events to the stored statistics."""
    if not digests:
        return
    seen = Progress.objects.in_bulk([each.run.id for each in digests if each.run.digested_seq])
    progress = [seen.get(each.run.id) or Progress(run_id=each.run.id) for each in digests]
    tools = set(PublishedTool.objects.values_list("name", flat=True))
    counts = [RunCount(digest, so_far, tools) for digest, so_far in zip(digests, progress, strict=True)]
    changing = ["memory", "outcome", "ended_at", "steps", "working_ms", "waiting_ms"]
    Progress.objects.bulk_create(progress, update_conflicts=True, unique_fields=["run"], update_fields=changing)
    Activity.objects.bulk_create(row for count in counts for row in _activity(count))
    _add(_sums_by_key(counts))


def _activity(count: RunCount) -> Iterator[Activity]:
    for (hour, tool), sums in count.events.items():
        columns = {measure.value: sums[measure] for measure in _IN_ACTIVITY}
        calls = len(count.memory.calls.get(tool, ()))
        yield Activity(run_id=count.run.id, hour=hour, tool=tool, calls_so_far=calls, **columns)


def _sums_by_key(counts: list[RunCount]) -> dict[TallyKey, Sums]:
    hourly: dict[tuple[datetime, int | None, str, str, str], Sums] = defaultdict(Sums)
    places: dict[TallyKey, Sums] = defaultdict(Sums)
    for count in counts:
        requester, agent, behind = count.run.requester_id, count.run.agent, _behind(count.run)
        everyone = _everyone(behind)
        parts = [(hour, tool, sums) for (hour, tool), sums in count.events.items()]
        parts += [(hour, "", Sums({name: sums[name] for name in _OF_TOOLS})) for hour, tool, sums in parts if tool]
        for hour, tool, sums in parts:
            hourly[hour, requester, agent, tool, behind].add(sums)
            places[TallyKey(Granularity.EVER, EPOCH, everyone, agent, tool, behind)].add(sums)
        for hour, sums in count.endings.items():
            hourly[hour, requester, agent, "", behind].add(sums)
        places[TallyKey(Granularity.EVER, EPOCH, everyone, agent, "", behind)].add(count.ended)
    first_hour = clock.now() - HOURS_KEPT
    for (hour, requester, agent, tool, behind), sums in hourly.items():
        for span in (
            (Granularity.HOUR, Granularity.DAY, Granularity.WEEK)
            if hour >= first_hour
            else (Granularity.DAY, Granularity.WEEK)
        ):
            places[TallyKey(span, span.start(hour), _everyone(behind), agent, tool, behind)].add(sums)
            if requester and not tool:  # Only those who see every run see figures by tool.
                places[TallyKey(span, span.start(hour), requester, agent, tool)].add(sums)
    return places


def _behind(run: Run) -> str:
    """Return the other agents that can give a run its team, now or later, nearest first."""
    return " ".join(list(dict.fromkeys(teams.lineage_of(run)))[1:])


def _everyone(behind: str) -> int:
    """Return the `requester` of the rows that count everyone's runs with these agents behind them.

    Release 0.1.0 writes by the table's unique key, so that cannot take in `behind` as a column of its own.
    """
    return -1 - int.from_bytes(hashlib.sha256(behind.encode()).digest()[:7]) if behind else EVERYONE


def _add(places: dict[TallyKey, Sums]) -> None:
    """Add sums to their `Tally` rows.

    Other processes digest other runs into the same rows. All make them first and then lock them, each in order.
    """
    Tally.objects.bulk_create([Tally(**place._asdict()) for place in sorted(places)], ignore_conflicts=True)
    spans = {place.span for place in places}
    times = (Q(span=span, start__in={each.start for each in places if each.span == span}) for span in spans)
    near = Tally.objects.filter(Q(*times, _connector=Q.OR), agent__in={place.agent for place in places})
    near = near.filter(requester__in={place.requester for place in places}, tool__in={place.tool for place in places})
    changed, is_new_hour = [], False
    for *columns, stored in near.select_for_update().order_by("id").values_list(*TallyKey._fields, "sums"):
        if sums := places.get(place := TallyKey(*columns)):
            is_new_hour |= place.span == Granularity.HOUR and not stored
            sums.add(stored)
            changed.append(Tally(**place._asdict(), sums={key: count for key, count in sums.items() if count}))
    Tally.objects.bulk_create(
        changed, update_conflicts=True, unique_fields=TallyKey._fields[:-1], update_fields=["sums"]
    )
    if is_new_hour:
        Tally.objects.filter(
            span=Granularity.HOUR, start__lt=clock.now() - HOURS_KEPT - Granularity.DAY.length
        ).delete()
