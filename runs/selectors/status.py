"""Where runs stand: each one's row, with the event that explains its state."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.db.models import Max

from runs.journal import Record, Type, events, read_records
from runs.journal.journal import as_created
from runs.journal.records import CreatedRecord
from runs.models import Event, Run
from runs.redaction.masking import masks
from runs.states import State
from sayso.exceptions import Misconfigured, Tampered

_EXPLAINED_BY = {
    State.WAITING: Type.PARKED,
    State.PAUSED: Type.PAUSED,
    State.COMPLETED: Type.COMPLETED,
    State.FAILED: Type.FAILED,
    State.CANCELLED: Type.CANCELLED,
}


@dataclass(frozen=True)
class RunStatus:
    """A run with its first event and the event that explains its state."""

    run: Run
    created: CreatedRecord
    cause: Record | None
    """The event that put it in its state. None while it is queued or running."""

    @property
    def request(self) -> Any:
        return self.created.data["input"]

    @property
    def detail(self) -> str | None:
        """Why it is paused, failed or was cancelled."""
        if self.cause is None:
            return None
        match self.cause.type:
            case Type.PAUSED:
                return self.cause.data["detail"]
            case Type.FAILED:
                return self.cause.data["error"]
            case Type.CANCELLED:
                return self.cause.data["reason"]
        return None

    @property
    def output(self) -> Any:
        return self.cause.data.get("output") if self.cause else None

    @property
    def parked(self) -> events.Parked | None:
        """What it waits for, if it is waiting."""
        return self.cause.data if self.cause and self.cause.type is Type.PARKED else None

    @property
    def cause_seq(self) -> int:
        return self.cause.seq if self.cause else 0


def statuses(runs: Sequence[Run]) -> list[RunStatus]:
    """Return the status of each run with secrets masked, in the same few queries however many there are."""
    causes = {run.id: run.head_seq for run in runs if run.state in _EXPLAINED_BY}
    records = read_records([(run, seq) for run in runs for seq in {1, causes.get(run.id, 1)}])
    # That event is nearly always the last. A vote, a late result or a release can follow it.
    buried = [run for run in runs if run.id in causes and records[run.id, run.head_seq].type != _cause_type(run)]
    if buried:
        events = Event.objects.filter(run__in=buried, type__in=_EXPLAINED_BY.values())
        latest = {(run_id, type): seq for run_id, type, seq in events.values_list("run", "type").annotate(Max("seq"))}
        causes |= {run.id: latest[run.id, _cause_type(run)] for run in buried}
        records |= read_records((run, causes[run.id]) for run in buried)
    by_conversation = masks(runs)
    mask = {run.id: by_conversation[run.conversation] for run in runs}
    records = {place: mask[place[0]].record(record) for place, record in records.items()}
    return [
        RunStatus(
            run, as_created(run.id, records[run.id, 1]), records[run.id, causes[run.id]] if run.id in causes else None
        )
        for run in runs
    ]


def requests_of(runs: Sequence[Run]) -> dict[str, Any]:
    """Return each run's masked input by id, to title it with. One that is erased or cannot be read is left out."""
    kept = [run for run in runs if not run.erased_at]
    with suppress(Tampered, Misconfigured):
        mask, records = masks(kept), read_records((run, 1) for run in kept)
        return {
            run.id: mask[run.conversation].value(as_created(run.id, records[run.id, 1]).data["input"])
            for run in kept
            if (run.id, 1) in records
        }
    return {} if len(kept) < 2 else {key: value for run in kept for key, value in requests_of([run]).items()}


def _cause_type(run: Run) -> Type:
    return _EXPLAINED_BY[State(run.state)]
