"""Puts events into words, for a run's timeline, an approval's audit trail and the terminal."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from runs.history import History
from runs.journal import Record, Type
from runs.states import Wait
from sayso import codec

_DECISIONS = {
    "approve": ("approved {tool}", "good"),
    "edit": ("edited the arguments of {tool}", "good"),
    "reject": ("rejected {tool}", "bad"),
    "happened": ("confirmed that {tool} happened", "good"),
    "answer": ("answered the question", "good"),
    "not_happened": ("confirmed that {tool} did not happen", "warn"),
}
_SOURCES = {
    "memory": "{tool} was saved",
    "tool": "Ran {tool}",
    "late": "{tool} answered late: it happened",
    "reconcile": "The tool's own check found that {tool} happened",
    "duplicate": "Did not run {tool} again: an earlier call with the same key did it",
    "operator": "{actor} supplied a result for {tool}, which did not run",
    "person": "{tool} counts as done",
}
_WAITS = {
    Wait.TURN: "Waiting for its turn: the run that it continues has not ended",
    Wait.DUPLICATE: "Waiting for an earlier call with the same key",
    Wait.BREAKER: "Waiting: the breaker of {awaits} is open after repeated failures",
    Wait.HOLD: "Waiting: {awaits} is on hold",
}


@dataclass(frozen=True)
class Line:
    title: str
    text: str = ""
    tone: str = ""
    voice: str = ""
    """`said` for a person's words and `claim` for a model's. Without one, `text` is a fact."""
    values: dict[str, Any] | None = None
    traceback: str = ""
    until: datetime | None = None
    run: str = ""
    """The id of another run that it is about."""
    record: Record | None = None

    @property
    def is_long(self) -> bool:
        """Too long to stand among a hundred others."""
        return len(self.text) > 10_000 or len(repr(self.values)) > 5000


def lines(records: Iterable[Record], history: History) -> list[Line]:
    return [replace(found, record=record) for record in records if (found := line(record, history))]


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
            return _of_approval(record)
        case "call":
            return _of_call(record, history)
    return _of_model_or_sleep(record)


def waiting_for(parked: dict[str, Any]) -> str | None:
    return _WAITS[parked["reason"]].format(**parked) if parked["reason"] in _WAITS else None


def _of_run(record: Record) -> Line | None:
    data, actor = record.data, record.actor
    match record.type:
        case Type.CREATED:
            title = f"Requested by {actor}" if actor else "Started from the command line"
            is_text = isinstance(data["input"], str)
            given = {"Input": None if is_text else data["input"], "Context": data["context"] or None}
            return Line(title, data["input"] if is_text else "", voice="said", values=_present(given))
        case Type.CLAIMED if data["recovered"]:
            return Line("Recovered after its worker was lost", "Finished steps were not redone.", "warn")
        case Type.INHERITED:
            return Line("Tainted by untrusted text that an earlier run of the conversation read", tone="warn")
        case Type.PARKED if wait := waiting_for(data):
            return Line(wait, tone="warn")
        case Type.PAUSED:
            return Line(f"Paused ({data['reason'].replace('_', ' ')})", data["detail"], "warn")
        case Type.RESUMED:
            return Line(
                f"{actor} resumed the run",
                data["note"],
                voice="said",
                values=_present({"Budget": data["budget"] or None}),
            )
        case Type.COMPLETED:
            return Line("Completed", tone="good")
        case Type.FAILED:
            return Line("Failed", data["error"], "bad", traceback=data.get("traceback", ""))
        case Type.CANCELLED:
            return Line("Cancelled", data["reason"], "bad")
    return None


def _of_approval(record: Record) -> Line | None:
    data, tool = record.data, record.tool
    match record.type:
        case Type.OPENED if data["kind"] == "outcome":
            return Line(f"Asked an operator whether {tool} happened", data["reconcile"], "warn")
        case Type.OPENED if data["kind"] == "question":
            return Line("Asked a person", data["args"]["question"], "warn", "claim")
        case Type.COMMENTED:
            return Line(f"{record.actor} commented", data["text"], voice="said")
        case Type.OPENED:
            terms = data["terms"]
            why = f"under the policy {terms['policy']}" if terms["policy"] else "since no policy allows it"
            text = "\n".join(filter(None, [(data["preview"] or {}).get("summary"), data["changed"]]))
            return Line(f"Asked for approval of {tool}, {why}", text, "warn", values={"Arguments": data["args"]})
        case Type.DECIDED:
            did, tone = _DECISIONS[data["decision"]]
            via = "" if data["via"] == "console" else f", through {data['via']}"
            via += ", in bulk" if data.get("bulk") else ""
            values = _present({"New arguments": data.get("edit"), "Warnings shown": data.get("warnings") or None})
            return Line(
                f"{record.actor} {did.format(tool=tool)}{via}", data.get("answer", data["reason"]), tone, "said", values
            )
        case Type.ESCALATED:
            return Line(f"Escalated to {', '.join(data['to'])}", tone="warn")
        case Type.CLOSED if data["state"] == "withdrawn":
            return Line(f"The question about {tool} was withdrawn", data["reason"])
        case Type.CLOSED if data["state"] == "superseded":
            return Line("The edited call needs more approval")
    return None


def _of_call(record: Record, history: History) -> Line | None:
    data, step = record.data, history.steps[(record.step or 0) - 1]
    tool, error, trace = record.tool or step.tool, data.get("error", ""), data.get("traceback", "")
    attempt = f" (attempt {data['attempt']})" if data.get("attempt", 1) > 1 else ""
    match record.type:
        case Type.INTENDED:
            by = data.get("approvers")
            authority = f"approved by {' and '.join(by)}" if by else f"allowed by the policy {data.get('policy')}"
            return Line(f"Started {tool}{attempt}, {authority}", data.get("summary", ""), values={"Key": data["key"]})
        case Type.PROGRESS:
            return Line(f"{tool} is under way", data["text"])
        case Type.RETRYING:
            return Line(
                f"{tool} failed{attempt}; it will be tried again", error, "warn", "", None, trace, data["retry_at"]
            )
        case Type.UNKNOWN:
            return Line(f"It is not known whether {tool} happened{attempt}", error, "bad", traceback=trace)
        case Type.NOT_HAPPENED if not record.actor:
            return Line(f"{tool} was found not to have happened", tone="warn")
        case Type.LATE:
            title = f"A late answer came from attempt {data['attempt']} of {tool}: it {'failed' if error else 'ran'}"
            return Line(title, error, "warn", values=_present({"Result": data["result"]}))
        case Type.FELL_BACK:
            return Line(f"{tool} is unavailable, so the call goes to {data['to']}", tone="warn")
        case Type.SUCCEEDED if data["source"] == "answer":
            return Line("The agent has the answer")
        case Type.SUCCEEDED:
            title = _SOURCES[data["source"]].format(tool=tool, actor=record.actor)
            title += ", which returned untrusted text" if data.get("untrusted") else ""
            tone = "bad" if "unverified" in data else "" if step.effect == "read" else "good"
            return Line(
                title, data.get("unverified", ""), tone, values={"Arguments": step.args, "Result": data["result"]}
            )
        case Type.CALL_FAILED:
            title = f"The call of {tool} was invalid" if data.get("invalid") else f"{tool} failed, and had no effect"
            return Line(title, error, "bad", values={"Arguments": step.args}, traceback=trace)
        case Type.REFUSED if data["cause"] != "person":
            why = f"{record.actor} had already rejected the same call." if data["cause"] == "repeat" else data["reason"]
            return Line(f"{tool} was refused, and did not run", why, "bad", values={"Arguments": step.args})
    return None


def _of_model_or_sleep(record: Record) -> Line:
    data = record.data
    match record.type:
        case Type.REPLIED:
            asked = ", ".join(part["tool"] for part in data["parts"] if part["kind"] == "call")
            said = "\n\n".join(part["text"] for part in data["parts"] if part["kind"] == "text")
            who = f"The fallback model, {data['model']}," if data["flags"] else "The model"
            title = f"{who} asked for {codec.as_text(asked)}" if asked else f"{who} answered"
            thought = "\n\n".join(part["text"] for part in data["parts"] if part["kind"] == "thinking")
            values = _present({"Thinking": thought.strip() or None, "Correction": data.get("correction")})
            return Line(title, said.strip(), voice="claim", values=values)
        case Type.MODEL_FAILED:
            return Line(
                f"The call to {data['model']} failed ({data['fault'].replace('_', ' ')})", data["error"], "warn"
            )
        case Type.SLEPT:
            return Line("Went to sleep", until=data["until"])
    return Line("Woke up")


def _columns(record: Record) -> dict[str, Any] | None:
    return _present({"Actor": record.actor or None, "Approval": record.approval or None, "Data": record.data or None})


def _present(values: dict[str, Any]) -> dict[str, Any] | None:
    return {name: value for name, value in values.items() if value is not None} or None
