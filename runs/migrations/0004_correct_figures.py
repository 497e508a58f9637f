"""Corrects the stored figures: counts the calls that ran, and counts a `map` once among a run's steps."""

from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import migrations
from django.db.models import Count, Exists, F, OuterRef, Q
from django.db.models.functions import TruncHour

EPOCH = datetime(2001, 1, 1, tzinfo=UTC)
SPANS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}


def correct(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    changes: dict[tuple[str, datetime, int, str, str], Counter[str]] = defaultdict(Counter)
    events, runs, progress, tallies = (
        apps.get_model("runs", name).objects.using(alias) for name in ("Event", "Run", "Progress", "Tally")
    )

    def add(moment: datetime, requester: int, agent: str, tool: str, counts: dict[str, int]) -> None:
        for span, length in SPANS.items():
            changes[span, moment - (moment - EPOCH) % length, requester, agent, tool].update(counts)

    started = events.filter(run=OuterRef("run"), step=OuterRef("step"), type="call.intended")
    ran = Q(duration_ms__isnull=False) | Q(tool__in=("update_plan", "write_note", "ask_person")) | Exists(started)
    results = events.filter(ran, type="call.succeeded", seq__lte=F("run__digested_seq"))
    hourly = results.values_list(TruncHour("at", tzinfo=UTC), "run__agent", "tool").annotate(Count("seq")).order_by()
    for hour, agent, tool, count in hourly:
        add(hour, 0, agent, tool, {"ran": count})
        changes["ever", EPOCH, 0, agent, tool]["ran"] += count

    mapped = runs.exclude(parent=None).values_list("parent").annotate(free=Count("id") - Count("batch", distinct=True))
    for run_id, free in mapped.filter(free__gt=0).order_by():
        if counted := progress.filter(run=run_id, ended_at__isnull=False, steps__gt=free).select_related("run").first():
            moved = {f"steps:{counted.steps}": -1, f"steps:{counted.steps - free}": 1}
            for requester in {0, counted.run.requester_id or 0}:
                add(counted.ended_at, requester, counted.run.agent, "", moved)
            progress.filter(run=run_id).update(steps=counted.steps - free)

    # In the order in which running processes lock them.
    for tally in tallies.select_for_update().order_by("id").iterator() if changes else []:
        if change := changes.get((tally.span, tally.start, tally.requester, tally.agent, tally.tool)):
            change.update(tally.sums)
            tallies.filter(id=tally.id).update(sums={key: count for key, count in change.items() if count})


class Migration(migrations.Migration):
    dependencies = [("runs", "0003_link_shared_results")]
    operations = [migrations.RunPython(correct, migrations.RunPython.noop)]
