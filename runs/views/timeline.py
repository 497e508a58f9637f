"""Puts events into words, for timelines, audit trails and the terminal."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from runs.history import History
from runs.journal import Record, Type, events
from runs.journal.events import signatories, signatory
from runs.journal.records import CreatedRecord
from runs.journal.values import IgnoredSignal, Message, StoredGrant
from runs.states import State, Wait
from sayso import codec
from sayso.builtin_tools import PLAN
from sayso.exceptions import InvalidValue
from sayso.options import UNDO_SUFFIX
from sayso.schedules import Timetable
from sayso.text import counted


@dataclass(frozen=True)
class Line:
    """One item of a timeline."""

    title: str
    text: str = ""
    tone: str = ""
    voice: str = ""
    """`said` for a person's words and `claim` for a model's. Without one, `text` is a fact."""
    values: dict[str, Any] | None = None
    traceback: str = ""
    until: datetime | None = None
    said: list[Message] | None = None
    run: str = ""
    """The id of another run that it is about."""
    record: Record | None = None


def without_nones(values: dict[str, Any]) -> dict[str, Any] | None:
    """Return the values that are not None, or None if there are none."""
    return {name: value for name, value in values.items() if value is not None} or None


_DECISIONS = {
    "approve": ("approved {tool}", "good"),
    "edit": ("edited the arguments of {tool}", "good"),
    "reject": ("rejected {tool}", "bad"),
    "revise": ("asked for changes to {tool}", "warn"),
    "retract": ("took back their approval of {tool}", "warn"),
    "happened": ("confirmed that {tool} happened", "good"),
    "answer": ("answered the question", "good"),
    "not_happened": ("confirmed that {tool} did not happen", "warn"),
}


def of_approval(record: Record) -> Line | None:
    """Describe an approval's event: who was asked, and what they decided and why."""
    tool = record.tool
    match record.type:
        case Type.OPENED if record.data["kind"] == "outcome":
            return Line(f"Asked an operator whether {tool} happened", record.data["reconcile"], "warn")
        case Type.OPENED if "refused" in record.data:
            why = str(InvalidValue(record.data["refused"]["problems"]))
            return Line("Asked again, since the agent could not use the answer", why, "warn")
        case Type.OPENED if record.data["kind"] == "question":
            return Line("Asked a person", record.data["args"]["question"], "warn", "claim")
        case Type.COMMENTED:
            return Line(f"{record.actor} commented", record.data["text"], voice="said")
        case Type.OPENED:
            terms = record.data["terms"]
            why = f"under the policy {terms['policy']}" if terms["policy"] else "since no policy allows it"
            text = "\n".join(filter(None, [(record.data["preview"] or {}).get("summary"), record.data["changed"]]))
            return Line(f"Asked for approval of {tool}, {why}", text, "warn", values={"Arguments": record.data["args"]})
        case Type.DECIDED:
            did, tone = _DECISIONS[record.data["decision"]]
            via = "" if record.data["via"] == "console" else f", through {record.data['via']}"
            via += ", in bulk" if record.data.get("bulk") else ""
            via += ", signed with a passkey" if "signature" in record.data else ""
            if grant := record.data.get("grant"):
                via += f", and allowed up to {counted(grant['calls'], 'more call')} like it"
            said = record.data.get("answer", record.data["reason"])
            text, value = (said, None) if isinstance(said, str) else ("", said)
            given = {"New arguments": record.data.get("edit"), "Answer": value}
            given |= {"Grant": _grant_values(record.approval, grant)} if grant else {}
            values = without_nones(given | {"Warnings shown": record.data.get("warnings") or None})
            return Line(f"{_who(record)} {did.format(tool=tool)}{via}", text, tone, "said", values)
        case Type.GRANT_REVOKED:
            return Line(
                f"{record.actor} revoked the grant for more calls of {tool}",
                tone="warn",
                values={"Grant": record.approval},
            )
        case Type.CLOSED if "grant" in record.data:
            return Line(
                f"{tool} was released by the grant of {record.data['granted_by']}",
                tone="good",
                values={"Grant": record.data["grant"]},
            )
        case Type.ESCALATED:
            return Line(f"Escalated to {', '.join(record.data['to'])}", tone="warn")
        case Type.CLOSED if record.data["state"] == "withdrawn":
            return Line(f"The approval for {tool} was withdrawn", record.data["reason"])
        case Type.CLOSED if record.data["state"] == "superseded" and "taken_back_by" not in record.data:
            return Line("The edited call needs more approval")
    return None


def _who(record: Record) -> str:
    return signatory(record.actor, record.data.get("for_user"))


def _grant_values(grant_id: str, grant: StoredGrant) -> dict[str, Any] | None:
    bounds = {"Only with": grant["same"] or None, "At most, in all": grant["total"] or None}
    return without_nones({"Id": grant_id, "Until": f"{grant['until']:%Y-%m-%d %H:%M %Z}", **bounds})


_SOURCES = {
    "tool": "Ran {tool}",
    "late": "{tool} answered late: it happened",
    "reconcile": "The tool's own check found that {tool} happened",
    "duplicate": "Did not run {tool} again: an earlier call with the same key did it",
    "operator": "{actor} supplied a result for {tool}, which did not run",
    "person": "{tool} counts as done",
}


def of_call(record: Record, history: History) -> Line | None:
    """Describe a tool call's event."""
    step = history.steps[(record.step or 0) - 1]
    tool, error, trace = record.tool or step.tool, record.data.get("error") or "", record.data.get("traceback", "")
    attempt = f" (attempt {number})" if (number := record.data.get("attempt", 1)) > 1 else ""
    match record.type:
        case Type.INTENDED:
            by = signatories(record.data)
            allowed = (
                f"allowed by the policy {record.data['policy']}" if record.data.get("policy") else "allowed as a read"
            )
            authority = f"approved by {' and '.join(by)}" if by else allowed
            if grant := record.data.get("grant"):
                authority = f"under grant {grant}, given by {record.data['approvers'][0]}"
            return Line(
                f"Started {tool}{attempt}, {authority}",
                record.data.get("summary", ""),
                values={"Key": record.data["key"]},
            )
        case Type.PROPOSED if "action" in record.data:
            return Line(f"The agent asked for {tool}", values={"Arguments": record.data["asked"]})
        case Type.PROPOSED | Type.ALLOWED if "grant" in record.data:
            title = f"The agent may run {tool}, under grant {record.data['grant']}"
            return Line(f"{title}, given by {record.data['approvers'][0]}")
        case Type.ALLOWED:
            return Line(f"The agent may run {tool}")
        case Type.DELAYED:
            summary = (record.data["preview"] or {}).get("summary") or ""
            title = f"{tool} was delayed, so that it can be stopped"
            return Line(title, summary, "warn", values={"Arguments": record.data["args"]}, until=record.data["until"])
        case Type.REFUSED if "stopped" in record.data:
            return _rejection(record)
        case Type.PROGRESS:
            return Line(f"{tool} is under way", record.data["text"])
        case Type.RETRYING:
            return Line(
                f"{tool} failed{attempt}, and waits to be tried again",
                error,
                "warn",
                "",
                None,
                trace,
                record.data["retry_at"],
            )
        case Type.UNKNOWN:
            return Line(f"It is not known whether {tool} happened{attempt}", error, "bad", traceback=trace)
        case Type.NOT_HAPPENED if not record.actor:
            return Line(f"{tool} was found not to have happened", tone="warn")
        case Type.LATE:
            title = (
                f"A late answer came from attempt {record.data['attempt']} of {tool}: it {'failed' if error else 'ran'}"
            )
            return Line(title, error, "warn", values=without_nones({"Result": record.data["result"]}))
        case Type.FELL_BACK:
            return Line(f"{tool} is unavailable, so the call goes to {record.data['to']}", tone="warn")
        case Type.LISTENING:
            return Line("Began to wait for a signal", f"Its key is {record.data['key']}", until=record.data["until"])
        case Type.SUCCEEDED if signal := record.data.get("signal"):
            via = "" if signal["via"] in ("console", signal["by"]) else f", through {signal['via']}"
            title = f"Heard a signal from {signal['by']}{via}" + ", with untrusted text" * ("untrusted" in record.data)
            values = without_nones({"Data": record.data["result"]})
            return Line(title, _ignored(record.data["ignored"]), "good", values=values)
        case Type.CALL_FAILED if "timed_out" in record.data:
            return Line(
                "The wait for a signal timed out", f"{error} {_ignored(record.data['ignored'])}".strip(), "warn"
            )
        case Type.SUCCEEDED if record.data["source"] == "answer":
            return Line("The agent has the answer")
        case Type.SUCCEEDED if record.data["source"] == "excerpt":
            return Line("Read on in a result that was cut for the model", values={"Arguments": step.args})
        case Type.SUCCEEDED if record.data["source"] == "memory":
            return Line("Updated its plan" if tool == PLAN else "Wrote a note", values={"Arguments": step.args})
        case Type.SUCCEEDED:
            title = _SOURCES[record.data["source"]].format(tool=tool, actor=record.actor)
            title += ", which returned untrusted text" if record.data.get("untrusted") else ""
            tone = "bad" if "unverified" in record.data else "" if step.effect == "read" else "good"
            return Line(
                title,
                record.data.get("unverified")
                or "Whatever it changed in the workspace was not kept." * ("unsaved" in record.data),
                tone,
                values={"Arguments": step.args, "Result": record.data["result"]},
            )
        case Type.CALL_FAILED:
            title = (
                f"The call of {tool} was invalid" if record.data.get("invalid") else f"{tool} failed, and had no effect"
            )
            return Line(title, error, "bad", values={"Arguments": step.args}, traceback=trace)
        case Type.REFUSED if record.data["cause"] == "withdrawn":
            return Line(f"{tool or 'The sleep'} was withdrawn, and did not run", record.data["reason"])
        case Type.REPLACED:
            title = f"{record.actor} set step {record.step} aside, since the code no longer asks for it"
            return Line(title, values=without_nones({"Arguments": step.asked}))
        case Type.REFUSED if record.data["cause"] != "person":
            why = (
                f"{record.actor} had already turned down the same call."
                if record.data["cause"] == "repeat"
                else record.data["reason"]
            )
            return Line(f"{tool} was refused, and did not run", why, "bad", values={"Arguments": step.args})
    return None


def _ignored(signals: list[IgnoredSignal]) -> str:
    senders = ", ".join(dict.fromkeys(each["by"] for each in signals))
    return f"It ignored what was sent with this key by {senders}, whom it does not hear." if senders else ""


def of_child(data: events.ChildEnded, agent: str) -> Line:
    flags = f", flagged {', '.join(data['flags']).replace('_', ' ')}" if data["flags"] else ""
    tone = "bad" if data["state"] != State.COMPLETED else "warn" if flags else "good"
    title = f"The child {agent} {'was ' * (data['state'] == State.CANCELLED)}{data['state']}{flags}"
    if data.get("interrupted"):
        title, tone = f"The child {agent} was interrupted{flags}", "warn" if flags else ""
    writes = [{name: each[name] for name in ("tool", "status", "args", "result")} for each in data["writes"]]
    values = without_nones({"Output": data["output"], "Writes": writes or None})
    return Line(title, data["error"] or "", tone, values=values, run=data["child"])


def of_model_or_sleep(record: Record) -> Line:
    match record.type:
        case Type.REPLIED:
            asked = ", ".join(part["tool"] for part in record.data["parts"] if part["kind"] == "call")
            said = "\n\n".join(part["text"] for part in record.data["parts"] if part["kind"] == "text")
            who = f"The fallback model, {record.data['model']}," if record.data["flags"] else "The model"
            title = f"{who} asked for {codec.as_text(asked)}" if asked else f"{who} answered"
            thought = "\n\n".join(part["text"] for part in record.data["parts"] if part["kind"] == "thinking")
            values = without_nones({"Thinking": thought.strip() or None, "Correction": record.data.get("correction")})
            return Line(title, said.strip(), voice="claim", values=values)
        case Type.MODEL_FAILED if record.data["fault"] == events.STOPPED:
            return Line(f"The reply of {record.data['model']} was stopped", record.data.get("words", ""))
        case Type.MODEL_FAILED:
            return Line(
                f"The call to {record.data['model']} failed ({record.data['fault'].replace('_', ' ')})",
                record.data["error"],
                "warn",
            )
        case Type.SLEPT:
            return Line("Went to sleep", until=record.data["until"])
        case Type.WOKE:
            return Line("Woke up")
    return Line(f"An event of the type {record.type}")


_WAITS: dict[str, str] = {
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
    """Return a line for each event that is not housekeeping."""
    return [replace(found, record=record) for record in records if (found := line(record, history))]


def trouble_lines(records: Iterable[Record], history: History) -> list[Line]:
    """Return the lines for the filter "Went wrong", with a line of its own for each rejection.

    The full timeline tells of a rejection at its vote, which is not among these events.
    """
    found = [(each, _rejection(each) or line(each, history)) for each in records]
    return [replace(told, record=record) for record, told in found if told]


def raw_lines(records: Iterable[Record], history: History) -> list[Line]:
    """Return a line for every event as it is stored, housekeeping included."""
    return [
        Line(f"{each.seq}. {each.type} {each.tool}".strip(), values=_columns(each), record=each) for each in records
    ]


def line(record: Record, history: History) -> Line | None:
    """Describe one event. Return None for the engine's housekeeping, such as an ordinary claim."""
    match record.type:
        case Type.MASKED:  # It belongs to no step, and an undo or a fork has one before it has any.
            return None
        case Type.CHILD_STARTED if record.tool.endswith(UNDO_SUFFIX):
            return Line("Began to undo writes, in a run of their own", run=record.data["child"])
        case Type.CHILD_STARTED:
            args = history.steps[(record.step or 0) - 1].args
            return Line(f"Delegated to {record.tool}", run=record.data["child"], values={"Arguments": args})
        case Type.CHILD_ENDED:
            return of_child(record.data, record.tool)
        case Type.SAID:
            count = len(record.data["messages"])
            return Line(f"The agent sent along {counted(count, 'message')}", said=record.data["messages"])
    match record.type.partition(".")[0]:
        case "run":
            return _of_run(record)
        case "approval":
            return of_approval(record)
        case "call" | "signal":
            return of_call(record, history)
    return of_model_or_sleep(record)


def waiting_for(parked: events.Parked) -> str | None:
    """Say what a parked run waits for, from the data of its `run.parked` event."""
    return _WAITS[parked["reason"]].format(**parked) if parked["reason"] in _WAITS else None


def _of_run(record: Record) -> Line | None:
    actor = record.actor
    match record.type:
        case Type.CREATED:
            return _of_beginning(record)
        case Type.CLAIMED if record.data["recovered"]:
            return Line("Recovered after its worker was lost", "Finished steps were not redone.", "warn")
        case Type.UNDO_REQUESTED:
            wanted = [f"{each['tool']} (step {each['step']})" for each in record.data["writes"]]
            return Line(
                f"{record.actor or 'Its parent'} asked to undo these, in this order", ", ".join(wanted) or "None"
            )
        case Type.UNDO_NOTED:
            return Line("Noted that an operator has undone calls of earlier turns", "\n".join(record.data["calls"]))
        case Type.INHERITED:
            return Line("Tainted by untrusted text that an earlier run of the conversation read", tone="warn")
        case Type.WORKSPACE_SET if "rewound" in record.data:
            return Line(f"Took back what {counted(len(record.data['rewound']), 'step')} had changed in the workspace")
        case Type.PARKED if wait := waiting_for(record.data):
            return Line(wait, tone="" if record.data["reason"] in (Wait.CHILD, Wait.SLOT) else "warn")
        case Type.PAUSED:
            return Line(f"Paused ({record.data['reason'].replace('_', ' ')})", record.data["detail"], "warn")
        case Type.RESUMED:
            return Line(
                f"{actor} resumed the run" + (" with today's call" if "afresh" in record.data else ""),
                record.data["note"],
                voice="said",
                values=without_nones({"Budget": record.data["budget"] or None}),
            )
        case Type.COMPLETED:
            return Line("Completed", record.data.get("why", ""), "good")
        case Type.FAILED:
            return Line("Failed", record.data["error"], "bad", traceback=record.data.get("traceback", ""))
        case Type.CANCELLED if "interrupted_by" in record.data:
            return Line("Interrupted", record.data["reason"])
        case Type.CANCELLED:
            return Line("Cancelled", record.data["reason"], "bad")
    return None


def _of_beginning(record: CreatedRecord) -> Line:
    data, fork = record.data, record.data.get("fork", {})
    title = f"Requested by {record.actor}" if record.actor else "Started from the command line"
    if fork:
        title = f"Forked by {fork['by']}, to go on afresh from step {fork['step']}"
    elif schedule := data.get("schedule"):
        how = f"{schedule['by']} pressed Run now on its schedule" if schedule["by"] else "Started by its schedule"
        title = f"{how} ({Timetable(schedule['cron'], schedule['tz'])})"
    elif "ceilings" in data:
        title = "Delegated by its parent"
    is_text = isinstance(data["input"], str)
    given = {"Input": None if is_text else data["input"], "Context": data["context"] or None}
    given |= {"Prompt": fork.get("instructions"), "Model": fork.get("model")}
    return Line(title, data["input"] if is_text else "", voice="said", values=without_nones(given))


def _rejection(record: Record) -> Line | None:
    if record.type is not Type.REFUSED or record.data["cause"] != "person":
        return None
    did, tone = ("asked for changes to", "warn") if record.data.get("revise") else ("rejected", "bad")
    did = "stopped" if "stopped" in record.data else did
    return Line(f"{_who(record)} {did} {record.tool}, which did not run", record.data["reason"], tone, "said")


def _columns(record: Record) -> dict[str, Any] | None:
    return without_nones(
        {"Actor": record.actor or None, "Approval": record.approval or None, "Data": record.data or None}
    )
