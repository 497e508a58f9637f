"""Stores a tool's preview, and compares what is true now with what an approver was shown."""

from decimal import Decimal, InvalidOperation
from typing import Any

from runs.engine.attempts import Ending, Outcome
from runs.steps import Step
from sayso import Preview, Tool, codec, sizes
from sayso.schema_dialects import standardized


def stored(outcome: Outcome) -> dict[str, Any]:
    """What a preview hook gave, as the journal keeps it: `{"error": ...}` if it failed."""
    preview = Preview(outcome.result) if isinstance(outcome.result, str) and outcome.result.strip() else outcome.result
    if outcome.ending is not Ending.RETURNED:
        return {"error": outcome.error}
    if not isinstance(preview, Preview):
        return {"error": f"The preview hook returned a {type(preview).__name__}, not a Preview."}
    changes = {str(label): list(pair) for label, pair in (preview.changes or {}).items()}
    text = {**vars(preview), "changes": changes, "attachments": []}
    if sizes.exceeds(text, sizes.MAX_RESULT_BYTES):
        return {
            "error": f"The preview is larger than {sizes.MAX_RESULT_BYTES >> 20} MB. Attach what is long as a file."
        }
    return dict(codec.decode(codec.encode(text | {"attachments": [*preview.attachments]})))


def what_changed(step: Step, tool: Tool, args: dict[str, Any], preview: dict[str, Any] | None) -> str:
    """Why the step's approval no longer covers this call, or nothing if it does or there is none."""
    if step.grant is None:
        return ""
    if step.grant.taken_back_by:
        return f"{step.grant.taken_back_by} took back their approval."
    shown = step.asks[-1].data
    if (standardized(shown["schema"]), shown["effect"]) != (tool.schema, tool.effect):
        return "The tool itself has changed since this was approved."
    if not _same(step.args, args):
        return "The tool adjusts the approved values, so these are the ones that it would use."
    # An editor who reviewed the edit's own preview consented to that one.
    reviewed = step.edit.data.get("preview") if step.edit and step.grant.edited else None
    before = reviewed if reviewed and "error" not in reviewed else shown["preview"] or {}
    # Its own first attempt may be what changed the facts, and the other side will drop the repeat.
    if step.doubts or before.get("basis") is None:
        return ""
    if preview and "error" in preview:
        return "The facts that the approval rested on could not be checked again."
    if codec.fingerprint(before["basis"]) != codec.fingerprint((preview or {}).get("basis")):
        edited = step.grant.edited
        return "The edit changes what it rests on." if edited else "The facts have changed since this was approved."
    return ""


def _same(approved: Any, validated: Any) -> bool:
    """Equal but for spelling: 12.5 for the decimal "12.5", or a set's members in another order."""
    if isinstance(approved, dict) and isinstance(validated, dict):
        return approved.keys() == validated.keys() and all(_same(approved[key], validated[key]) for key in approved)
    if isinstance(approved, list) and isinstance(validated, list) and len(approved) == len(validated):
        reordered = sorted(map(codec.fingerprint, approved)) == sorted(map(codec.fingerprint, validated))
        return reordered or all(map(_same, approved, validated))
    if isinstance(approved, int | float) and isinstance(validated, str):
        try:
            return Decimal(str(approved)) == Decimal(validated)
        except InvalidOperation:
            return False
    return bool(approved == validated)
