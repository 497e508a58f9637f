"""The digester that keeps the figures: it adds each batch of events to the tables."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from runs import clock
from runs.digests import Digest
from runs.figures.counting import Count
from runs.figures.periods import EPOCH, HOURS_KEPT, Span
from runs.figures.sums import Measure, Sums
from runs.models import PublishedTool
from runs.models.figures import Activity, Progress, Tally

EVERYONE = 0
_OF_TOOLS = (Measure.ERRORS, Measure.RETRIES, Measure.REFUSED)
_IN_ACTIVITY = (*_OF_TOOLS, Measure.MODEL_CALLS, Measure.MODEL_ERRORS, Measure.SERVED, Measure.RECOVERIES)


class Place(NamedTuple):
    span: str
    start: datetime
    requester: int
    agent: str
    tool: str


def keep_figures(digests: list[Digest]) -> None:
    if not digests:
        return
    seen = Progress.objects.in_bulk([each.run.id for each in digests if each.run.digested_seq])
    progress = [seen.get(each.run.id) or Progress(run_id=each.run.id) for each in digests]
    tools = set(PublishedTool.objects.values_list("name", flat=True))
    counts = [Count(digest, so_far, tools) for digest, so_far in zip(digests, progress, strict=True)]
    changing = ["memory", "outcome", "ended_at", "steps", "working_ms", "waiting_ms"]
    Progress.objects.bulk_create(progress, update_conflicts=True, unique_fields=["run"], update_fields=changing)
    Activity.objects.bulk_create(row for count in counts for row in _activity(count))
    _add(_by_place(counts))


def _activity(count: Count) -> Iterator[Activity]:
    for (hour, tool), sums in count.events.items():
        columns = {measure.value: sums[measure] for measure in _IN_ACTIVITY}
        calls = len(count.memory.calls.get(tool, ()))
        yield Activity(run_id=count.run.id, hour=hour, tool=tool, calls_so_far=calls, **columns)


def _by_place(counts: list[Count]) -> dict[Place, Sums]:
    hourly: dict[tuple[datetime, int | None, str, str], Sums] = defaultdict(Sums)
    places: dict[Place, Sums] = defaultdict(Sums)
    for count in counts:
        requester, agent = count.run.requester_id, count.run.agent
        parts = [(hour, tool, sums) for (hour, tool), sums in count.events.items()]
        parts += [(hour, "", Sums({name: sums[name] for name in _OF_TOOLS})) for hour, tool, sums in parts if tool]
        for hour, tool, sums in parts:
            hourly[hour, requester, agent, tool].add(sums)
            places[Place(Span.EVER, EPOCH, EVERYONE, agent, tool)].add(sums)
        for hour, sums in count.endings.items():
            hourly[hour, requester, agent, ""].add(sums)
        places[Place(Span.EVER, EPOCH, EVERYONE, agent, "")].add(count.ended)
    first_hour = clock.now() - HOURS_KEPT
    for (hour, requester, agent, tool), sums in hourly.items():
        for span in (Span.HOUR, Span.DAY, Span.WEEK) if hour >= first_hour else (Span.DAY, Span.WEEK):
            # Only those who see every run see figures by tool, so a requester needs none of their own.
            for audience in (EVERYONE, requester) if requester and not tool else (EVERYONE,):
                places[Place(span, span.start(hour), audience, agent, tool)].add(sums)
    return places


def _add(places: dict[Place, Sums]) -> None:
    """Other processes digest other runs into the same rows. All make them first and then lock them, each in order."""
    Tally.objects.bulk_create([Tally(**place._asdict()) for place in sorted(places)], ignore_conflicts=True)
    spans = {place.span for place in places}
    times = (Q(span=span, start__in={each.start for each in places if each.span == span}) for span in spans)
    near = Tally.objects.filter(Q(*times, _connector=Q.OR), agent__in={place.agent for place in places})
    near = near.filter(requester__in={place.requester for place in places}, tool__in={place.tool for place in places})
    changed, is_new_hour = [], False
    for *columns, stored in near.select_for_update().order_by("id").values_list(*Place._fields, "sums"):
        if sums := places.get(place := Place(*columns)):
            is_new_hour |= place.span == Span.HOUR and not stored
            sums.add(stored)
            changed.append(Tally(**place._asdict(), sums={key: count for key, count in sums.items() if count}))
    Tally.objects.bulk_create(changed, update_conflicts=True, unique_fields=Place._fields, update_fields=["sums"])
    if is_new_hour:
        Tally.objects.filter(span=Span.HOUR, start__lt=clock.now() - HOURS_KEPT - Span.DAY.length).delete()
