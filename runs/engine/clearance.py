"""Decides whether a call may start now. It runs in full before every attempt."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from runs import clock
from runs.engine import business_keys
from runs.engine.attempts import AttemptResult, Ending
from runs.engine.business_keys import KeyUse
from runs.engine.writer import Writer, args_hash, columns, entry, filled_in
from runs.gate import Proposal, Verdict
from runs.journal import Change, Entry, Type
from runs.models import Run
from runs.steps import Step
from sayso import Preview, Tool, codec, sizes
from sayso.builtin_tools import Memory, Question
from sayso.exceptions import InvalidValue, suggest
from sayso.schema_dialects import standardized
from sayso.tools import Effect

# When a call goes to its tool's `fallback`, and which tool a step has come to.

Offered = Callable[[str], Tool | None]


def tool_for(step: Step, offered: Offered) -> Tool | None:
    tool = offered(step.asked_tool)
    while tool and tool.name != step.tool:
        tool = tool.fallback
    return tool


def standing_in(writer: Writer, step: Step, tool: Tool) -> Tool | None:
    """The fallback, while the tool's breaker is open and if no attempt of this call was ever in doubt."""
    is_safe = tool.fallback and not step.doubts and not step.was_unknown
    return tool.fallback if is_safe and writer.breakers.open_until(circuit(tool)) else None


def circuit(tool: Tool) -> str:
    return f"tool {tool.name}"


# Stores a tool's preview, and compares what is true now with what an approver was shown.


def stored(outcome: AttemptResult) -> dict[str, Any]:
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


# Decides whether a call may start now: validate, policy, duplicates, preview, and the re-check of an approval.
#
# It runs in full before every attempt. What it cannot clear has failed, is refused, or is put to a person.

MAX_ASKS = 5

Previewer = Callable[[dict[str, Any]], dict[str, Any] | None]


class Cleared(NamedTuple):
    tool: Tool
    args: dict[str, Any]
    verdict: Verdict
    business: KeyUse | None
    summary: str | None

    @property
    def basis(self) -> dict[str, Any]:
        more = {"summary": self.summary, "business": self.business and self.business.digest}
        return {**self.verdict.basis, **{name: value for name, value in more.items() if value}}


def clear(writer: Writer, step: Step, tool: Tool, take_preview: Previewer, *, ahead: bool = False) -> Cleared | Change:
    """Leave to start, or else what to record.

    `ahead` is for a call whose turn has not come. It may be refused or put to a person, but it takes no business key,
    and for all else the answer is an empty change.
    """
    if spent := _out_of_attempts(step, tool):
        return _stop(step, entry(step, Type.CALL_FAILED, tool, error=spent))
    try:
        args, undone = _validated(step, tool)
        digest = business_keys.digest(tool, args)
    except InvalidValue as invalid:
        return _stop(step, entry(step, Type.CALL_FAILED, tool, error=str(invalid), invalid=True))

    writer.hide(tool, args)
    proposal = Proposal(writer.run, writer.history, step, tool, args, writer.journal.authority)
    if isinstance(tool, Question):
        return _opened(writer.gate.ask_question(proposal), proposal)
    if isinstance(tool, Memory):
        return Change() if ahead else Change.of(entry(step, Type.SUCCEEDED, tool, args=args, **tool.outcome))
    return _judged(writer, proposal, digest, undone, take_preview, ahead)


def _judged(
    writer: Writer, proposal: Proposal, digest: str, undone: str, take_preview: Previewer, ahead: bool
) -> Cleared | Change:
    step, tool, args = proposal.step, proposal.tool, proposal.args
    verdict = _not_its_own(writer, tool) or writer.gate.judge(proposal)
    if verdict.then == "deny":
        refusal = entry(step, Type.REFUSED, tool, args, reason=verdict.reason, cause="policy", **verdict.basis)
        return _stop(step, refusal)

    business = business_keys.look_up(writer.run, step, tool, digest) if digest else None
    if business and business.first:
        return Change() if ahead else business_keys.follow(writer, step, tool, args, business)
    if verdict.then == "ask" and (earlier := writer.history.rejections.get(args_hash(tool.name, args))):
        refusal = entry(step, Type.REFUSED, tool, args, reason=earlier.data["reason"], cause="repeat")
        return _stop(step, replace(refusal, actor=earlier.actor))
    # Only now, so that an outage lets through no call that is denied, rejected or done already.
    if fallback := standing_in(writer, step, tool):
        fell_back = entry(step, Type.FELL_BACK, tool, to=fallback.name, business=digest)
        return Change() if ahead else business_keys.taking(writer.run, step, business) + fell_back
    if ahead and verdict.then == "allow" and not step.grant:
        return Change()

    needs_preview = verdict.then == "ask" or step.grant or (tool.effect is not Effect.READ and not step.attempts)
    preview = take_preview(args) if needs_preview else None
    changed = undone or what_changed(step, tool, args, preview)
    if verdict.then == "allow" and not changed:
        return Cleared(tool, args, verdict, business, (preview or {}).get("summary"))
    shown = {"preview": preview, "changed": changed, "edit_undone": bool(undone), "business": digest}
    return _ask(writer, proposal, verdict, shown, None if ahead else business)


def no_such_tool(step: Step, known: Iterable[str]) -> Change:
    error = f"There is no tool {step.tool[:80]!r}. {suggest(step.tool, known)}"
    return _stop(step, entry(step, Type.CALL_FAILED, error=error, invalid=True))


def intent(run: Run, step: Step, cleared: Cleared, **data: Any) -> Change:
    """The promise that a call may be about to happen. It commits only while the run and the rules are unchanged."""
    data |= {"attempt": step.attempts + 1, "key": step.key(run), **cleared.basis}
    intended = columns(step, Type.INTENDED, cleared.tool, cleared.args, data)
    approval = step.grant.approval if step.grant else ""
    return reservations(run, step, cleared) + Entry(Type.INTENDED, approval=approval, **intended)


def reservations(run: Run, step: Step, cleared: Cleared) -> Change:
    return business_keys.taking(run, step, cleared.business) + cleared.verdict.reserve


def _not_its_own(writer: Writer, tool: Tool) -> Verdict | None:
    if tool.agent in (None, writer.run.agent):
        return None
    return Verdict("deny", f"Only the agent {tool.agent!r} may call {tool.name}. Delegate to it.")


def _ask(
    writer: Writer, proposal: Proposal, verdict: Verdict, shown: dict[str, Any], business: KeyUse | None
) -> Change:
    step, tool, args = proposal.step, proposal.tool, proposal.args
    why = shown["changed"] or verdict.reason
    if step.doubts or (len(step.asks) >= MAX_ASKS and not (step.grant and step.grant.edited)):
        reason = f"{why or 'It now needs an approval.'} " + ("" if step.doubts else f"It was asked {MAX_ASKS} times.")
        return _stop(step, entry(step, Type.REFUSED, tool, args, reason=reason.strip(), cause="unstable"))
    return business_keys.taking(writer.run, step, business) + _opened(
        writer.gate.ask(proposal, verdict, shown), proposal
    )


def _opened(asking: Change, proposal: Proposal) -> Change:
    opened = filled_in(asking.entries[0], proposal.step, proposal.tool, proposal.args)
    return Change((opened, *asking.entries[1:]), asking.writes)


def _stop(step: Step, ending: Entry) -> Change:
    """End a step that will not be tried again. If an earlier attempt may have landed, "it did not run" is unproven."""
    if step.doubts:
        why = ending.data.get("error") or ending.data["reason"]
        ending = entry(step, Type.UNKNOWN, error=f"An earlier attempt may have landed, and it is not retried. {why}")
    return Change.of(ending)


def _out_of_attempts(step: Step, tool: Tool) -> str | None:
    if step.doubts:
        first = min(doubt.began for doubt in step.doubts.values())
        if tool.effect is not Effect.IDEMPOTENT or clock.now() > first + timedelta(seconds=tool.dedupe_window):
            return "The other side may no longer drop a repeat."
    if step.tries >= tool.retry.attempts:
        return f"It did not happen, and it has had all {tool.retry.attempts} of its attempts."
    return None


def _validated(step: Step, tool: Tool) -> tuple[dict[str, Any], str]:
    """The arguments to go on with, and why an edit had to be undone, if it had."""
    try:
        if not isinstance(step.args, dict):
            raise InvalidValue({"": "the arguments are not a well-formed JSON object"})
        return tool.signature.validate(step.args), ""
    except InvalidValue as invalid:
        if not (step.edit and step.grant and step.grant.edited):
            raise
        # The console can check an edit only against the schema. The tool's own validators have the last word.
        undone = f"The edit by {step.edit.actor} was not used, because the tool refuses it ({invalid})."
        return tool.signature.validate(step.asks[-1].data["args"]), undone
