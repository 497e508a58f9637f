"""Puts events into words, for a run's timeline, an approval's audit trail and the terminal."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from runs.history import History
from runs.journal import Record, Type
from runs.pages.wording.approvals import of_approval
from runs.pages.wording.lines import Line, present
from runs.pages.wording.steps import of_call, of_child, of_model_or_sleep
from runs.states import Wait
from sayso.words import counted

_WAITS = {
    Wait.TURN: "Waiting for its turn: the run that it continues has not ended",
    Wait.DUPLICATE: "Waiting for an earlier call with the same key",
    Wait.ATTEMPT: (
        "Waiting: the earlier attempt is still running on the worker {awaits}, and could yet happen. "
        "The call is repeated once that attempt has ended. If it hangs, restart that worker"
    ),
    Wait.BREAKER: "Waiting: the breaker of {awaits} is open after repeated failures",
    Wait.HOLD: "Waiting: {awaits} is on hold",
    Wait.CHILD: "Waiting for the runs that it delegated to",
    Wait.SLOT: "Waiting for room among the children that may run at once",
}


def lines(records: Iterable[Record], history: History) -> list[Line]:
    return [replace(found, record=record) for record in records if (found := line(record, history))]


def trouble_lines(records: Iterable[Record], history: History) -> list[Line]:
    """The story tells of a rejection at its vote, which is not among these."""
    found = [(each, _rejection(each) or line(each, history)) for each in records]
    return [replace(told, record=record) for record, told in found if told]


def raw_lines(records: Iterable[Record], history: History) -> list[Line]:
    """Every event as it is stored, housekeeping included."""
    return [
        Line(f"{each.seq}. {each.type} {each.tool}".strip(), values=_columns(each), record=each) for each in records
    ]


def line(record: Record, history: History) -> Line | None:
    """None for the engine's housekeeping, such as an ordinary claim."""
    match record.type.partition(".")[0]:
        case "run":
            return _of_run(record)
        case "approval":
            return of_approval(record)
        case "call":
            return of_call(record, history)
        case "child":
            return of_child(record, history)
        case "thread":
            count = len(record.data["messages"])
            return Line(f"The agent sent along {counted(count, 'message')}", said=record.data["messages"])
    return of_model_or_sleep(record)


def waiting_for(parked: dict[str, Any]) -> str | None:
    return _WAITS[parked["reason"]].format(**parked) if parked["reason"] in _WAITS else None


def _of_run(record: Record) -> Line | None:
    data, actor = record.data, record.actor
    match record.type:
        case Type.CREATED:
            return _of_beginning(record)
        case Type.CLAIMED if data["recovered"]:
            return Line("Recovered after its worker was lost", "Finished steps were not redone.", "warn")
        case Type.INHERITED:
            return Line("Tainted by untrusted text that an earlier run of the conversation read", tone="warn")
        case Type.PARKED if wait := waiting_for(data):
            return Line(wait, tone="" if data["reason"] in (Wait.CHILD, Wait.SLOT) else "warn")
        case Type.PAUSED:
            return Line(f"Paused ({data['reason'].replace('_', ' ')})", data["detail"], "warn")
        case Type.RESUMED:
            return Line(
                f"{actor} resumed the run",
                data["note"],
                voice="said",
                values=present({"Budget": data["budget"] or None}),
            )
        case Type.COMPLETED:
            return Line("Completed", data.get("why", ""), "good")
        case Type.FAILED:
            return Line("Failed", data["error"], "bad", traceback=data.get("traceback", ""))
        case Type.CANCELLED:
            return Line("Cancelled", data["reason"], "bad")
    return None


def _of_beginning(record: Record) -> Line:
    data, fork = record.data, record.data.get("fork", {})
    title = f"Requested by {record.actor}" if record.actor else "Started from the command line"
    if fork:
        title = f"Forked by {fork['by']}, to go on afresh from step {fork['step']}"
    elif "ceilings" in data:
        title = "Delegated by its parent"
    is_text = isinstance(data["input"], str)
    given = {"Input": None if is_text else data["input"], "Context": data["context"] or None}
    given |= {"Prompt": fork.get("instructions"), "Model": fork.get("model")}
    return Line(title, data["input"] if is_text else "", voice="said", values=present(given))


def _rejection(record: Record) -> Line | None:
    if record.type is not Type.REFUSED or record.data["cause"] != "person":
        return None
    return Line(f"{record.actor} rejected {record.tool}, which did not run", record.data["reason"], "bad", "said")


def _columns(record: Record) -> dict[str, Any] | None:
    return present({"Actor": record.actor or None, "Approval": record.approval or None, "Data": record.data or None})
