"""What tools, children and models did."""

from runs.history import History
from runs.journal import Record, Type
from runs.pages.wording.lines import Line, present
from runs.states import State
from sayso import codec
from sayso.memory import PLAN

_SOURCES = {
    "tool": "Ran {tool}",
    "late": "{tool} answered late: it happened",
    "reconcile": "The tool's own check found that {tool} happened",
    "duplicate": "Did not run {tool} again: an earlier call with the same key did it",
    "operator": "{actor} supplied a result for {tool}, which did not run",
    "person": "{tool} counts as done",
}


def of_call(record: Record, history: History) -> Line | None:
    data, step = record.data, history.steps[(record.step or 0) - 1]
    tool, error, trace = record.tool or step.tool, data.get("error", ""), data.get("traceback", "")
    attempt = f" (attempt {data['attempt']})" if data.get("attempt", 1) > 1 else ""
    match record.type:
        case Type.INTENDED:
            by = data.get("approvers")
            allowed = f"allowed by the policy {data['policy']}" if data.get("policy") else "allowed as a read"
            authority = f"approved by {' and '.join(by)}" if by else allowed
            return Line(f"Started {tool}{attempt}, {authority}", data.get("summary", ""), values={"Key": data["key"]})
        case Type.PROPOSED if "action" in data:
            return Line(f"The agent asked for {tool}", values={"Arguments": data["asked"]})
        case Type.ALLOWED:
            return Line(f"The agent may run {tool}")
        case Type.PROGRESS:
            return Line(f"{tool} is under way", data["text"])
        case Type.RETRYING:
            return Line(
                f"{tool} failed{attempt}, and waits to be tried again", error, "warn", "", None, trace, data["retry_at"]
            )
        case Type.UNKNOWN:
            return Line(f"It is not known whether {tool} happened{attempt}", error, "bad", traceback=trace)
        case Type.NOT_HAPPENED if not record.actor:
            return Line(f"{tool} was found not to have happened", tone="warn")
        case Type.LATE:
            title = f"A late answer came from attempt {data['attempt']} of {tool}: it {'failed' if error else 'ran'}"
            return Line(title, error, "warn", values=present({"Result": data["result"]}))
        case Type.FELL_BACK:
            return Line(f"{tool} is unavailable, so the call goes to {data['to']}", tone="warn")
        case Type.SUCCEEDED if data["source"] == "answer":
            return Line("The agent has the answer")
        case Type.SUCCEEDED if data["source"] == "excerpt":
            return Line("Read on in a result that was cut for the model", values={"Arguments": step.args})
        case Type.SUCCEEDED if data["source"] == "memory":
            return Line("Updated its plan" if tool == PLAN else "Wrote a note", values={"Arguments": step.args})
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
        case Type.REFUSED if data["cause"] == "withdrawn":
            return Line(f"{tool} was withdrawn, and did not run", data["reason"])
        case Type.REFUSED if data["cause"] != "person":
            why = f"{record.actor} had already rejected the same call." if data["cause"] == "repeat" else data["reason"]
            return Line(f"{tool} was refused, and did not run", why, "bad", values={"Arguments": step.args})
    return None


def of_child(record: Record, history: History) -> Line:
    data, agent = record.data, record.tool
    if record.type is Type.CHILD_STARTED:
        return Line(
            f"Delegated to {agent}", run=data["child"], values={"Arguments": history.steps[(record.step or 0) - 1].args}
        )
    flags = f", flagged {', '.join(data['flags']).replace('_', ' ')}" if data["flags"] else ""
    tone = "bad" if data["state"] != State.COMPLETED else "warn" if flags else "good"
    title = f"The child {agent} {'was ' * (data['state'] == State.CANCELLED)}{data['state']}{flags}"
    writes = [{name: each[name] for name in ("tool", "status", "args", "result")} for each in data["writes"]]
    values = present({"Output": data["output"], "Writes": writes or None})
    return Line(title, data["error"] or "", tone, values=values, run=data["child"])


def of_model_or_sleep(record: Record) -> Line:
    data = record.data
    match record.type:
        case Type.REPLIED:
            asked = ", ".join(part["tool"] for part in data["parts"] if part["kind"] == "call")
            said = "\n\n".join(part["text"] for part in data["parts"] if part["kind"] == "text")
            who = f"The fallback model, {data['model']}," if data["flags"] else "The model"
            title = f"{who} asked for {codec.as_text(asked)}" if asked else f"{who} answered"
            thought = "\n\n".join(part["text"] for part in data["parts"] if part["kind"] == "thinking")
            values = present({"Thinking": thought.strip() or None, "Correction": data.get("correction")})
            return Line(title, said.strip(), voice="claim", values=values)
        case Type.MODEL_FAILED:
            return Line(
                f"The call to {data['model']} failed ({data['fault'].replace('_', ' ')})", data["error"], "warn"
            )
        case Type.SLEPT:
            return Line("Went to sleep", until=data["until"])
        case Type.WOKE:
            return Line("Woke up")
    return Line(f"An event of the type {record.type}")
