"""What each event does to its run's row. The row is this fold and nothing else, apart from a lease's renewals."""

from datetime import datetime

from runs.journal.events import Record, Type
from runs.models import Run
from runs.states import State, Wait

_STEPPING = {Type.INTENDED, Type.SUCCEEDED, Type.REPLIED}
"""The commonest events. They never move a run that a worker holds."""
_WAKING = {Type.CLOSED, Type.SUCCEEDED, Type.CALL_FAILED, Type.NOT_HAPPENED, Type.LATE}
_PROGRESS = {
    Type.REPLIED, Type.SUCCEEDED, Type.CALL_FAILED, Type.REFUSED, Type.WOKE, Type.PARKED, Type.RESUMED,
    Type.CHILD_STARTED,
}  # fmt: skip


def summarise(run: Run, record: Record, now: datetime) -> None:
    _count(run, record)
    if not record.copied and not (run.leased and record.type in _STEPPING):
        _move(run, record)
    run.head_seq, run.updated_at = record.seq, now
    run.ended_at = (run.ended_at or now) if run.ended else None


def _count(run: Run, record: Record) -> None:
    data = record.data
    if run.leased and record.type is not Type.CLAIMED:
        run.active_ms += max(0, _milliseconds(record.at) - _milliseconds(run.updated_at))
    calls = sum(part["kind"] == "call" for part in data["parts"]) if record.type is Type.REPLIED else 0
    run.steps = max(run.steps, (record.step or 0) + calls)
    run.tool_calls += calls + ("asked" in data)
    if record.input_tokens is not None:
        run.input_tokens += record.input_tokens
        run.output_tokens += record.output_tokens or 0
        priced = run.cost_micros is not None and record.cost_micros is not None
        run.cost_micros = (run.cost_micros or 0) + (record.cost_micros or 0) if priced else None
    if flags := data.get("flags"):
        run.flags = " ".join(sorted({*run.flag_list, *flags}))
    if record.type in _PROGRESS:
        run.crashes = 0


def _move(run: Run, record: Record) -> None:
    data = record.data
    match record.type:
        case Type.CREATED:
            _make_ready(run, record.at)
        case Type.CLAIMED:
            run.crashes, run.version = run.crashes + data["recovered"], data["version"]
            run.leased, run.fence, run.due_at = True, run.fence + 1, data["until"]
            if run.state in (State.QUEUED, State.WAITING):
                _enter(run, State.RUNNING)
        case Type.PARKED:
            _enter(run, State.WAITING, data["reason"])
            run.leased, run.due_at = False, data["until"]
            run.awaits, run.awaits_seq = data["awaits"], data["awaits_seq"]
        case Type.RELEASED:
            run.leased, run.due_at = False, data["until"]
            if run.state == State.RUNNING:
                _make_ready(run, record.at)
        case Type.PAUSED | Type.CANCELLED:
            is_paused = record.type is Type.PAUSED
            _enter(run, State.PAUSED if is_paused else State.CANCELLED, data["reason"] if is_paused else "")
            run.awaits, run.version = data.get("awaits", ""), data.get("version", run.version)
            # A write that may have landed still needs a worker, to reconcile it or to ask a person. A thread's
            # agent is still to be told what became of its actions.
            run.due_at = run.due_at if run.leased else record.at if data.get("unsettled") or run.outside else None
        case Type.CLOSED if run.outside and run.state == State.PAUSED:
            run.due_at = record.at
        case Type.RESUMED:
            _make_ready(run, record.at)
        case Type.COMPLETED | Type.FAILED:
            _enter(run, State.COMPLETED if record.type is Type.COMPLETED else State.FAILED)
            run.leased, run.due_at = False, None
        case type if run.state == State.WAITING and (type in _WAKING or (type is Type.CHILD_ENDED and data["last"])):
            _make_ready(run, record.at)
        case Type.CHILD_ENDED if (run.reason, run.awaits) == (Wait.CHILD, data["child"]):
            run.awaits = data["next"]


def _make_ready(run: Run, now: datetime) -> None:
    _enter(run, State.RUNNING if run.leased else State.QUEUED)
    run.due_at = run.due_at if run.leased else now


def _enter(run: Run, state: State, reason: str = "") -> None:
    run.state, run.reason, run.awaits, run.awaits_seq = state.value, reason, "", 0


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)
