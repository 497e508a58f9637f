"""Applies each event to its run's row. Apart from a lease's renewals, nothing else changes that row's state."""

from datetime import datetime

from runs.journal.events import Type
from runs.journal.records import Record
from runs.models import Run
from runs.states import INTERRUPTED, State, Wait

_STEPPING = {Type.INTENDED, Type.SUCCEEDED, Type.REPLIED}
"""The commonest events. They never move a run that a worker holds."""
_WAKING = {Type.CLOSED, Type.SUCCEEDED, Type.CALL_FAILED, Type.NOT_HAPPENED, Type.LATE}
_PROGRESS = {
    Type.REPLIED, Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED, Type.WOKE, Type.PARKED, Type.RESUMED,
    Type.CHILD_STARTED,
}  # fmt: skip


def summarise(run: Run, record: Record, now: datetime) -> None:
    """Update a run's counters and state, in memory, for an event that is being appended."""
    _count(run, record)
    if not record.copied and not (run.leased and record.type in _STEPPING):
        _move(run, record)
    run.head_seq, run.updated_at = record.seq, now
    run.ended_at = (run.ended_at or now) if run.ended else None


def _count(run: Run, record: Record) -> None:
    if run.leased and record.type is not Type.CLAIMED:
        run.active_ms += max(0, _milliseconds(record.at) - _milliseconds(run.updated_at))
    calls = sum(part["kind"] == "call" for part in record.data["parts"]) if record.type is Type.REPLIED else 0
    run.steps = max(run.steps, (record.step or 0) + calls)
    run.tool_calls += calls + ("asked" in record.data)
    if record.input_tokens is not None:
        run.input_tokens += record.input_tokens
        run.output_tokens += record.output_tokens or 0
        priced = run.cost_micros is not None and record.cost_micros is not None
        run.cost_micros = (run.cost_micros or 0) + (record.cost_micros or 0) if priced else None
    if flags := record.data.get("flags"):
        run.flags = " ".join(sorted({*run.flag_list, *flags}))
    if record.type in _PROGRESS:
        run.crashes = 0


def _move(run: Run, record: Record) -> None:
    match record.type:
        case Type.CREATED:
            _make_ready(run, record.at)
        case Type.CLAIMED:
            run.crashes, run.version = run.crashes + record.data["recovered"], record.data["version"]
            run.leased, run.fence, run.due_at = True, run.fence + 1, record.data["until"]
            if run.state in (State.QUEUED, State.WAITING):
                _enter(run, State.RUNNING)
        case Type.PARKED:
            _enter(run, State.WAITING, record.data["reason"])
            run.leased, run.due_at = False, record.data["until"]
            run.awaits, run.awaits_seq = record.data["awaits"], record.data["awaits_seq"]
        case Type.RELEASED:
            run.leased, run.due_at = False, record.data["until"]
            if run.state == State.RUNNING:
                _make_ready(run, record.at)
        case Type.PAUSED | Type.CANCELLED:
            if record.type is Type.PAUSED:
                _enter(run, State.PAUSED, record.data["reason"])
            else:
                _enter(run, State.CANCELLED, INTERRUPTED if "interrupted_by" in record.data else "")
            run.awaits, run.version = record.data.get("awaits", ""), record.data.get("version", run.version)
            # A write that may have landed still needs a worker, to reconcile it or to ask a person. A thread's
            # agent is still to be told what became of its actions.
            run.due_at = (
                run.due_at if run.leased else record.at if record.data.get("unsettled") or run.outside else None
            )
        case Type.CLOSED | Type.REFUSED if run.outside and run.state == State.PAUSED:
            run.due_at = record.at
        case Type.RESUMED:
            run.version = record.data.get("afresh", run.version)
            _make_ready(run, record.at)
        case Type.COMPLETED | Type.FAILED:
            _enter(run, State.COMPLETED if record.type is Type.COMPLETED else State.FAILED)
            run.leased, run.due_at = False, None
        case _ if run.state == State.WAITING and _ends_a_wait(record):
            _make_ready(run, record.at)
        case Type.CHILD_ENDED if (run.reason, run.awaits) == (Wait.CHILD, record.data["child"]):
            run.awaits = record.data["next"] or ""


def _ends_a_wait(record: Record) -> bool:
    if record.type is Type.REFUSED:
        return "stopped" in record.data
    return record.type in _WAKING or (record.type is Type.CHILD_ENDED and record.data["last"])


def _make_ready(run: Run, now: datetime) -> None:
    _enter(run, State.RUNNING if run.leased else State.QUEUED)
    run.due_at = run.due_at if run.leased else now


def _enter(run: Run, state: State, reason: str = "") -> None:
    run.state, run.reason, run.awaits, run.awaits_seq = state.value, reason, "", 0


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)
