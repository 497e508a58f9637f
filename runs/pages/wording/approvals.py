"""Who was asked, and what they decided and why."""

from runs.journal import Record, Type
from runs.pages.wording.lines import Line, present

_DECISIONS = {
    "approve": ("approved {tool}", "good"),
    "edit": ("edited the arguments of {tool}", "good"),
    "reject": ("rejected {tool}", "bad"),
    "retract": ("took back their approval of {tool}", "warn"),
    "happened": ("confirmed that {tool} happened", "good"),
    "answer": ("answered the question", "good"),
    "not_happened": ("confirmed that {tool} did not happen", "warn"),
}


def of_approval(record: Record) -> Line | None:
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
            values = present({"New arguments": data.get("edit"), "Warnings shown": data.get("warnings") or None})
            return Line(
                f"{record.actor} {did.format(tool=tool)}{via}", data.get("answer", data["reason"]), tone, "said", values
            )
        case Type.ESCALATED:
            return Line(f"Escalated to {', '.join(data['to'])}", tone="warn")
        case Type.CLOSED if data["state"] == "withdrawn":
            return Line(f"The approval for {tool} was withdrawn", data["reason"])
        case Type.CLOSED if data["state"] == "superseded" and "taken_back_by" not in data:
            return Line("The edited call needs more approval")
    return None
